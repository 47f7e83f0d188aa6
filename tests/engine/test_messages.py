"""What a pending pod is told: a reason that autoscalers can trust, and no other tenant's names."""

import pytest

from scheduler.framework.commands import DeleteVictim, Result, WriteOutcome
from scheduler.framework.reports import Failed, Rejected
from scheduler.plugins.give_way.harm import Conflict
from tests.builders import gang, member, node, pod, pod_group, priority_class, resource_claim

NO_CPU = "0/1 nodes are available: 1 Insufficient cpu."


def details(world, name):
    """What the log is told beyond the pod's last message."""
    *_, last = (x for x in world.reports if isinstance(x, Rejected | Failed) and x.pod.name == name)
    return last.message.details


@pytest.mark.parametrize("nodes", [0, 1])
@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([member("g", 0)], "WaitingForPodGroup"),
        ([pod_group("g", 2), member("g", 0)], "WaitingForMembers"),
        ([pod("g-0", workloadRef={"name": "w"})], "Unsupported"),
        ([*gang("g", 2)[:2], member("g", 1, workloadRef={"name": "w"})], "Unsupported"),
        ([*gang("g", 2, cpu=9), member("g", 2, workloadRef={"name": "w"})], "Unschedulable"),
        ([pod("g-0", cpu=9)], "Unschedulable"),
    ],
)
def test_only_a_pod_that_a_node_could_help_is_unschedulable(world, nodes, manifests, reason):
    world.add(*[node("n1")] * nodes, *manifests)
    assert world.condition("g-0")["reason"] == reason


@pytest.mark.parametrize(
    ("what", "key"),
    [
        ("annotation", "scheduling.x-k8s.io/pod-group"),
        ("annotation", "yunikorn.apache.org/task-group-name"),
        ("label", "pod-group.scheduling.sigs.k8s.io"),
    ],
)
def test_a_pod_with_a_gang_mark_that_is_not_understood_waits_until_it_is_removed(world, what, key):
    world.add(node("n1"), pod("p", **{f"{what}s": {key: "g"}}))
    assert (world.node_of("p"), world.condition("p")["reason"]) == (None, "Unsupported")
    assert world.message("p") == (
        f"0/1 nodes are available: tenure does not support the {what} {key}; "
        "pods join a PodGroup with the label scheduling.x-k8s.io/pod-group."
    )

    world.change(pod("p", **{f"{what}s": {}}))
    assert world.node_of("p") == "n1"


def test_a_member_may_carry_another_projects_mark_too(world):
    world.add(node("n1"), *gang("g", 2, annotations={"scheduling.k8s.io/group-name": "g"}))
    assert world.node_of("g-0") == world.node_of("g-1") == "n1"


def test_a_protected_pod_and_a_holder_of_another_namespace_are_not_named(world):
    world.add(node("n1", cpu=2), priority_class("batch", 1, minimum=100, seconds=600))
    world.add(pod("secret", cpu=1, priority_class="batch", namespace="a"))
    world.add(pod("holder", cpu=2, priority=10, namespace="b"))
    world.add(pod("late", cpu=1, priority=10, namespace="c"))

    protected = "on node n1 is protected by PriorityClass batch until 2030-01-01T00:10:00Z."
    assert world.message("holder") == (
        f"{NO_CPU} A pod of another namespace {protected} "
        "It starts by 2030-01-01T00:10:00Z on n1, plus its victims' grace period."
    )
    assert details(world, "holder") == f"Pod a/secret {protected}"
    assert "Node n1 is held for a pod of another namespace until" in world.message("late")
    assert details(world, "late").startswith("Node n1 is held for pod b/holder until")


@pytest.mark.parametrize(
    ("namespaces", "whom"),
    [
        (["a"], "a pod of another namespace"),
        (["a", "b"], "2 pods of other namespaces"),
        (["default", "a"], "default/v0 and 1 more"),
    ],
)
def test_victims_of_other_namespaces_are_only_counted(world, namespaces, whom):
    world.victims_linger = True
    world.add(node("n1", cpu=len(namespaces)))
    world.add(*(pod(f"v{n}", cpu=1, namespace=each) for n, each in enumerate(namespaces)))
    world.add(pod("p", cpu=len(namespaces), priority=10))

    assert world.message("p") == f"{NO_CPU} Waiting for {whom} to terminate on node n1."
    assert "a/v" in details(world, "p")


def test_the_servers_words_about_another_namespaces_pod_stay_in_the_log(world):
    refusal = Result(WriteOutcome.REFUSED, 'pods "secret" is forbidden')
    world.interfere = lambda each: isinstance(each, DeleteVictim) and refusal
    world.add(node("n1", cpu=1), pod("secret", cpu=1, namespace="a"))
    world.add(pod("p", cpu=1, priority=10))
    assert world.message("p") == (
        "Preemption on node n1 failed: a pod of another namespace could not be evicted"
    )
    assert details(world, "p") == 'pod a/secret: pods "secret" is forbidden'

    world.advance(1)
    assert f"{NO_CPU} A pod of another namespace on node n1 is passed over" in world.message("p")


def test_a_claim_is_not_told_which_claim_of_another_namespace_has_its_device(world):
    result = {"request": "r0", "driver": "d", "pool": "p", "device": "gpu"}
    status = {"allocation": {"devices": {"results": [result]}}}
    world.add(*(resource_claim(name, namespace=name, status=status) for name in "ab"))

    (conflict,) = (each for each in world.reports if isinstance(each, Conflict))
    assert conflict.message == (
        "Device d/p/gpu is allocated to a claim of another namespace and to b/b."
    )
    assert conflict.details == "Device d/p/gpu is allocated to a/a and to b/b."


@pytest.mark.parametrize("small", [[pod("g-0", cpu=1)], gang("g", 1, cpu=1)], ids=["pod", "gang"])
def test_a_pod_that_a_nomination_keeps_out_is_told_so_for_as_long_as_it_does(world, small):
    world.victims_linger = True
    world.add(node("n1", cpu=2), pod("low", cpu=1))
    world.add(pod("urgent", cpu=2, priority=10))
    world.add(*small)
    kept = "The free room on node n1 is kept for pod default/urgent, which is nominated there."
    assert world.message("g-0").endswith(kept)

    world.delete("low")
    assert "is kept for" not in world.message("g-0")


def test_a_preemptor_is_told_that_a_policy_cannot_be_read(world):
    world.add(priority_class("batch", 1, minimum=100, seconds="soon"), node("n1", cpu=1))
    world.add(pod("training", cpu=1, priority_class="batch"))
    world.add(pod("urgent", cpu=1, priority=1000))
    assert world.message("urgent") == (
        f"{NO_CPU} Pod default/training on node n1 is protected by PriorityClass batch until that "
        "class is mended, since its toleration policy cannot be read."
    )

    world.change(priority_class("batch", 1, minimum=100, seconds="10m"))
    assert world.evicted == ["training"]
