"""A rolling upgrade from the last release, under load, with holds and gangs in place."""

import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from itertools import count

import pytest

from tests.builders import gang, node, pod, priority_class
from tests.faults.wave import LONG_LEASE, leads, soon
from tests.faults.witness import name_of, node_of
from tests.rig.chart import pod_group_crd
from tests.rig.release import released

RELEASE = "e676500"
# Long enough for two replicas to start on a busy machine.
PROTECTED_FOR, LEEWAY = 60, 5


@contextmanager
def load(api):
    """Lone pods and gangs that all fit, on nodes of their own."""
    stopped, slot = threading.Event(), {"tenure.test/slot": 1}
    api.create_many(node(f"load-{i}", allocatable={"tenure.test/slot": 100}) for i in range(50))

    def run():
        for number in count():
            if stopped.wait(0.05):
                return
            api.create(pod(f"lone{number}", requests=slot), *gang(f"g{number}", 3, requests=slot))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    yield
    stopped.set()
    thread.join()


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.full
def test_no_promise_is_lost_and_nothing_is_bound_twice(api, kubelets, replica, tmp_path):
    def told(name):
        message = (api.condition(name, "PodScheduled") or {}).get("message", "")
        return (found := re.search(r"It starts by (\S+) on (\S+),", message)) and found.groups()

    def stored(name):
        notes = api.get("Pod", name)["metadata"].get("annotations", {})
        return (hold := json.loads(notes.get("tenure/hold", "{}"))) and (
            hold["startsBy"],
            hold["node"],
        )

    api.create(pod_group_crd(), *(node(f"n{i}", gpu=8) for i in range(3)))
    api.create(priority_class("batch", 10, minimum=1000, seconds=PROTECTED_FOR))
    api.create(priority_class("urgent", 100))
    program, batch = released(RELEASE, tmp_path), {"priority_class": "batch"}
    leader, standby = (replica(LONG_LEASE, program=program) for _ in range(2))
    api.create(*gang("old", 3, gpu=6, **batch))
    soon(lambda: all(api.node_of(f"old-{i}") for i in range(3)))
    urgent = {"gpu": 8, "priority_class": "urgent"}
    api.create(*gang("big", 2, **urgent), pod("lone", **urgent))
    names = "big-0", "big-1", "lone"
    soon(lambda: all(map(told, names)))
    # The release may yet move them to each other's nodes.
    time.sleep(2)
    promises = {name: told(name) for name in names}
    # It fits on every node, and would be protected past the promised time.
    api.create(pod("thief", gpu=2, **batch))

    with load(api):
        first = replica(LONG_LEASE)
        assert standby.stop() == 0
        second = replica(LONG_LEASE)
        assert leader.stop() == 0
        (successor,) = soon(lambda: list(filter(leads, (first, second))))
        soon(lambda: successor.proxy.seen("POST", "/binding$"))
        assert {name: soon(lambda: stored(name)) for name in promises} == promises  # noqa: B023
        assert "deletionTimestamp" not in api.get("Pod", "old-0")["metadata"]

    soon(lambda: [name_of(x) for x in api.list("Pod") if not node_of(x)] == ["thief"])
    for name, (start, place) in promises.items():
        bound_at = seconds(api.condition(name, "PodScheduled")["lastTransitionTime"])
        assert 0 <= bound_at - seconds(start) <= LEEWAY
        assert api.node_of(name) == place or name != "lone"
    replicas = leader, standby, first, second
    sent = [x for each in replicas for x in each.proxy.seen("POST", "/binding$") if not x.dry_run]
    assert set(Counter(each.path for each in sent).values()) == {1}
    assert {each.code for each in sent} == {201}
    assert successor.metric("tenure_hold_slips_total") == 0
