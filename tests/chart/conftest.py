import pytest

from tests.rig.chart import CHART, helm


@pytest.fixture
def install(control_plane, api):
    """Installs or upgrades a release, and returns what helm prints."""

    def run(release="tenure", namespace="tenure", **values):
        flags = ["--install", "--create-namespace", "--namespace", namespace]
        values = {"image": {"repository": "tenure"}} | values
        return helm("upgrade", release, CHART, *flags, plane=control_plane, values=values)

    return run
