"""tenure under the name that kube-scheduler serves."""

import pytest

from tests.builders import node, pod
from tests.e2e.test_command import ending
from tests.faults.wave import leads
from tests.rig import KubeScheduler, eventually, never

NAME = "default-scheduler"
SERVING = {"profiles": [{"schedulerName": NAME}]}
SHARED = {"leaderElection": {"leaderElect": True, "resourceName": "kube-scheduler"}}


@pytest.mark.parametrize(
    "arguments",
    [(SERVING | {"leaderElection": {"leaderElect": False}},), (None, f"--scheduler-name={NAME}")],
    ids=["file", "flag"],
)
def test_it_refuses_to_race_kube_scheduler(tenure, arguments):
    scheduler = tenure(*arguments, wait=False)

    assert ending(scheduler) == (
        1,
        f'tenure: {scheduler.log.with_name("config.yaml")}: serving "default-scheduler" would race '
        "kube-scheduler for every pod. To run beside it, choose another name with "
        "profiles[].schedulerName or --scheduler-name. To only watch, pass --shadow. To take its "
        "place, share its Lease: set leaderElection to {leaderElect: true, "
        "resourceNamespace: kube-system, resourceName: kube-scheduler}\n",
    )


def test_on_the_same_lease_it_serves_only_once_kube_scheduler_has_stopped(
    api, control_plane, tenure, see
):
    api.create(node("n1"), pod("first", scheduler=NAME))
    with KubeScheduler(control_plane, SHARED) as theirs:
        eventually(lambda: api.node_of("first"), 60)
        ours = tenure(SERVING | SHARED, kubeconfig=control_plane.kubeconfig)
        never(lambda: leads(ours), 1)
        theirs.stop()

    api.create(pod("second", scheduler=NAME))
    assert see.node_of("second") == "n1"
