"""Writing a pod's volumes and devices down, taking them back, and who is woken for them."""

import pytest

from scheduler.framework.commands import Bind, Patch, Result, WriteOutcome
from tests.builders import (
    claims,
    device_class,
    member,
    mounts,
    node,
    pod,
    pod_group,
    resource_claim,
    resource_slice,
    storage_class,
    volume_claim,
)
from tests.engine.claims import ClaimsWorld, local


@pytest.fixture
def world():
    world = ClaimsWorld()
    world.add(
        node("n1"), device_class(), resource_slice("n1", 2, node="n1"), storage_class("local")
    )
    return world


def user(name, **fields):
    return resource_claim(name), pod(name, resourceClaims=claims(name), **fields)


def pair():
    members = (member("g", i, resourceClaims=claims(f"c{i}")) for i in (0, 1))
    return pod_group("g", 2), resource_claim("c0"), resource_claim("c1"), *members


def failing(kind, outcome):
    return lambda command: Result(outcome, "no") if isinstance(command, kind) else None


def test_a_backlog_for_devices_sleeps_while_other_pods_go_and_one_wakes_for_a_device(world):
    world.add(*user("a"), *user("b"), *(pod(f"plain-{i}", cpu=1) for i in range(4)))
    world.add(*(each for i in range(20) for each in user(f"waiting-{i}", cpu=1)))
    assert world.rejections() == 20

    for i in range(4):
        world.delete(f"plain-{i}")
    world.delete("a")
    assert world.rejections() == 20

    world.reconcile()
    assert (world.node_of("waiting-0"), world.rejections()) == ("n1", 20)


def test_a_device_that_was_booked_but_never_written_passes_on_when_its_pod_goes(world):
    world.paused = True
    world.add(*user("a"), *user("b"), *user("waiting"))
    world.delete("a")
    world.paused = False
    world.run()
    assert world.devices() == {"b": ["n1/gpu-1"], "waiting": ["n1/gpu-0"]}


def test_a_patch_without_an_answer_keeps_its_device_for_a_minute_after_its_pod_has_gone(world):
    world.add(*user("a"))
    world.interfere = lambda x: (
        Result(WriteOutcome.UNKNOWN) if getattr(x, "subresource", "") else None
    )
    world.add(*user("gone"))
    world.interfere = lambda command: None
    world.delete("gone")
    world.add(*user("waiting"))

    world.advance(59)
    assert world.node_of("waiting") is None
    world.advance(1)
    assert world.node_of("waiting") == "n1"


def test_a_conflict_that_brings_no_new_version_is_tried_again(world):
    world.interfere = failing(Patch, WriteOutcome.STALE)
    world.add(*user("p"))
    world.interfere = lambda command: None
    world.advance(1)
    assert world.node_of("p") == "n1"


def test_a_refused_patch_frees_the_volume_and_says_why(world):
    world.interfere = failing(Patch, WriteOutcome.REFUSED)
    world.add(local("v", "n1"), volume_claim("a", "local"), pod("a", volumes=mounts("a")))
    assert world.message("a") == (
        "Preparing pod default/a on node n1 failed: PersistentVolume v cannot be written: no"
    )

    world.interfere = lambda command: None
    world.add(volume_claim("b", "local"), pod("b", volumes=mounts("b")))
    world.reconcile()
    assert world.node_of("b") == "n1"


def test_a_gang_that_loses_a_member_before_it_is_bound_gives_its_devices_back(world):
    world.interfere = failing(Bind, WriteOutcome.DEFERRED)
    world.add(*pair())
    assert world.devices() == {"c0": ["n1/gpu-0"], "c1": ["n1/gpu-1"]}

    world.delete("g-1")
    world.reconcile()

    assert world.devices() == {}
    assert world.message("g-0") == (
        "0/1 nodes are available: PodGroup default/g has 1 of 2 members."
    )
