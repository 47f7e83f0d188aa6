"""Two tenures that serve one name under different Leases."""

import pytest

from tests.e2e.test_command import ending
from tests.faults.wave import SHORT_LEASE, leads, soon
from tests.rig import Tenure


def test_a_run_by_hand_refuses_to_race_a_release(control_plane, install):
    install(replicaCount=0)
    install("shadow", replicaCount=0, shadow=True, schedulerName="trial")

    with Tenure(control_plane) as racing:
        assert ending(racing) == (
            1,
            'tenure: the Deployment tenure/tenure serves "tenure" too, so the two would race for '
            "every pod. Choose another name with --scheduler-name, or only watch with --shadow. "
            "To stand by for it, set leaderElection to {leaderElect: true, "
            "resourceNamespace: tenure, resourceName: tenure}\n",
        )
    with Tenure(control_plane, {"profiles": [{"schedulerName": "trial"}]}) as beside:
        beside.wait_until_ready()


@pytest.mark.full
def test_an_upgrade_that_renames_the_lease_never_has_two_leaders(
    api, control_plane, install, tenure
):
    def roll_out(lease):
        election = SHORT_LEASE["leaderElection"] | {"resourceName": lease}
        install(config={"leaderElection": election}, replicaCount=0)
        config = api.get("ConfigMap", "tenure", "tenure")["data"]["config.yaml"]
        token = control_plane.kubectl("create", "token", "tenure", "--namespace=tenure").strip()
        kubeconfig = control_plane.kubeconfig_for(token=token)
        started = tenure(config, kubeconfig=kubeconfig, free_lease=False)
        soon(lambda: leads(started))
        return started

    old = roll_out("old")
    roll_out("new")

    assert not leads(old)
