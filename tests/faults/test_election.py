"""At most one replica leads, and one does whenever one can."""

import os
import signal

import pytest

from tests.builders import node, pod, priority_class
from tests.faults.faults import paused
from tests.faults.wave import LONG_LEASE, SHORT_LEASE, leads, logged, soon
from tests.rig import never
from tests.rig.schedulers import create_free_lease


def writes(replica):
    return [
        f"{request.verb} {request.path}"
        for request in replica.proxy.requests
        if request.verb not in ("GET", "WATCH") and "selfsubjectaccessreviews" not in request.path
    ]


def lease(api):
    (found,) = api.list("Lease", None, fieldSelector="metadata.name=tenure")
    return found


def holder(api):
    found = api.get("Lease", "tenure", "kube-system")
    return found and found["spec"].get("holderIdentity")


def cut_off(replica):
    """It hears no more of the Lease, and so leads until its term runs out."""
    return [replica.proxy.hold(verb, "/leases", times=None) for verb in ("GET", "PUT", "POST")]


def test_one_of_two_replicas_that_start_together_leads(api, replica):
    api.create(node("n1"), pod("first"))
    both = [replica(LONG_LEASE, wait=False) for _ in range(2)]
    for each in both:
        each.wait_until_ready()

    assert soon(lambda: api.node_of("first")) == "n1"
    never(lambda: sum(map(leads, both)) != 1)
    assert sorted(len(each.proxy.seen("POST", "/binding$")) for each in both) == [0, 1]


def test_a_standby_has_a_warm_cache_writes_nothing_and_reports_no_queue(api, replica):
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)

    api.create(node("n1", cpu=1), priority_class("misspelt", 1, minimum="x"))
    api.create(pod("small", cpu=1), pod("large", cpu=2))

    soon(lambda: leader.metric("scheduler_pending_pods", queue="unschedulable") == 1)
    soon(lambda: standby.metric("scheduler_cache_size", type="pods") == 1)
    soon(lambda: standby.metric("scheduler_cache_size", type="nodes") == 1)
    never(lambda: writes(standby))
    for gauge in (
        b"scheduler_pending_pods",
        b"scheduler_unschedulable_pods",
        b"tenure_toleration_blocked_pods",
        b"tenure_oldest_pending_pod_age_seconds",
        b"tenure_invalid_toleration_policies",
    ):
        assert [gauge in each.get("/metrics").data for each in (leader, standby)] == [True, False]


def test_a_standby_says_once_who_leads(api, replica):
    leader, standby = replica(SHORT_LEASE), replica(SHORT_LEASE)
    if leads(standby):  # The machine stalled for as long as the Lease lasts.
        leader, standby = standby, leader
    identity = holder(api)

    def said():
        return [(x["lease"], x["leader"]) for x in standby.logs if x["event"] == "standing by"]

    assert soon(said) == [("kube-system/tenure", identity)]
    never(lambda: len(said()) > len(set(said())), 2)


def test_a_paused_leader_writes_nothing_when_continued_and_can_lead_again(api, replica):
    old, new = replica(SHORT_LEASE), replica(SHORT_LEASE)
    if leads(new):  # The machine stalled for as long as the Lease lasts.
        old, new = new, old
    api.create(node("n1"))
    # More pods than it has connections, so that it stops with work at hand.
    in_flight = old.proxy.hold("POST", "/binding$", times=None)
    api.create_many(pod(f"p{i}") for i in range(40))
    in_flight.wait(32)

    with paused(old):
        soon(lambda: all(each["spec"].get("nodeName") for each in api.list("Pod")))
        # Only its own clock can tell it that its term is over.
        old.proxy.silence_watches()
        news = old.proxy.hold("GET", "/leases/", times=None)
        in_flight.discard()
        before = writes(old)
    soon(lambda: logged(old, "lost the Lease; standing by"))
    never(lambda: writes(old) != before or leads(old), 3)

    news.release()
    assert new.stop() == 0
    api.create(pod("later"))
    assert soon(lambda: api.node_of("later")) == "n1"


def test_sigterm_finishes_the_writes_in_flight_and_hands_the_lease_over(api, replica):
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    held = leader.proxy.hold("POST", "/binding$")
    api.create(node("n1"), pod("first"))
    binding = held.wait()

    os.kill(leader.pid, signal.SIGTERM)
    soon(lambda: logged(leader, "stopping"))
    never(lambda: not leader.running or leads(standby), 1)
    held.release()

    soon(lambda: not leader.running)
    assert (leader.stop(), binding.code) == (0, 201)
    api.create(pod("second"))
    assert soon(lambda: api.node_of("second")) == "n1"
    assert lease(api)["spec"]["leaseTransitions"] == 2


def test_an_unknown_outcome_leaves_the_lease_to_expire(api, replica):
    leader = replica(SHORT_LEASE)
    failing = leader.proxy.answer("POST", "/binding$", 500, times=None)
    api.create(node("n1"), pod("first"))
    failing.wait()
    identity = holder(api)

    assert leader.stop() == 0

    assert holder(api) == identity
    replica(SHORT_LEASE)
    assert soon(lambda: api.node_of("first")) == "n1"


