import pytest

from scheduler.engine.dry_run import WouldDo
from scheduler.engine.shadow import Judged, ShadowEngine
from scheduler.framework.timers import Backoff
from scheduler.objects.node import NODES
from scheduler.plugin import Plugin
from tests.builders import gang, member, node, pod, pod_group, priority_class, taint
from tests.world import World

FULL = "0/1 nodes are available: 1 Insufficient cpu."


class Shadow(World):
    current, moves = True, 0

    def __init__(self, *plugins):
        enabled = [{"name": each.__name__} for each in plugins]
        super().__init__({"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}, plugins)

    def make_engine(self, now):
        return ShadowEngine(self.config.profiles, Backoff(), now, lambda: self.current)

    def step(self):
        entries = dict(self.engine.queue.pods)
        worked = super().step()
        self.moves += entries != self.engine.queue.pods
        assert self.commands == []
        return worked

    def bind(self, name, node_name):
        """As another scheduler. The engine sees it at the next `run`."""
        self.objects["Pod", name]["spec"]["nodeName"] = node_name
        self._publish(self.objects["Pod", name])

    def nominate(self, name, node_name):
        self.objects["Pod", name]["status"] = {"nominatedNodeName": node_name}
        self._publish(self.objects["Pod", name])
        self.run()

    @property
    def said(self):
        return [
            (each.pod.name, each.node_name or each.message, *(x.name for x in each.victims))
            for each in self.reports
            if isinstance(each, WouldDo)
        ]

    @property
    def judged(self):
        return {x.pod.name: x.judgement for x in self.reports if isinstance(x, Judged)}

    @property
    def grades(self):
        return {name: judgement.grade for name, judgement in self.judged.items()}


@pytest.fixture
def shadow():
    return Shadow()


def test_two_pods_for_one_place_are_both_told_it_once_and_then_rest(shadow):
    shadow.add(node("n1", cpu=1), pod("idle", node="n1"), pod("a", cpu=1), pod("b", cpu=1))
    shadow.moves = 0
    shadow.delete("idle")
    shadow.advance(3600)
    assert shadow.moves == 0

    shadow.change(pod("a", cpu=1, labels={"new": "label"}))
    assert shadow.said == [("a", "n1"), ("b", "n1")]
    shadow.delete("a")
    assert len(shadow.engine.executor.said) == 1


def test_a_preemptor_waits_for_the_toleration_and_then_holds_no_room(shadow):
    shadow.add(node("n1", cpu=2), priority_class("batch", 10, minimum=1000, seconds=600))
    shadow.add(pod("training", cpu=1, node="n1", priority_class="batch"))
    shadow.add(pod("urgent", cpu=2, priority=100))
    shadow.advance(599)
    assert [verdict for _, verdict in shadow.said] == [
        f"{FULL} Pod default/training on node n1 is protected by PriorityClass batch "
        "until 2030-01-01T00:10:00Z. "
        "It starts by 2030-01-01T00:10:00Z on n1, plus its victims' grace period."
    ]

    shadow.advance(1)
    shadow.add(pod("small", cpu=1), node("tiny", cpu=1, taints=[taint("keep-out")]))
    shadow.advance(3600)
    shadow.delete("training")
    assert shadow.said[1:] == [("urgent", "n1", "training"), ("small", "n1"), ("urgent", "n1")]


def test_a_nomination_holds_room_while_the_status_shows_it(shadow):
    shadow.add(node("n1", cpu=2), pod("victim", cpu=1, node="n1"), pod("big", cpu=2, priority=9))
    shadow.nominate("big", "n1")
    shadow.add(pod("small", cpu=1))
    shadow.nominate("big", "")
    assert shadow.said[1][1].startswith(FULL)
    assert shadow.said[2:] == [("small", "n1")]


def test_a_gang_is_told_as_a_whole_and_its_spare_when_the_gang_has_started(shadow):
    shadow.add(node("n1", cpu=3), pod_group("g", 2), member("g", 0, cpu=1))
    shadow.add(member("g", 1, cpu=1), member("g", 2, cpu=1))
    shadow.bind("g-0", "n1")
    shadow.bind("g-1", "n1")
    shadow.run()
    assert shadow.said == [
        ("g-0", "0/1 nodes are available: PodGroup default/g has 1 of 2 members."),
        ("g-0", "n1"),
        ("g-1", "n1"),
        ("g-2", "It gets its turn once its gang has started."),
        ("g-2", "n1"),
    ]
    assert shadow.grades == {"g-0": "best", "g-1": "best"}


def test_a_gang_names_its_victims_once(shadow):
    shadow.add(node("n1", cpu=2), pod("victim", cpu=2, node="n1"))
    shadow.add(*gang("g", 2, cpu=1, priority=9))
    assert shadow.said == [("g-0", "n1", "victim"), ("g-1", "n1")]


def test_a_gang_that_is_half_evicted_is_left_so(shadow):
    marked = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    left = member("g", 0, node="n1") | {"status": {"conditions": [marked]}}
    shadow.add(node("n1"), pod_group("g", 2), left)
    assert shadow.engine.cluster.groups.gang("default/g").doomed
    assert not shadow.engine.executor._evictions._running


def test_a_plugin_is_never_told_of_a_placement():
    calls = []
    stages = ("reserve", "unreserve", "permit", "pre_bind", "post_bind")
    methods = {name: lambda *_, name=name: calls.append(name) for name in stages}
    shadow = Shadow(type("Spy", (Plugin,), methods))
    shadow.add(node("n1"), pod("p"))
    shadow.bind("p", "n1")
    shadow.run()
    assert (shadow.said, shadow.grades, calls) == ([("p", "n1")], {"p": "best"}, [])


def test_each_binding_of_a_burst_is_judged_against_the_state_just_before_it(shadow):
    shadow.add(node("full", cpu=0), node("n1", cpu=2), node("n2", cpu=2))
    for name, node_name in {"a": "n1", "b": "n1", "c": "n1", "d": "n2", "e": "gone"}.items():
        shadow.create(pod(name, cpu=1))
        shadow.bind(name, node_name)
    shadow.add(pod("born-bound", node="n1"), pod("foreign", scheduler="other"))
    shadow.bind("foreign", "n1")
    shadow.run()

    assert shadow.said == []
    assert list(shadow.grades.values()) == ["best", "worse", "infeasible", "best", "infeasible"]
    assert [(name, its["NodeResourcesFit"]) for name, its in shadow.judged["b"].compared] == [
        ("n1", 49),
        ("n2", 74),
    ]
    assert shadow.judged["c"].reasons == ("Insufficient cpu",)
    assert shadow.judged["e"].reasons == ("the node does not exist",)


def test_a_nominated_node_is_best_whatever_its_score(shadow):
    shadow.add(node("small", cpu=1), node("large", cpu=8), pod("p", cpu=1))
    shadow.nominate("p", "small")
    shadow.bind("p", "small")
    shadow.run()
    assert shadow.grades == {"p": "best"}


def test_what_cannot_be_judged_is_counted_and_still_takes_its_room():
    class Faulty(Plugin):
        def filter(self, pod, node):
            assert pod.name != "odd"

    shadow = Shadow(Faulty)
    shadow.add(node("n1", cpu=3), pod("db", cpu=1, workloadRef={"name": "w"}))
    shadow.add(pod("odd", cpu=1), pod("missed", cpu=1), pod("last", cpu=1))
    shadow.bind("db", "n1")
    shadow.bind("odd", "n1")
    shadow.run()
    shadow.current = False
    shadow.bind("missed", "n1")
    shadow.run()
    shadow.current = True
    shadow.bind("last", "n1")
    shadow.run()

    assert list(shadow.grades.values()) == ["unjudged", "unjudged", "unjudged", "infeasible"]
    assert shadow.judged["db"].reasons == ("tenure does not support spec.workloadRef",)


def test_a_step_judges_one_binding_and_a_long_backlog_is_cut(shadow, monkeypatch):
    monkeypatch.setattr("scheduler.engine.shadow._LONGEST_BACKLOG", 2)
    shadow.add(node("n1"), *(pod(name) for name in "abc"))
    for name in "abc":
        shadow.bind(name, "n1")
    for change in shadow.take_unseen():
        shadow.engine.observe(*change)
    shadow.engine.step()
    assert [each.judgement.grade for each in shadow.engine.reports] == ["unjudged", "best"]


def test_a_relist_learns_of_objects_that_are_still_in_the_backlog(shadow):
    shadow.create(node("n1"))
    shadow.engine.observe(*shadow.take_unseen()[0])
    assert shadow.engine.keys(NODES) == ["n1"]
