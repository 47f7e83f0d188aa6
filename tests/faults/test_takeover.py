"""A new leader sees all that the last one wrote before it writes, and does not list the pods."""

import pytest

from tests.builders import (
    claims,
    device_class,
    node,
    pod,
    priority_class,
    resource_claim,
    resource_slice,
)
from tests.faults.wave import LONG_LEASE, leads, logged, soon
from tests.rig import never


def lists(replica):
    return sum(each.query["limit"] != "1" for each in replica.proxy.seen("GET", "/pods$"))


def test_a_watch_that_lags_is_waited_for(api, replica):
    api.create(node("n1", cpu=1, unschedulable=True), pod("second", cpu=1))
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    with standby.proxy.lag("/pods$"):
        api.create(priority_class("ahead", 1), pod("first", cpu=1, priority_class="ahead"))
        soon(lambda: api.condition("first", "PodScheduled"))
        api.patch("Node", "n1", {"spec": {"unschedulable": False}})
        assert soon(lambda: api.node_of("first")) == "n1"

        assert leader.stop() == 0

        soon(lambda: leads(standby))
        never(lambda: standby.proxy.seen("POST", "/binding$"), 1.5)
    soon(lambda: standby.metric("scheduler_schedule_attempts_total"))
    assert not standby.proxy.seen("POST", "/binding$")


@pytest.mark.parametrize(
    "own", [pod("waits", cpu=9), pod("runs", node="n1")], ids=["waits", "runs"]
)
def test_a_quiet_watch_is_brought_up_to_date_through_one_of_its_own_pods(api, replica, own):
    name = own["metadata"]["name"]
    api.create(node("n1"), pod("foreign", node="n1", scheduler="default-scheduler"), own)
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    soon(lambda: api.node_of(name) or api.condition(name, "PodScheduled"))
    standby.proxy.silence_watches("/pods$")
    before = api.get("Pod", name)
    # The first try to remove the annotation fails.
    failing = standby.proxy.answer("PATCH", f"/{name}/status$", 500)
    failing.when = lambda request: None in request.body["metadata"]["annotations"].values()

    assert leader.stop() == 0

    soon(lambda: logged(standby, "caught up from the watch"))
    after = api.get("Pod", name)
    assert after["metadata"].get("annotations") == before["metadata"].get("annotations")
    assert (after["status"], len(failing.caught)) == (before["status"], 1)
    api.create(pod("next"))
    assert (soon(lambda: api.node_of("next")), lists(standby)) == ("n1", 1)
    assert not standby.proxy.seen("PATCH", "/foreign")


def test_a_pod_that_comes_is_proof_enough(api, replica):
    api.create(node("n1"))
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    assert leader.stop() == 0
    soon(
        lambda: any(x.query["limit"] == "1" and x.code for x in standby.proxy.seen("GET", "/pods$"))
    )

    api.create(pod("next"))

    assert (soon(lambda: api.node_of("next")), lists(standby)) == ("n1", 1)


def test_the_pods_are_listed_if_no_proof_can_be_had(api, replica):
    api.create(node("n1"), pod("runs", node="n1"))
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    standby.proxy.answer("PATCH", "/runs/status$", 422, times=None)

    assert leader.stop() == 0

    soon(lambda: lists(standby) == 2)
    api.create(pod("next"))
    assert soon(lambda: api.node_of("next")) == "n1"


def test_a_device_that_the_last_leader_gave_out_is_not_given_again(api, replica):
    if "ResourceClaim" not in api.discover():
        assert int(api.request("GET", "/version")["minor"].rstrip("+")) < 34
        return
    api.create(node("n1"), device_class(), resource_slice("n1", 1, node="n1"))
    api.create(resource_claim("first"), resource_claim("second"))
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    with standby.proxy.lag("/resourceclaims$"):
        api.create(pod("first", resourceClaims=claims("first")))
        soon(lambda: api.node_of("first"))

        assert leader.stop() == 0

        api.create(pod("second", resourceClaims=claims("second")))
        soon(lambda: api.condition("second", "PodScheduled"))
        assert "allocation" not in api.get("ResourceClaim", "second")["status"]
