import pytest

from scheduler.framework.commands import Bind, Result, WriteOutcome
from scheduler.framework.reports import Scheduled
from tests.builders import node, pod, taint


def answering(world, outcome, times=1, applied=False, **fields):
    answers = [Result(outcome, "no", **fields)] * times

    def interfere(command):
        if isinstance(command, Bind) and answers:
            if applied:
                world.apply(command)
            return answers.pop()
        return None

    world.interfere = interfere


def bindings(world):
    return [(each.pod.name, each.node_name) for each in world.commands if isinstance(each, Bind)]


def test_a_refused_binding_frees_its_room_and_backs_off(world):
    answering(world, WriteOutcome.REFUSED)
    world.add(node("n1", cpu=1), pod("first", cpu=1), pod("second", cpu=1))

    assert world.node_of("second") == "n1"
    assert world.condition("first")["reason"] == "SchedulerError"
    assert world.message("first") == "Binding to node n1 failed: no"


def test_the_backoff_doubles_up_to_its_limit(world):
    answering(world, WriteOutcome.REFUSED, times=99)
    world.add(node("n1"), pod("p"))

    for tries, seconds in enumerate([1, 2, 4, 8, 10, 10], 1):
        world.advance(seconds - 0.5)
        assert len(bindings(world)) == tries
        world.advance(0.5)


def test_a_binding_whose_reply_is_lost_keeps_its_room(world):
    world.add(node("n1", cpu=1))
    world.paused = True
    world.add(pod("first", cpu=1), pod("second", cpu=1))
    answering(world, WriteOutcome.UNKNOWN, applied=True)
    world.paused, world.lagging = False, True
    world.run()
    world.advance(300)
    world.lagging = False
    world.run()

    assert set(bindings(world)) == {("first", "n1")}
    assert [each.pod.name for each in world.reports if isinstance(each, Scheduled)] == ["first"]


def test_a_refusal_after_a_lost_reply_frees_nothing_while_the_first_may_land(world):
    answering(world, WriteOutcome.UNKNOWN)
    world.add(node("n1", cpu=1), pod("first", cpu=1), pod("second", cpu=1))
    world.interfere = lambda each: each.pod.name == "first" and Result(WriteOutcome.REFUSED)
    world.advance(59)
    assert world.node_of("second") is None
    world.advance(11)
    assert world.node_of("second") == "n1"


def test_a_throttled_binding_is_sent_again_when_the_server_says(world):
    answering(world, WriteOutcome.DEFERRED, retry_after=5)
    world.add(node("n1"), pod("p"))
    world.advance(4)
    assert world.node_of("p") is None
    world.advance(1)
    assert world.node_of("p") == "n1"


@pytest.mark.parametrize(
    "surprise",
    [
        lambda world: world.add(pod("theirs", cpu=8, node="n1", scheduler="other")),
        lambda world: world.change(node("n1", cpu=8, taints=[taint("broken")])),
        lambda world: world.delete("n1", "Node"),
    ],
)
def test_a_queued_binding_whose_room_has_gone_is_not_sent(world, surprise):
    world.paused = True
    world.add(node("n1", cpu=8), node("n2", cpu=1), pod("p", cpu=1))
    surprise(world)
    world.paused = False
    world.run()

    assert bindings(world) == [("p", "n2")]


def test_a_pod_that_grows_while_its_binding_waits_is_decided_anew(world):
    answering(world, WriteOutcome.DEFERRED)
    world.add(node("n1", cpu=2), pod("standing", cpu=1, node="n1"), pod("p", cpu=1))
    world.change(pod("p", cpu=2))
    world.advance(10)
    assert world.node_of("p") is None


def test_a_pod_whose_binding_keeps_failing_is_told(world):
    answering(world, WriteOutcome.UNKNOWN, times=99)
    world.add(node("n1"), pod("p"))
    world.advance(3)
    assert world.message("p") == "Binding to node n1 failed: no; it will be sent again"
