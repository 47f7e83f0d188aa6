import pytest
from example_plugins.approval import Approval

from scheduler.testing import Cluster

NODE = {"kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 4}}}


def pod(approved=""):
    return {
        "kind": "Pod",
        "metadata": {"name": "job", "annotations": {"example.com/approved": approved}},
        "spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]},
    }


def test_a_pod_waits_until_it_is_approved():
    cluster = Cluster(Approval)
    cluster.apply(NODE, pod())
    assert (cluster.waiting, cluster.node_of("job")) == (["job"], None)

    cluster.apply(pod(approved="true"))
    assert (cluster.waiting, cluster.node_of("job")) == ([], "n1")


def test_a_pod_that_nobody_approves_gives_up_its_room():
    cluster = Cluster(Approval, args={Approval: {"timeoutSeconds": 60}})
    cluster.apply(NODE, pod())
    cluster.advance(60)
    assert cluster.waiting == []
    assert cluster.message("job") == (
        "Approval rejected pod default/job at Permit on node n1: timeout after waiting 60s"
    )


def test_a_pod_that_is_approved_beforehand_is_bound_at_once():
    cluster = Cluster(Approval)
    cluster.apply(NODE, pod(approved="true"))
    assert cluster.node_of("job") == "n1"


@pytest.mark.parametrize("at_first", ["", "false"])
def test_a_pod_that_is_denied_is_told_so(at_first):
    cluster = Cluster(Approval)
    cluster.apply(NODE, pod(approved=at_first))
    cluster.apply(pod(approved="false"))
    assert cluster.message("job") == (
        "Approval rejected pod default/job at Permit on node n1: approval was denied"
    )
