"""What an object with very long lists costs, counted in calls of functions."""

import gc
import sys

import pytest

from scheduler.objects.selectors import LabelSelector
from tests.bench.large_objects import OTHERS, PODS, keys, labelled_node, large_pod
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    member,
    node,
    pod,
    pod_group,
    priority_class,
    term,
)
from tests.world import World

ROLES = {
    "bound": {"node": "node-0"},
    "parked": {"cpu": 9},
    "preempting": {"cpu": 4, "priority": 10},
    "another scheduler's": {"cpu": 1, "scheduler": "other"},
}


def calls(world, *manifests, budget=3_000_000):
    """From their decoding until the engine rests. Work beyond the budget is not waited for."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call") and "copy" not in frame.f_code.co_filename[-8:]
        assert count < budget

    sys.setprofile(tally)
    try:
        for manifest in manifests:
            world.create(manifest)
        world.run()
    finally:
        sys.setprofile(None)
    return count


def cluster(nodes=4):
    world = World(checked=False)
    for number in range(nodes):
        world.create(labelled_node(number))
        world.create(pod(f"standing-{number}", cpu=1, node=f"node-{number}", labels={"app": "a"}))
    calls(world, pod("first"))
    return world


def costs(manifests):
    """Of the objects, up to the first pod that meets them, and of a later plain pod and change."""
    world = cluster()
    own = calls(world, *manifests, pod("next"))
    for number in (2, 3):
        if standing := world.objects.pop(("Pod", f"standing-{number}"), None):
            world._publish(standing, gone=True)
        later = calls(world, pod(f"later-{number}", labels={"app": str(number)}))
    return own, later


def assert_linear_and_no_burden(make, length):
    (own, later), (own_twice, later_twice) = costs(make(length)), costs(make(2 * length))
    assert own_twice < 2.2 * own + 10 * length
    assert later_twice < later + length / 2


@pytest.mark.parametrize("shape", PODS)
@pytest.mark.parametrize(
    "role", [x if x == "bound" else pytest.param(x, marks=pytest.mark.full) for x in ROLES]
)
def test_a_pods_list_costs_in_proportion_once_and_later_pods_nothing(shape, role):
    # At 200 every common key is in use. Twice the length must be within the limits.
    length = 100 if shape in ("spread, common keys", "claims", "disks") else 200
    # Each key costs a little more once there are too many to cache, which is no growth.
    length = 100 if (shape, role) == ("spread, absent keys", "preempting") else length
    assert_linear_and_no_burden(lambda n: [large_pod(shape, n, **ROLES[role])], length)


@pytest.mark.parametrize("shape", [each for each in OTHERS if each != "unbound claims"])
def test_so_does_a_list_in_any_other_object(shape):
    assert_linear_and_no_burden(OTHERS[shape][1], 200)


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        ("anti-affinity, absent keys", ROLES["bound"]),
        ("anti-affinity, absent keys", {}),
        ("node terms, absent keys", {}),
        ("requirements in a term", {}),
        ("resource names", {}),
    ],
)
def test_a_key_that_nobody_has_costs_no_pass_over_the_rows(shape, fields):
    few, many = (calls(cluster(n), large_pod(shape, 300, **fields), pod("next")) for n in (4, 44))
    assert many - few < 40 * 100


def test_the_last_of_a_bound_pods_many_terms_is_honoured_once_a_node_has_its_key(world):
    shunning = affinity(far=[term(key, {"app": "a"}) for key in keys(3000)])
    world.add(node("n1"), pod("loner", node="n1", affinity=shunning))
    world.add(pod("early", labels={"app": "a"}))
    world.change(node("n1", labels={keys(3000)[-1]: "x"}))
    world.add(pod("late", labels={"app": "a"}))
    assert (world.node_of("early"), world.node_of("late")) == ("n1", None)

    world.delete("loner")
    assert world.node_of("late") == "n1"


def test_a_pod_with_8000_node_selector_terms_is_placed_by_the_last(world):
    world.add(node("n1"), node("n2", labels={ZONE: "z"}))
    world.add(large_pod("node terms, absent keys", 8000))
    assert world.node_of("large") == "n2"


@pytest.mark.parametrize(
    ("shape", "most", "what"),
    [
        ("node selector", 10_000, "requirements in spec.nodeSelector and"),
        ("anti-affinity, absent keys", 500, "terms about other pods in spec.affinity and"),
        ("spread, absent keys", 500, "terms about other pods in spec.affinity and"),
        ("requirements in a term", 2000, "requirements on other pods in spec.affinity and"),
        ("namespaces in a term", 100_000, "values and namespaces in spec.affinity and"),
        ("disks", 256, "claims and disks in spec.volumes"),
        ("resource names", 1000, "resource names in the containers' requests"),
    ],
)
def test_a_pending_pod_beyond_a_limit_is_told_the_field(world, shape, most, what):
    world.add(node("n1"), large_pod(shape, most + 1), large_pod(shape, most, "within"))
    assert world.node_of("large") is None
    assert f"tenure does not support more than {most:,} {what}" in world.message("large")
    assert f"(it has {most + 1:,})" in world.message("large")
    assert "does not support" not in world.condition("within").get("message", "")


def test_too_many_claims_that_must_each_choose_a_volume_are_refused(world):
    world.add(node("n1"), *OTHERS["unbound claims"][1](65))
    assert "does not support more than 64 unbound claims in spec.volumes" in world.message("user")


def test_a_large_pod_backs_off_where_another_is_tried_at_once(world):
    world.add(node("n1"), large_pod("tolerations", 2000, cpu=5), pod("small", cpu=5))
    world.add(node("n2", cpu=10))
    assert (world.node_of("small"), world.node_of("large")) == ("n2", None)
    world.advance(1)
    assert world.node_of("large") == "n2"


def test_a_gang_with_a_large_member_backs_off_whichever_member_is_woken(world):
    label = member("g", 0)["metadata"]["labels"]
    world.add(node("n1"), pod_group("g", 2))
    world.add(member("g", 0, cpu=5), large_pod("tolerations", 2000, cpu=5, labels=label))
    world.add(node("n2", cpu=10))
    assert world.node_of("g-0") is None
    world.advance(1)
    assert world.node_of("g-0") == world.node_of("large") == "n2"


def test_a_large_holder_keeps_its_promise_and_is_not_tried_out_for_each_later_pod():
    def later_pod_beside(length):
        world = World(checked=False)
        world.create(priority_class("batch", 1, minimum=100, seconds=600))
        world.create(node("n1"))
        world.create(node("n2", cpu=1))
        world.create(pod("victim", cpu=4, node="n1", priority_class="batch"))
        shunning = affinity(far=[term(HOSTNAME, {"app": x}) for x in keys(length)])
        calls(world, pod("holder", cpu=4, priority=10, affinity=shunning), pod("next"))
        assert world.engine.cluster.reservations
        cost = calls(world, pod("later", labels={"app": "x1"}))
        world.advance(602)
        assert world.node_of("holder") == "n1"
        return cost

    assert later_pod_beside(400) - later_pod_beside(200) < 200 * 20


def test_large_pods_that_have_gone_are_not_kept():
    def kept():
        gc.collect()
        return sum(isinstance(each, LabelSelector) for each in gc.get_objects())

    world, before = cluster(), kept()
    padding = {"annotations": {"padding": "x" * 250_000}}
    for number in range(50):
        terms = [term(f"k{number}-{key}", {}) for key in keys(100)]
        world.create(pod("large", node="node-0", affinity=affinity(far=terms), **padding))
        world.create(pod("next"))
        world.run()
        world.delete("large")
        world.delete("next")
    assert kept() - before < 100 * 25