def test_a_deleted_lease_is_made_again_by_its_holder(api, replica):
    leader, standby = replica(LONG_LEASE), replica(LONG_LEASE)
    old = lease(api)

    api.delete("Lease", "tenure", old["metadata"]["namespace"])

    soon(lambda: holder(api) == old["spec"]["holderIdentity"])
    never(lambda: writes(standby) or not leads(leader))
    assert not logged(leader, "lost the Lease; standing by")


@pytest.mark.full
def test_a_deleted_lease_is_not_taken_while_its_holder_may_still_lead(api, replica):
    leader, standby = replica(SHORT_LEASE), replica(SHORT_LEASE)
    cut_off(leader)

    api.delete("Lease", "tenure", lease(api)["metadata"]["namespace"])

    soon(lambda: leads(standby))
    assert not leads(leader)


def test_a_first_start_says_what_it_waits_for_and_then_schedules(api, replica):
    api.create(node("n1"), pod("first"))
    first = replica(SHORT_LEASE, wait=False, free_lease=False)
    reason = (
        "the Lease kube-system/tenure is new; waiting 6 s, in case it was deleted under a leader "
        "that is still writing"
    )

    soon(lambda: logged(first, "waiting to lead"))
    reply = first.get("/readyz")
    assert (reply.status, reason in reply.data.decode()) == (503, True)
    never(lambda: api.node_of("first"), 3)

    assert soon(lambda: api.node_of("first")) == "n1"
    assert first.ready()
    assert [line["reason"] for line in first.logs if "reason" in line] == [reason]


@pytest.mark.full
def test_nobody_leads_beside_the_old_leader_after_a_newcomer_created_the_lease(api, replica):
    old = replica(LONG_LEASE)
    rules, identity = cut_off(old), holder(api)
    api.delete("Lease", "tenure", "kube-system")

    creator = replica(LONG_LEASE, wait=False, free_lease=False)
    soon(lambda: logged(creator, "waiting to lead"))
    assert creator.stop() == 0
    third = replica(SHORT_LEASE, wait=False, free_lease=False)
    soon(lambda: logged(third, "waiting to lead"))
    assert [leads(old), leads(third), logged(creator, "leading")] == [True, False, False]

    for rule in rules:
        rule.release()
    soon(lambda: holder(api) == identity)
    third.wait_until_ready()
    assert not logged(old, "lost the Lease; standing by")


@pytest.mark.full
def test_the_wait_starts_again_if_the_lease_is_created_again(api, replica):
    waiting = replica(SHORT_LEASE, wait=False, free_lease=False)
    soon(lambda: logged(waiting, "waiting to lead"))
    same = api.get("Lease", "tenure", "kube-system")
    del same["metadata"]["uid"], same["metadata"]["resourceVersion"]

    with paused(waiting):
        api.delete("Lease", "tenure", "kube-system")
        never(lambda: holder(api), 6)
        api.create(same)

    never(lambda: leads(waiting), 4)
    soon(lambda: leads(waiting))


@pytest.mark.full
@pytest.mark.parametrize("then", ["free", "held"])
def test_what_a_replica_saw_before_a_pause_does_not_let_it_lead_beside_another(api, replica, then):
    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 3600}
    create_free_lease(api)
    api.patch("Lease", "tenure", {"spec": spec}, "kube-system")
    sleeper = replica(LONG_LEASE)
    claim = sleeper.proxy.hold("PUT", "/leases/")
    spec = {"holderIdentity": "" if then == "free" else "gone", "leaseDurationSeconds": 1}
    api.patch("Lease", "tenure", {"spec": spec}, "kube-system")
    claim.wait()
    leader = replica(LONG_LEASE)
    soon(lambda: leads(leader))
    cut_off(leader)

    api.delete("Lease", "tenure", "kube-system")
    claim.release()

    soon(lambda: logged(sleeper, "waiting to lead"))
    assert [leads(leader), leads(sleeper)] == [True, False]


def test_a_leader_that_cannot_see_the_cluster_makes_way(api, replica):
    blind, standby = replica(SHORT_LEASE), replica(SHORT_LEASE)
    blind.proxy.answer("WATCH", "/pods$", 500, times=None)
    blind.proxy.cut_watches("/pods$")
    api.create(node("n1"), pod("p"))

    assert soon(lambda: api.node_of("p")) == "n1"
    assert (leads(blind), leads(standby)) == (False, True)


@pytest.mark.full
def test_a_replica_whose_claims_get_no_answer_does_not_keep_the_others_out(api, replica):
    first, deaf = replica(SHORT_LEASE), replica(SHORT_LEASE)
    deaf.proxy.drop_reply("PUT", "/leases/", times=None)
    first.stop()
    soon(lambda: holder(api))

    healthy = replica(SHORT_LEASE)
    soon(lambda: leads(healthy))
