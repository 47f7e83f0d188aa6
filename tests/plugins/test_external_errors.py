"""A plugin from another package that raises, or returns what it should not."""

import math
import sys

import pytest

from scheduler.framework.reports import Failed, Fault
from scheduler.plugin import Reject, Wait
from tests.builders import node, pod
from tests.plugins.external import crowded, plugin
from tests.world import plugged


def failing(method, value=None):
    """Raises in this method for the pod `p`, while `broken`."""

    def call(self, *args):
        if self.broken and "p" in [each.name for each in args]:
            raise KeyError("price")
        return value

    return plugin(broken=True, **{method: call})


def errors(world):
    return [str(each.error) for each in world.reports if isinstance(each, Failed | Fault)]


@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("pre_enqueue", True),
        ("filter", None),
        ("score", 0),
        ("reserve", None),
        ("permit", None),
        ("pre_bind", None),
    ],
)
def test_an_exception_fails_one_attempt_of_one_pod(method, value):
    world = plugged(failing(method, value))
    world.add(node("n1"), node("n2", cpu=64), pod("p", cpu=1), pod("other", cpu=1))
    assert errors(world) == [f"Plugin Mine failed in {method}: KeyError('price')"]
    assert world.message("p") == f"Plugin Mine failed in {method}: KeyError('price')"
    assert (world.condition("p")["reason"], world.node_of("other")) == ("SchedulerError", "n2")

    world.plugins["Mine"].broken = False
    world.advance(1)
    assert world.node_of("p") == "n2"


def test_an_exemption_that_raises_evicts_nobody():
    world = plugged(failing("exempt_until"))
    world.add(*crowded(), pod("p", cpu=1, priority=10))
    assert errors(world) == ["Plugin Mine failed in exempt_until: KeyError('price')"]
    # It is asked about other namespaces' pods, which its words may name.
    assert world.message("p") == "Plugin Mine failed in exempt_until."
    assert world.evicted == []


def test_an_exception_in_waiting_pod_changed_ends_the_wait():
    world = plugged(type("Mine", (failing("waiting_pod_changed"),), {"permit": lambda *_: Wait(9)}))
    world.add(node("n1"), pod("p"))
    world.change(pod("p", labels={"new": ""}))
    assert world.message("p") == "Plugin Mine failed in waiting_pod_changed: KeyError('price')"
    assert world.plugins["Mine"].waiting_pods() == []


def test_an_exception_in_unreserve_does_not_keep_the_others_from_theirs():
    undone = []
    first = plugin("First", unreserve=lambda *_: undone.append("First"), permit=lambda *_: Wait(9))
    world = plugged(first, failing("unreserve"))
    world.add(node("n1"), pod("p"))
    world.delete("p")
    assert errors(world) == ["Plugin Mine failed in unreserve: KeyError('price')"]
    assert undone == ["First"]


def test_an_exception_in_post_bind_is_reported_and_the_pod_stays_bound():
    world = plugged(failing("post_bind"))
    world.add(node("n1"), pod("p"))
    assert errors(world) == ["Plugin Mine failed in post_bind: KeyError('price')"]
    assert world.node_of("p") == "n1"


def test_a_plugin_cannot_end_the_process():
    world = plugged(plugin(filter=lambda *_: sys.exit(3)))
    world.add(node("n1"), pod("p"))
    assert errors(world) == ["Plugin Mine failed in filter: SystemExit(3)"]


@pytest.mark.parametrize("method", ["__init__", "start"])
def test_a_plugin_that_cannot_start_stops_the_scheduler_from_starting(method):
    with pytest.raises(Exception, match=r"^Plugin Mine failed in start: KeyError\('token'\)$"):
        plugged(plugin(filter=lambda *_: None, **{method: lambda self: {}["token"]}))


@pytest.mark.parametrize(
    ("method", "value", "complaint"),
    [
        ("pre_enqueue", None, "None, not True or False"),
        ("filter", False, "False, not None or Reject"),
        ("filter", Reject(3), "Reject(reason=3), not None or Reject"),
        ("score", 101, "101, not a whole number from 0 to 100"),
        ("score", -1, "-1, not a whole number from 0 to 100"),
        ("score", 0.5, "0.5, not a whole number from 0 to 100"),
        ("score", True, "True, not a whole number from 0 to 100"),
        ("exempt_until", True, "True, not None or a Unix time"),
        ("exempt_until", math.nan, "nan, not None or a Unix time"),
        ("reserve", Wait(1), "Wait(seconds=1), not None or Reject"),
        ("permit", False, "False, not None, Wait or Reject"),
        ("permit", Wait("1"), "Wait(seconds='1'), not None, Wait or Reject"),
        ("permit", Wait(None), "Wait(seconds=None), not None, Wait or Reject"),
        ("pre_bind", "no", "'no', not None or Reject"),
    ],
)
def test_a_wrong_return_value_is_an_error(method, value, complaint):
    world = plugged(plugin(**{method: lambda *_: value}))
    cluster = crowded() if method == "exempt_until" else [node("n1"), node("n2")]
    world.add(*cluster, pod("p", cpu=1, priority=10))
    assert errors(world) == [f"Plugin Mine failed in {method}: returned {complaint}"]
    assert world.message("p").startswith(f"Plugin Mine failed in {method}")
    assert (world.node_of("p"), world.evicted) == (None, [])
