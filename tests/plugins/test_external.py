"""Plugins from other packages: each extension point, and each way to get one wrong."""

import math
import sys

import pytest

from scheduler.plugin import Plugin, Reject, Wait
from scheduler.testing import Cluster
from tests.builders import gang, node, pod
from tests.plugins.external import crowded, plugin
from tests.world import plugged


def test_the_points_are_called_in_order():
    calls = []

    def noting(name, value=None):
        return lambda self, *args: calls.append(f"{name} {args}") or value

    plain = ("start", "filter", "reserve", "unreserve", "permit", "pre_bind", "post_bind")
    methods = {name: noting(name) for name in plain}
    mine = plugin(**methods, pre_enqueue=noting("pre_enqueue", True), score=noting("score", 0))
    Cluster(mine).apply(node("n1"), node("n2", cpu=8), pod("p", cpu=1))
    assert calls == [
        "start ()",
        "pre_enqueue (<Pod default/p>,)",
        "filter (<Pod default/p>, <Node n1>)",
        "filter (<Pod default/p>, <Node n2>)",
        "score (<Pod default/p>, <Node n1>)",
        "score (<Pod default/p>, <Node n2>)",
        "reserve (<Pod default/p>, <Node n2>)",
        "permit (<Pod default/p>, <Node n2>)",
        "pre_bind (<Pod default/p>, <Node n2>)",
        "post_bind (<Pod default/p>, <Node n2>)",
    ]


def test_a_plugin_reads_the_pod_and_the_node_and_can_change_neither():
    seen = []
    cluster = Cluster(plugin(filter=lambda self, *both: seen.extend(both)))
    cluster.apply(
        node("n1", memory="1Ki", annotations={"a": "1"}),
        pod("there", cpu=2, node="n1"),
        pod("p", cpu="1500m", namespace="ml", labels={"b": "2"}, priority=7),
    )
    p, n1 = seen
    assert (p.name, p.namespace, p.priority) == ("p", "ml", 7)
    assert (p.labels, p.annotations, p.requests) == ({"b": "2"}, {}, {"cpu": 1500, "pods": 1})
    assert (n1.labels, n1.annotations) == ({"kubernetes.io/hostname": "n1"}, {"a": "1"})
    assert n1.allocatable == {"cpu": 4000, "memory": 1024, "pods": 110}
    for mapping in (p.labels, p.annotations, p.requests, n1.labels, n1.allocatable, n1.requested):
        with pytest.raises(TypeError):
            mapping["key"] = "value"


def test_a_plugins_own_attributes_do_not_clash_with_tenures():
    class Remote(Plugin):
        def start(self):
            self._host, self._name = "db.example", "quota"

        def permit(self, pod, node):
            self.allow(pod)
            return Wait(1)

    cluster = Cluster(Remote)
    cluster.apply(node("n1"), pod("p"))
    assert cluster.node_of("p") == "n1"


def test_pre_enqueue_is_asked_again_when_the_pod_changes():
    cluster = Cluster(plugin(pre_enqueue=lambda self, pod: "go" in pod.annotations))
    cluster.apply(node("n1"), pod("p"))
    assert (cluster.node_of("p"), cluster.message("p")) == (None, None)
    cluster.apply(pod("p", annotations={"go": ""}))
    assert cluster.node_of("p") == "n1"


def test_a_filters_reason_is_shown_and_nobody_is_evicted_until_the_node_changes():
    mine = plugin(filter=lambda self, pod, node: None if node.annotations else Reject("too cold"))
    cluster = Cluster(mine)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.apply(node("n3"))
    cluster.advance(2)
    assert cluster.message("p").startswith("0/3 nodes are available: 1 too cold, 2 Insufficient")
    assert cluster.evicted == []

    cluster.apply(node("n1", cpu=1, annotations={"warm": ""}))
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


def test_a_pod_that_leaves_wakes_one_that_a_filter_rejected():
    alone = plugin(filter=lambda self, pod, node: Reject("taken") if node.requested else None)
    cluster = Cluster(alone)
    cluster.apply(node("n1"), pod("first"), pod("second"))
    assert cluster.message("second") == "0/1 nodes are available: 1 taken."
    cluster.delete("first")
    assert cluster.node_of("second") == "n1"


