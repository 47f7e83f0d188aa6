"""A hold is stored in an annotation. Format 1 had only a sentence in the pod's message."""

import json

import pytest

from scheduler import Simulation
from scheduler.manifests.snapshot import as_json
from scheduler.manifests.sources import from_objects
from tests.builders import node, pod, priority_class
from tests.world import START, World

STORED = '{"node":"n1","startsBy":"2030-01-01T00:10:00Z"}'
PROMISE = "It starts by 2030-01-01T00:10:00Z on n1, plus its victims' grace period."
MESSAGES = {
    "live": "0/1 nodes are available: 1 Insufficient cpu. Pod default/old on node n1 is protected "
    f"by PriorityClass batch until 2030-01-01T00:10:00Z. {PROMISE}",
    "in a snapshot": PROMISE,
}
CLUSTER = [
    priority_class("batch", 1, minimum=100, seconds=600),
    node("n1", cpu=4),
    pod("old", cpu=2, node="n1", priority_class="batch", priority=1)
    | {"status": {"startTime": "2030-01-01T00:00:00Z"}},
]
LATE = pod("late", cpu=1, priority_class="batch")


def holder(message="", **fields):
    told = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": message,
    }
    return pod("urgent", cpu=4, priority=10, **fields) | {"status": {"conditions": [told]}}


def is_held(*manifests):
    """Before any pod has had a turn."""
    return not Simulation([*CLUSTER, *manifests], now=START + 60).check(LATE, "n1")


def stored(world):
    return world.objects["Pod", "urgent"]["metadata"]["annotations"].get("tenure/hold")


def test_a_hold_is_stored_on_its_pod_for_as_long_as_it_lasts(world):
    world.add(*CLUSTER, pod("urgent", cpu=4, priority=10))
    assert stored(world) == STORED
    world.change(priority_class("batch", 1, minimum=100, seconds=-1))
    assert stored(world) is None


def test_the_annotation_restores_a_hold_whatever_the_message_says():
    assert is_held(holder("reworded", annotations={"tenure/hold": STORED}))
    assert not is_held(holder("reworded"))


@pytest.mark.parametrize("text", ["", "n1", "[" * 5000, STORED.replace("01-01", "13-45"), "null"])
def test_an_annotation_that_cannot_be_read_holds_nothing(text):
    assert not is_held(holder(annotations={"tenure/hold": text}))


def test_an_annotation_on_a_pod_that_no_scheduler_has_seen_holds_nothing():
    assert not is_held(pod("urgent", cpu=4, priority=10, annotations={"tenure/hold": STORED}))


@pytest.mark.parametrize("where", MESSAGES)
def test_a_hold_of_format_1_is_restored_and_then_stored_as_data(where):
    assert is_held(holder(MESSAGES[where]))

    world = World()
    world.add(*CLUSTER, holder(MESSAGES[where]))
    assert stored(world) == STORED


def test_a_snapshot_of_a_cluster_with_format_1_has_the_annotation():
    snapshot = b"".join(as_json(from_objects([holder(MESSAGES["live"])]), []))
    (item,) = json.loads(snapshot)["items"]
    assert item["metadata"]["annotations"] == {"tenure/hold": STORED}
