"""Debian 12's Slurm, unpacked into a folder, so that no service is installed."""

import subprocess
import tempfile
from pathlib import Path

PACKAGES = (
    *("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "libslurm38"),
    *("libfaketime", "libhwloc15", "libnuma1", "libmunge2", "liblz4-1"),
)


def unpacked(cache):
    """The folder that stands for /usr."""
    root = cache / "packages"
    if not root.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            subprocess.run(["apt-get", "download", "--quiet", *PACKAGES], cwd=folder, check=True)
            for package in Path(folder).glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, Path(folder, "root")], check=True)
            Path(folder, "root").rename(root)
    return root / "usr"
