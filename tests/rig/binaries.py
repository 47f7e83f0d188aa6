"""Finds the control plane's programs, and installs conda-forge's builds on first use."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

VERSION = os.environ.get("RIG_KUBERNETES_VERSION") or "1.34.3"
PREFIX = Path(__file__).parents[2] / ".rig" / VERSION
PACKAGES = [f"kubernetes-server={VERSION}", "kubernetes-client=1.34.3", "etcd", "kubernetes-helm"]


def binary(name):
    """The path of a program, from KUBEBUILDER_ASSETS if it is there."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (path := Path(assets, name)).exists():
        return path.absolute()
    _install_once()
    if not (path := PREFIX / "bin" / name).exists():
        raise FileNotFoundError(f"{path} is missing; remove {PREFIX} to install it again")
    return path


def _install_once():
    finished = PREFIX / ".finished"
    PREFIX.parent.mkdir(exist_ok=True)
    with (PREFIX.parent / f"{VERSION}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Installing Kubernetes {VERSION} into {PREFIX}", file=sys.stderr)
            shutil.rmtree(PREFIX, ignore_errors=True)
            asyncio.run(_install())
            finished.touch()


async def _install():
    import rattler  # Large, and needed once in a checkout's life.

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(records, PREFIX, show_progress=sys.stderr.isatty())
