import re
import subprocess

import pytest

from tests.rig.process import environment
from tests.rig.schedulers import TENURE

pytest.register_assert_rewrite("tests.e2e.onlooker")

from tests.e2e.onlooker import Onlooker  # noqa: E402


@pytest.fixture
def see(api):
    return Onlooker(api)


@pytest.fixture
def command(control_plane, api):
    """Runs one of tenure's commands, by default as the admin, for its exit code and its output."""

    def run(name, *args, kubeconfig=control_plane.kubeconfig):
        line = [TENURE, name, "--kubeconfig", kubeconfig, *args]
        result = subprocess.run(line, env=environment(), capture_output=True, text=True)
        # On a slow machine it also tells its progress.
        complaints = re.sub(r"(?m)^\d+s: .*\n", "", result.stderr)
        return result.returncode, (result.stdout + complaints).strip()

    return run


@pytest.fixture
def minor(api):
    """The 31 of Kubernetes 1.31, for tests of what older servers lack."""
    return int(api.request("GET", "/version")["minor"].rstrip("+"))