def test_a_filter_sees_the_members_of_a_gang_that_are_placed_so_far():
    alone = plugin(filter=lambda self, pod, node: Reject("taken") if node.requested else None)
    cluster = Cluster(alone)
    cluster.apply(node("n1", cpu=64), node("n2", cpu=1), *gang("g", 2, cpu=1))
    assert {cluster.node_of("g-0"), cluster.node_of("g-1")} == {"n1", "n2"}


def test_a_score_outweighs_the_emptier_node():
    cluster = Cluster(plugin(score=lambda self, pod, node: 100 * (node.name == "small")))
    cluster.apply(node("small", cpu=4), node("large", cpu=64), pod("p", cpu=1))
    assert cluster.node_of("p") == "small"


def test_a_victim_is_spared_until_its_exemption_ends():
    class Grace(Plugin):
        def start(self):
            self.until = self.now + 60

        def exempt_until(self, victim, preemptor):
            return self.until if victim.name == "low" else math.inf

    cluster = Cluster(Grace)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.advance(59)
    assert cluster.evicted == []
    cluster.advance(1)
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


@pytest.mark.parametrize("until", [math.inf, 1893456000_000, sys.maxsize])
def test_a_victim_that_changes_can_lose_an_endless_exemption(until):
    cluster = Cluster(plugin(exempt_until=lambda self, victim, _: until if victim.labels else None))
    cluster.apply(node("n1", cpu=1), pod("low", cpu=1, labels={"keep": ""}))
    cluster.apply(pod("p", cpu=1, priority=10))
    assert cluster.evicted == []
    cluster.apply(pod("low", cpu=1))
    assert cluster.evicted == ["low"]


def test_a_rejection_at_reserve_unreserves_those_that_were_asked_in_reverse():
    undone = []

    def reserver(name, verdict=None):
        return plugin(name, reserve=lambda *_: verdict, unreserve=lambda *_: undone.append(name))

    cluster = Cluster(reserver("A"), reserver("B", Reject("no licence")), reserver("C"))
    cluster.apply(node("n1"), pod("p"))
    assert undone == ["B", "A"]
    assert cluster.message("p") == "B rejected pod default/p at Reserve on node n1: no licence"


def test_a_wait_lasts_a_quarter_of_an_hour_at_most():
    cluster = Cluster(plugin(permit=lambda *_: Wait(math.inf)))
    cluster.apply(node("n1"), pod("p"))
    cluster.advance(899)
    assert cluster.waiting == ["p"]
    cluster.advance(1)
    assert cluster.waiting == []


def test_pre_bind_is_not_begun_for_a_pod_that_was_unreserved():
    calls = []
    world = plugged(
        plugin(
            unreserve=lambda self, pod, node: calls.append(f"unreserve {pod.name}"),
            pre_bind=lambda self, pod, node: calls.append(f"pre_bind {pod.name}"),
        )
    )
    world.paused = True
    world.add(node("n1"), pod("gone"), pod("stays"))
    world.delete("gone")
    world.paused = False
    world.run()
    assert calls == ["unreserve gone", "pre_bind stays"]


@pytest.mark.parametrize(
    ("method", "closed", "opened"),
    [
        ("pre_enqueue", False, True),
        ("filter", Reject("closed"), None),
        ("exempt_until", math.inf, None),
    ],
)
def test_retry_wakes_a_pod_that_the_plugin_held_up(method, closed, opened):
    door = plugin(answer=closed, **{method: lambda self, *_: self.answer})
    cluster = Cluster(door)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.plugin(door).answer = opened
    cluster.advance(3600)
    assert cluster.node_of("p") is None

    cluster.plugin(door).retry()
    cluster.advance(0)
    assert cluster.node_of("p") == "n2"


@pytest.mark.parametrize("method", ["reserve", "permit", "pre_bind"])
def test_a_pod_that_was_turned_back_may_evict_again_after_retry(method):
    door = plugin(answer=None, **{method: lambda self, pod, node: self.answer})
    cluster = Cluster(door)
    cluster.plugin(door).answer = Reject("closed")
    cluster.apply(node("n1", cpu=1), pod("p", cpu=1, priority=10))
    cluster.apply(pod("low", cpu=1, node="n1"))
    cluster.plugin(door).answer = None
    cluster.advance(3600)
    assert cluster.evicted == []

    cluster.plugin(door).retry()
    cluster.advance(0)
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")
