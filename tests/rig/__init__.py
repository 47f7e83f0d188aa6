"""A real Kubernetes control plane on loopback, and what tests need around it."""

from tests.rig.api import Api, ApiError
from tests.rig.binaries import binary
from tests.rig.control_plane import ControlPlane
from tests.rig.kubelets import SLOW_TO_STOP, Kubelets, runs_for
from tests.rig.provisioner import Provisioner
from tests.rig.proxy import Proxy
from tests.rig.schedulers import KubeScheduler, Tenure
from tests.rig.waiting import eventually, never

__all__ = [
    "SLOW_TO_STOP",
    "Api",
    "ApiError",
    "ControlPlane",
    "KubeScheduler",
    "Kubelets",
    "Provisioner",
    "Proxy",
    "Tenure",
    "binary",
    "eventually",
    "never",
    "runs_for",
]
