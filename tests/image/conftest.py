"""Builds the real Dockerfile with buildah, which needs no engine. No image is pulled."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
CACHE = CHECKOUT / ".rig/image"
LOCKS = [CHECKOUT / "requirements/build.txt", CHECKOUT / "requirements/runtime.txt"]


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout.strip()


def cached(name, fill):
    """A folder that `fill` makes once. It gets its name only when it is whole."""
    if not (CACHE / name).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=CACHE))
        folder.chmod(0o755)
        fill(folder)
        folder.rename(CACHE / name)
    return CACHE / name


def bootstrap(folder):
    # In a mount namespace of its own, an interrupted run leaves no /proc mounted in the checkout.
    options = ["--variant=minbase", "--include=python3-venv"]
    call("unshare", "--mount", "debootstrap", *options, "bookworm", folder)
    # Like a slim image, it has no packages' archives and no bytecode.
    for unwanted in [folder / "var/cache/apt", *folder.glob("usr/lib/python3*/**/__pycache__")]:
        shutil.rmtree(unwanted)


def download(folder):
    """On the host, whose pip knows the way to an index. The build checks the hashes."""
    # pip would judge the markers by the host's Python, not the base's.
    lines = [line for lock in LOCKS for line in lock.read_text().splitlines() if line[0] != " "]
    pins = [
        f"{pin.name}{pin.specifier}"
        for pin in (Requirement(line.rstrip("\\")) for line in lines)
        if not pin.marker or pin.marker.evaluate({"python_full_version": "3.11.2"})
    ]
    options = ["--only-binary=:all:", "--no-deps", "--python-version=3.11", "--dest", folder]
    call(sys.executable, "-m", "pip", "download", *options, *pins)
    (folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")


@pytest.fixture(scope="session")
def buildah():
    """Runs buildah on a store of its own, in which `make image` has built `tenure`."""
    assert os.geteuid() == 0, "debootstrap and chroot need root"
    base = cached("bookworm", bootstrap)
    digest = hashlib.sha256(b"".join(lock.read_bytes() for lock in LOCKS)).hexdigest()
    wheels = cached(f"wheels-{digest[:12]}", download)
    with tempfile.TemporaryDirectory(prefix="tenure-image-") as store:
        engine = ["buildah", "--storage-driver=vfs", f"--root={store}", f"--runroot={store}/run"]
        container = call(*engine, "from", "scratch")
        call(*engine, "add", container, base, "/")
        call(*engine, "config", "--env=PATH=/usr/bin:/bin", container)
        call(*engine, "commit", "--rm", container, "base")
        options = [
            "--isolation=chroot",
            "--pull-never",
            f"--volume={wheels}:/wheels:ro",
            f"--volume={wheels}/pip.conf:/etc/pip.conf:ro",
        ]
        variables = [f"ENGINE={shlex.join(engine)}", f"ARGS={shlex.join(options)}"]
        call("make", "-C", CHECKOUT, "image", "IMAGE=tenure", "BASE=localhost/base", *variables)
        yield lambda *args: call(*engine, *args)
