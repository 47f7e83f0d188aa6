"""tenure with a pod's credentials: real service account tokens, in a file that rotates."""

import sys

import pytest

from tests.builders import node, pod
from tests.e2e.test_command import IN_A_POD, anywhere
from tests.rig import never
from tests.rig.account import MountedAccount
from tests.rig.process import Process
from tests.rig.schedulers import create_free_lease


@pytest.fixture
def account(control_plane, api, tmp_path):
    return MountedAccount(control_plane, tmp_path / "account")


@pytest.fixture
def scheduler(account, api, tmp_path):
    """A tenure that has bound a pod with the account's first token."""
    api.create(node("n1"), pod("before"))
    create_free_lease(api)
    command = [sys.executable, "-c", IN_A_POD, account.folder, "run", anywhere()]
    process = Process(command, tmp_path / "log", HOME=str(tmp_path), **account.env)
    try:
        process.wait_until(lambda: api.node_of("before"))
        yield process
    finally:
        process.kill()
        print(process.output)


def test_it_keeps_its_lease_and_schedules_when_the_token_rotates(api, account, scheduler, see):
    before = api.get("Lease", "tenure", "kube-system")["spec"]

    account.rotate()
    account.revoke(0)
    api.create(pod("after"))

    assert see.node_of("after") == "n1"
    assert api.get("Lease", "tenure", "kube-system")["spec"]["acquireTime"] == before["acquireTime"]


def test_a_token_that_is_renewed_late_costs_no_restart(api, account, scheduler, see):
    account.revoke(0)
    api.create(pod("after"))
    scheduler.wait_until(lambda: "Unauthorized: check the service account in" in scheduler.output)
    never(lambda: api.node_of("after"), 1)

    account.rotate()

    assert see.node_of("after") == "n1"
    assert "eyJ" not in scheduler.output  # How every service account token begins.
