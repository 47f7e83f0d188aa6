"""Fixtures for tests on a real control plane. A test that asks for none of them starts nothing."""

import pytest

from tests.rig import ControlPlane, Kubelets, Proxy, Tenure
from tests.rig.chart import Installation
from tests.rig.sweeper import Sweeper
from tests.world import World

SCHEDULERS = pytest.StashKey[list]()


@pytest.fixture
def world():
    return World()


@pytest.fixture(scope="session")
def control_plane():
    with ControlPlane(controllers=True) as plane:
        yield plane


@pytest.fixture(scope="session")
def installation(control_plane):
    return Installation(control_plane)


@pytest.fixture(scope="session")
def sweeper(control_plane, installation):
    return Sweeper(control_plane.api)


@pytest.fixture
def api(control_plane, sweeper):
    """The admin's client. Whatever appears in the cluster during the test is removed after it."""
    yield control_plane.api
    if not control_plane.apiserver.running:
        control_plane.start_apiserver()
    sweeper.sweep()


@pytest.fixture
def kubelets(api):
    with Kubelets(api) as kubelets:
        yield kubelets


@pytest.fixture
def proxy(control_plane, installation, api):
    with Proxy(control_plane, installation.token) as proxy:
        yield proxy


@pytest.fixture
def tenure(control_plane, installation, api, request):
    """Starts a tenure with the chart's account and config, and can wait until it is ready."""
    started = request.node.stash[SCHEDULERS] = []

    def start(config=None, *args, kubeconfig=None, wait=True, **options):
        config, kubeconfig = installation.under(config), kubeconfig or installation.kubeconfig
        scheduler = Tenure(control_plane, config, *args, kubeconfig=kubeconfig, **options)
        started.append(scheduler)
        if wait:
            scheduler.wait_until_ready()
        return scheduler

    yield start
    for scheduler in started:
        scheduler.kill()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        for scheduler in item.stash.get(SCHEDULERS, []):
            report.sections.append((f"Log of tenure, pid {scheduler.pid}", scheduler.output))
    return report
