"""`tenure run --shadow`, under the account that the chart gives a shadow."""

import pytest

from tests.builders import node, pod, priority_class
from tests.rig import KubeScheduler, Proxy, eventually, never
from tests.rig.chart import render

THEIRS = "default-scheduler"
GRADES = ("best", "worse", "infeasible", "unjudged")


@pytest.fixture
def proxy(control_plane, api):
    chart = render("shadow", "default", shadow=True, schedulerName=THEIRS)
    api.create(*chart["ServiceAccount"], *chart["ClusterRole"], *chart["ClusterRoleBinding"])
    token = control_plane.kubectl("create", "token", "shadow-tenure").strip()
    with Proxy(control_plane, token) as proxy:
        yield proxy


@pytest.fixture
def shadow(tenure, proxy):
    return tenure(None, "--shadow", "--scheduler-name", THEIRS, kubeconfig=proxy.kubeconfig)


def lines(shadow, event, *fields):
    return [tuple(map(each.get, fields)) for each in shadow.logs if each["event"] == event]


def graded(shadow, count):
    eventually(lambda: shadow.metric("tenure_shadow_bindings_total") == count)
    return [shadow.metric("tenure_shadow_bindings_total", grade=grade) for grade in GRADES]


def bind(api, name, node_name):
    binding = {"metadata": {"name": name}, "target": {"name": node_name}}
    api.request("POST", api.path("Pod", name, subresource="binding"), binding)


def test_it_only_reads_while_it_would_bind_and_preempt(api, proxy, shadow):
    api.create(node("n1", cpu=2), priority_class("urgent", 100))
    api.create(priority_class("faulty", 1, seconds="soon"), pod("victim", cpu=1, node="n1"))
    eventually(lambda: shadow.metric("scheduler_cache_size") == 2)
    api.create(pod("urgent", cpu=2, priority_class="urgent", scheduler=THEIRS))
    api.create(*(pod(name, cpu=1, scheduler=THEIRS) for name in "ab"))
    api.create(pod("picky", nodeSelector={"no": "such"}, scheduler=THEIRS))
    eventually(lambda: lines(shadow, "would leave pending"))
    never(lambda: {each.verb for each in proxy.requests} - {"GET", "WATCH"}, 1)

    assert lines(shadow, "would preempt", "pod", "node", "victims") == [
        ("default/urgent", "n1", ["default/victim"])
    ]
    assert lines(shadow, "would bind", "pod", "node") == [("default/a", "n1"), ("default/b", "n1")]
    assert lines(shadow, "would leave pending", "pod", "message") == [
        (
            "default/picky",
            "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.",
        )
    ]
    assert [each["name"] for each in shadow.logs if each.get("kind")] == ["faulty"]
    assert not proxy.seen("GET", "leases")
    text = shadow.get("/metrics").data.decode()
    assert text.count("tenure_shadow_bindings_total{") == 4
    assert "scheduler_pending_pods" not in text
    assert shadow.metric("scheduler_schedule_attempts_total") == 0
    assert shadow.metric("leader_election_master_status") == 0
    assert shadow.metric("tenure_events_dropped_total") == 0


def test_every_binding_of_kube_scheduler_is_among_its_best(api, control_plane, shadow, see):
    api.create(*(node(f"n{cpu}", cpu=cpu) for cpu in (2, 3, 5)), priority_class("urgent", 100))
    with KubeScheduler(control_plane):
        # One at a time, or its Bindings could overtake each other.
        for number in range(10):
            api.create(pod(f"p{number}", cpu=1, scheduler=THEIRS, terminationGracePeriodSeconds=0))
            see.node_of(f"p{number}")
        api.create(pod("urgent", cpu=2, priority_class="urgent", scheduler=THEIRS))
        see.node_of("urgent")

    assert graded(shadow, 11) == [11, 0, 0, 0]


def test_bad_bindings_are_told_apart_and_one_found_by_a_relist_is_not_judged(api, proxy, shadow):
    api.create(node("small", cpu=1), node("large", cpu=8))
    eventually(lambda: shadow.metric("scheduler_cache_size", type="nodes") == 2)
    api.create(*(pod(name, cpu=1, scheduler=THEIRS) for name in "abcd"))
    bind(api, "a", "small")
    bind(api, "b", "small")
    assert graded(shadow, 2) == [0, 1, 1, 0]
    assert lines(shadow, "bound to a worse node", "pod", "score", "best_node", "best_score") == [
        ("default/a", 399, "large", 486)
    ]
    assert lines(shadow, "bound to an infeasible node", "pod", "node", "reasons") == [
        ("default/b", "small", ["Insufficient cpu"])
    ]

    listing = proxy.hold("GET", "/pods$")
    proxy.answer("WATCH", "/pods$", 410)
    proxy.cut_watches("/pods$")
    listing.wait()
    bind(api, "c", "large")
    listing.release()
    shadow.wait_until_ready()
    bind(api, "d", "large")
    assert graded(shadow, 4) == [1, 1, 1, 1]
