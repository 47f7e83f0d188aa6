"""Beside a real second scheduler. How often the window is hit is for the benchmark to count."""

import pytest

from tests.bench import sharing
from tests.builders import node, pod
from tests.rig import KubeScheduler, Tenure, eventually

pytestmark = pytest.mark.full


@pytest.mark.parametrize("case", sharing.CASES)
def test_no_room_is_left_unused_beside_kube_scheduler(control_plane, api, minor, case):
    if case == "devices" and minor < 34:
        pytest.skip("Device claims need Kubernetes 1.34.")
    api.create_many(sharing.nodes())
    with KubeScheduler(control_plane), Tenure(control_plane) as tenure:
        tenure.wait_until_ready()
        counts = sharing.CASES[case](api)

    assert counts.unused == 0
    if case == "backlog":
        # Every rival is known before the room frees, so there is no window.
        assert counts.nodes_overcommitted == 0


def test_two_releases_do_not_wait_for_each_other_for_ever(control_plane, api):
    def release(name):
        config = {"profiles": [{"schedulerName": name}], "leaderElection": {"leaderElect": False}}
        return Tenure(control_plane, config)

    api.create(pod("a", cpu=1, scheduler="tenure-a"), pod("b", cpu=1, scheduler="tenure-b"))
    with release("tenure-a") as first, release("tenure-b") as second:
        first.wait_until_ready()
        second.wait_until_ready()
        api.create(node("n1", cpu=1))
        eventually(lambda: any(each["spec"].get("nodeName") for each in api.list("Pod")), 30)
