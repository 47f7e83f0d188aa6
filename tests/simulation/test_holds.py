"""Holds as `explain` and the library show them."""

from scheduler import Simulation
from tests.builders import node, pod, priority_class
from tests.simulation.commands import NOON, NOW, explain, invoke

CLASSES = [priority_class("batch", 1, minimum=1000, seconds=600), priority_class("high", 9)]
OLD = pod("old", cpu=2, node="a", priority_class="batch") | {
    "status": {"startTime": "2030-01-01T11:55:00Z"}
}
CLUSTER = [*CLASSES, node("a"), OLD]
URGENT, LATE = pod("urgent", cpu=4, priority_class="high"), pod("p", cpu=1, priority_class="batch")
HELD = "Node a is held for pod default/urgent until 2030-01-01T12:05:00Z."


def test_a_holder_is_told_of_its_hold():
    found = explain([*CLUSTER, URGENT], "urgent")
    assert (found["answer"], found["startsAt"]) == ("waits", "2030-01-01T12:05:00Z")
    assert "That room is held for it until then." in found["notes"]


def test_a_pod_that_is_kept_out_is_told_by_whom():
    found = explain([*CLUSTER, URGENT, LATE])
    assert [(x["name"], x["node"], x["until"]) for x in found["holds"]] == [
        ("urgent", "a", "2030-01-01T12:05:00Z")
    ]
    assert HELD in found["message"]
    objects = [*CLUSTER, URGENT, LATE]
    text = invoke("explain", "p", "--from", "-", "--now", NOW, objects=objects).stdout
    assert "Room that is held for earlier pods" in text


def test_a_fork_undoes_a_hold_and_the_end_of_one():
    simulation = Simulation(CLUSTER, now=NOON)
    simulation.fork()
    simulation.schedule(URGENT)
    assert not simulation.check(LATE, "a")
    simulation.revert()
    assert simulation.check(LATE, "a")

    simulation.schedule(URGENT, LATE)
    simulation.fork()
    simulation.remove_pod("urgent")
    assert simulation.schedule().placed == {"default/p": "a"}
    simulation.revert()
    assert HELD in simulation.schedule().pending["default/p"]
    assert simulation.advance(300).placed == {"default/urgent": "a"}
