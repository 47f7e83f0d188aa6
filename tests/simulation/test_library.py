import subprocess
import sys
from pathlib import Path

import pytest
from kubernetes import client

import scheduler
from scheduler import InputError, Outcome, Simulation, Verdict
from scheduler.plugins.coscheduling.status import GroupStatuses
from tests.builders import (
    HOSTNAME,
    affinity,
    disruption_budget,
    gang,
    node,
    pod,
    priority_class,
    taint,
    term,
)
from tests.plugins.package import write_package
from tests.rig.schedulers import HEADER
from tests.simulation.commands import NOON

EXAMPLE = Path(__file__).parents[2] / "examples/simulate"
PLUGIN = """
from scheduler.plugin import Plugin, Wait

calls = []

class Recorder(Plugin):
    def reserve(self, pod, node): calls.append(f"reserve {pod.name}")
    def unreserve(self, pod, node): calls.append(f"unreserve {pod.name}")
    def permit(self, pod, node): return Wait(60) if pod.name == "held" else None
    def pre_bind(self, pod, node): calls.append("pre_bind")
    def post_bind(self, pod, node): calls.append("post_bind")
"""


def test_the_public_names():
    assert " ".join(scheduler.__all__) == "InputError Outcome Replay Simulation Verdict replay"
    assert " ".join(name for name in dir(Simulation()) if name[0] != "_") == (
        "add advance check check_all commit fork from_cluster from_files node_of nodes "
        "nodes_with_affinity now pods_on remove_node remove_pod revert schedule warnings"
    )


def test_a_check_gives_reasons_and_changes_nothing():
    nodes = [node("big", cpu=8), node("mid"), node("off", taints=[taint("x")]), node("wee", cpu=1)]
    simulation = Simulation(nodes)

    assert simulation.check(pod("p", cpu=2), "wee") == Verdict("wee", False, ("Insufficient cpu",))
    assert [(x.node, bool(x), x.reasons) for x in simulation.check_all(pod("p", cpu=2))] == [
        ("big", True, ()),
        ("mid", True, ()),
        ("off", False, ("node(s) had untolerated taint(s)",)),
        ("wee", False, ("Insufficient cpu",)),
    ]
    assert simulation.schedule() == Outcome()


def test_a_standing_pod_is_not_in_its_own_way():
    simulation = Simulation([node("n1"), pod("p", cpu=4, node="n1")])
    assert simulation.check("p", "n1")
    assert not simulation.check(pod("other", cpu=4), "n1")


def test_a_gang_preempts_when_the_toleration_ends():
    classes = [priority_class("batch", 1, minimum=1000, seconds=600), priority_class("high", 9)]
    simulation = Simulation([*classes, node("n1")], now=NOON)
    simulation.schedule(pod("old", cpu=4, priority_class="batch"))
    simulation.add(*gang("g", 2, cpu=2, priority_class="high"))

    assert list(simulation.advance(599).pending) == ["default/g-0", "default/g-1"]
    assert simulation.advance(1) == Outcome(
        {"default/g-0": "n1", "default/g-1": "n1"}, {"default/old": "default/g-0"}
    )


def test_a_budget_is_counted_again_after_a_pod_is_removed():
    web = [pod(f"web-{n}", cpu=4, node=n, labels={"app": "web"}) for n in "ab"]
    other = pod("other", cpu=4, node="c", priority_class="mid")
    classes = [priority_class("mid", 5), priority_class("high", 9)]
    budget = disruption_budget("web", {"app": "web"}, minAvailable=1)
    simulation = Simulation([*classes, *map(node, "abc"), *web, other, budget])
    simulation.add(pod("urgent", cpu=4, priority_class="high"))
    simulation.remove_node("b")

    assert simulation.schedule().evicted == {"default/other": "default/urgent"}


def test_nodes_with_affinity_terms_are_listed():
    near = pod("near", node="a", affinity=affinity(near=[term(HOSTNAME, {"x": "y"}, weight=1)]))
    far = pod("far", node="b", affinity=affinity(far=[term(HOSTNAME, {"x": "y"})]))
    simulation = Simulation([*map(node, "abc"), near, far, pod("plain", node="c")])

    assert [x.name for x in simulation.nodes_with_affinity()] == ["a", "b"]
    assert [x.name for x in simulation.nodes_with_affinity(required_anti=True)] == ["b"]


