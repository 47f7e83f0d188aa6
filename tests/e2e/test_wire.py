"""Scheduling stays right when requests are slow, refused or lost, and watches break."""

import time

from tests.builders import node, pod, priority_class
from tests.rig import eventually, never

NO_VICTIMS = "Evicting pods of lower priority would not make room."
FULL = f"0/1 nodes are available: 1 Insufficient cpu. {NO_VICTIMS}"
# For tests that count lists. A stall can cost the Lease, and a new leader lists again.
UNELECTED = {"leaderElection": {"leaderElect": False}}


def on(node_name):
    return {"nodeSelector": {"kubernetes.io/hostname": node_name}}


def lose_history(control_plane):
    control_plane.compact_etcd()
    control_plane.restart_apiserver()


def test_a_silent_watch_is_noticed_and_no_event_is_lost(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), pod("standing", cpu=1, node="n1"), pod("waiting", cpu=1))
    scheduler = tenure(kubeconfig=proxy.kubeconfig)
    see.told("waiting", FULL)

    proxy.silence_watches("/pods$")
    api.delete("Pod", "standing", grace=0)

    assert eventually(lambda: api.node_of("waiting"), 120) == "n1"
    assert scheduler.metric("tenure_watch_restarts_total", resource="pods", reason="silent") == 1


def test_a_late_binding_does_not_bind_a_namesake(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), node("n2", cpu=1))
    tenure(kubeconfig=proxy.kubeconfig)
    late = proxy.hold("POST", "/twin/binding$")
    api.create(pod("twin", cpu=1, **on("n1")))
    request = late.wait()

    # The namesake is still unbound when the late Binding arrives, so only its UID can save it.
    own = proxy.hold("POST", "/twin/binding$", times=None)
    api.delete("Pod", "twin", grace=0)
    api.create(pod("twin", cpu=1, **on("n2")))
    own.wait()
    late.release()
    assert eventually(lambda: request.code) == 409
    own.release()

    assert see.node_of("twin") == "n2"
    api.create(pod("next", cpu=1))
    assert see.node_of("next") == "n1"


def test_a_pod_replaced_during_a_gap_counts_only_on_its_new_node(
    api, control_plane, proxy, tenure, see
):
    api.create(node("n1", cpu=1), node("n2", cpu=1), pod("twin", cpu=1, node="n1"))
    scheduler = tenure(UNELECTED, kubeconfig=proxy.kubeconfig)

    with proxy.gap("/pods$"):
        api.delete("Pod", "twin", grace=0)
        api.create(pod("twin", cpu=1, node="n2"))
        lose_history(control_plane)
    eventually(lambda: len(proxy.seen("GET", "/pods$")) > 1 and scheduler.ready(), 60)

    api.create(pod("for-n2", cpu=1, **on("n2")), pod("for-n1", cpu=1, **on("n1")))
    assert see.node_of("for-n1") == "n1"
    see.waits(
        "for-n2",
        "0/2 nodes are available: 1 Insufficient cpu, "
        f"1 node(s) didn't match Pod's node affinity/selector. {NO_VICTIMS}",
    )


def test_a_410_inside_the_stream_leads_to_a_list_that_drops_what_has_gone(
    api, control_plane, proxy, tenure, see
):
    api.create(node("n1", cpu=1), pod("standing", cpu=1, node="n1"), pod("waiting", cpu=1))
    scheduler = tenure(UNELECTED, kubeconfig=proxy.kubeconfig)
    see.told("waiting", FULL)

    with proxy.gap("/pods$") as resumed:
        api.delete("Pod", "standing", grace=0)
        lose_history(control_plane)
        assert not scheduler.ready()

    assert see.node_of("waiting") == "n1"
    assert 200 in [request.code for request in resumed.caught]
    assert scheduler.metric("tenure_watch_restarts_total", resource="pods", reason="expired") == 1


def test_a_cut_watch_resumes_without_a_list(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), pod("standing", cpu=1, node="n1"), pod("waiting", cpu=1))
    tenure(UNELECTED, kubeconfig=proxy.kubeconfig)
    see.told("waiting", FULL)

    with proxy.gap("/pods$"):
        api.delete("Pod", "standing", grace=0)
        never(lambda: api.node_of("waiting"), 1)

    assert see.node_of("waiting") == "n1"
    assert len(proxy.seen("GET", "/pods$")) == 1


def test_a_chunk_may_end_inside_a_character(api, proxy, tenure, see):
    proxy.split_characters()
    scheduler = tenure(kubeconfig=proxy.kubeconfig)
    note = {"note": "é, € and 🚀"}

    api.create(node("n1", annotations=note), *(pod(name, annotations=note) for name in "abc"))

    assert [see.node_of(name) for name in "abc"] == ["n1", "n1", "n1"]
    assert scheduler.metric("tenure_watch_restarts_total") == 0


def test_a_binding_whose_reply_is_lost_keeps_its_room(api, proxy, tenure, see):
    api.create(node("n1", cpu=1, unschedulable=True), priority_class("ahead", 1))
    api.create(pod("first", cpu=1, priority_class="ahead"), pod("second", cpu=1))
    tenure(kubeconfig=proxy.kubeconfig)
    see.event("second", "FailedScheduling")
    lost = proxy.drop_reply("POST", "/first/binding$")
    resent = proxy.hold("POST", "/first/binding$")
    proxy.silence_watches("/pods$")  # Or the watch would tell it that the Binding landed.

    api.patch("Node", "n1", {"spec": {"unschedulable": False}})
    lost.wait()
    assert see.node_of("first") == "n1"
    resent.wait()
    resent.release()
    assert eventually(lambda: resent.caught[0].code) == 409
    never(lambda: proxy.seen("POST", "/second/binding$"), 2)

    proxy.cut_watches("/pods$")
    see.waits("second", FULL)
    assert see.event("first", "Scheduled")["note"] == "Successfully assigned default/first to n1"


def test_a_refused_binding_is_tried_again_after_the_backoff(api, proxy, tenure, see):
    api.create(node("n1"))
    scheduler = tenure({"podInitialBackoffSeconds": 2}, kubeconfig=proxy.kubeconfig)
    proxy.answer("POST", "/binding$", 403)

    start = time.time()
    api.create(pod("first"))

    assert see.node_of("first") == "n1"
    assert time.time() - start >= 2
    assert see.event("first", "FailedScheduling")["note"] == "Binding to node n1 failed: Forbidden"
    assert scheduler.metric("scheduler_schedule_attempts_total", result="error") == 1
    assert scheduler.metric("tenure_api_requests_total", verb="POST", code="403") == 1


def test_bindings_are_posted_concurrently(api, proxy, tenure):
    api.create(node("n1"), *(pod(f"p{i}") for i in range(10)))
    held = proxy.hold("POST", "/binding$", times=None)
    tenure(kubeconfig=proxy.kubeconfig)

    eventually(lambda: len({request.path for request in held.caught}) == 10)
    held.release()
    eventually(lambda: all(api.node_of(f"p{i}") for i in range(10)))


def test_qps_caps_the_writes(api, proxy, tenure, see):
    api.create(node("n1"))
    tenure({"clientConnection": {"qps": 5, "burst": 2}}, kubeconfig=proxy.kubeconfig)

    start = time.monotonic()
    api.create_many(pod(f"p{i}") for i in range(12))

    never(
        lambda: len(proxy.seen("POST", "/(binding|events)$")) > 2 + 5 * (time.monotonic() - start),
        2,
    )
    assert {see.node_of(f"p{i}") for i in range(12)} == {"n1"}