def test_the_kubernetes_packages_objects_are_taken_also_as_a_list():
    status = client.V1NodeStatus(allocatable={"cpu": "1", "pods": "9"})
    nodes = [client.V1Node(metadata=client.V1ObjectMeta(name="n1"), status=status)]
    spec = client.V1PodSpec(containers=[client.V1Container(name="main", image="pause")])
    given = client.V1Pod(metadata=client.V1ObjectMeta(name="p"), spec=spec)

    for objects in (nodes, client.V1NodeList(items=nodes)):
        assert Simulation(objects).schedule(given).placed == {"default/p": "n1"}


def test_a_revert_takes_back_the_forks_warnings():
    simulation = Simulation()
    simulation.fork()
    simulation.add(pod("p", nodeSelecter={}))
    assert len(simulation.warnings) == 1
    simulation.revert()
    assert simulation.warnings == []


def test_a_large_gangs_timer_is_set_again_after_a_revert():
    simulation = Simulation(gang("g", 65), now=NOON)
    simulation.fork()
    simulation.advance(1)
    simulation.revert()
    assert list(simulation._world.engine.observers.get(GroupStatuses)._pending) == ["default/g"]


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x.add(node("n2"), pod("p", cpu="lots")), InputError, "is not a quantity"),
        (lambda x: x.check(node("n2"), "n1"), InputError, "expected one Pod"),
        (lambda x: x.pods_on("n2"), KeyError, "there is no node n2"),
        (lambda x: x.remove_pod("p"), KeyError, "there is no pod default/p"),
        (lambda x: x.advance(-1), ValueError, "cannot advance by -1 seconds"),
        (lambda x: x.revert(), RuntimeError, "there is no fork"),
        (lambda _: Simulation("cluster.yaml"), TypeError, "from_files reads a path"),
        (lambda _: Simulation(now=NOON * 1000), ValueError, "in Unix seconds"),
        (lambda _: Simulation(config=HEADER | {"profile": []}), InputError, "profiles"),
        (lambda _: Simulation.from_files("absent.yaml"), InputError, "cannot be read"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, error, words):
    simulation = Simulation([node("n1")])
    with pytest.raises(error, match=words):
        mistake(simulation)
    assert [each.name for each in simulation.nodes()] == ["n1"]


def test_a_plugin_never_binds_and_a_fork_recalls_who_waits_at_permit(tmp_path, monkeypatch):
    write_package(tmp_path, "recorder", PLUGIN, "Recorder")
    monkeypatch.syspath_prepend(tmp_path)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Recorder"}]}}}
    simulation = Simulation([node("n1")], config=HEADER | {"profiles": [profile]})

    outcome = simulation.schedule(pod("free"), pod("held"))
    simulation.fork()

    assert outcome == Outcome({"default/free": "n1"}, {}, {"default/held": "It waits at Permit."})
    assert sys.modules["recorder"].calls == ["reserve free", "reserve held", "unreserve held"]


def test_it_loads_no_network_code():
    program = f"""
import sys
from scheduler import Simulation
assert Simulation.from_files({str(EXAMPLE)!r}).schedule().placed
print(sorted({{"aiohttp", "asyncio", "ssl", "kubernetes"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_verdicts_can_be_kept_in_a_set():
    simulation = Simulation([node("n1")])

    assert len({*simulation.check_all(pod("p")), *simulation.check_all(pod("p"))}) == 1


def test_the_pods_and_nodes_that_it_returns_do_for_their_names():
    simulation = Simulation([node("a"), node("b"), pod("p", node="a", namespace="ml")])
    a, b = simulation.nodes()
    (p,) = simulation.pods_on(a)

    assert (simulation.node_of(p), simulation.check(p, b).fits) == ("a", True)
    simulation.remove_pod(p)
    simulation.remove_node(b)
    assert (simulation.pods_on(a), len(simulation.nodes())) == ([], 1)
