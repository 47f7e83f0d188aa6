"""Takes pods off a node as a drain does, and says what objects to that."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.selectors import Selector, selects
from scheduler.preemption.candidates import protection
from scheduler.scheduling.messages import protected, render
from scheduler.simulation.load.budgets import selector_of
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.render.sections import counted, listed
from scheduler.simulation.world import SimulatedCluster


def largest_first(pods: list[Pod], node: Node) -> list[Pod]:
    """By the shares of that node which they take, and unable to preempt: the order for packing."""
    offered = node.allocatable

    def size(pod: Pod) -> float:
        amounts = pod.requests.amounts.items()
        return sum(amount / offered[name] for name, amount in amounts if offered.get(name))

    return [
        replace(
            pod, spec=replace(pod.spec, may_preempt=False), created_at=i, nominated_node_name=""
        )
        for i, pod in enumerate(sorted(pods, key=size, reverse=True))
    ]


def why_unpacked(world: SimulatedCluster, pod: Pod) -> str:
    """Its message, without blaming a policy that `largest_first` gave it."""
    if not (rejection := world.engine.queue.pods[pod.uid].rejection):
        return world.message(pod)
    diagnosis = replace(rejection.diagnosis, no_preemption="")
    return render(replace(rejection, diagnosis=diagnosis))[pod.uid].text


def unowned(pods: list[Pod]) -> list[str]:
    bare = sorted(pod.key for pod in pods if pod.controller is None)
    return [f"No controller would make these again: {listed(bare)}."] * bool(bare)


class Drainer:
    def __init__(self, world: SimulatedCluster, loader: ManifestLoader) -> None:
        self._world = world
        self._budgets: dict[str, dict[str, Selector]] = {}
        for key, manifest in loader.kept["PodDisruptionBudget"].items():
            if (selector := selector_of(manifest)) is not None:
                self._budgets.setdefault(manifest["metadata"]["namespace"], {})[key] = selector

    def cordon(self, name: str) -> None:
        if node := self._world.cluster.node(name):
            self._world.put(NODES, name, replace(node, unschedulable=True))

    def close(self, name: str) -> None:
        """Also to pods that tolerate a cordon: the question is whether they fit elsewhere."""
        if node := self._world.cluster.node(name):
            self._world.put(NODES, name, replace(node, allocatable=node.allocatable | {"pods": 0}))

    def movable(self, node_name: str) -> list[Pod]:
        """A DaemonSet's pods and a kubelet's own belong to the node."""
        return [
            pod
            for pod in sorted(self._world.cluster.pods_on(node_name), key=lambda pod: pod.key)
            if not (pod.terminating or pod.placeholder)
            and not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))
        ]

    def protections(self, pods: list[Pod]) -> Iterator[str]:
        world = self._world
        for pod in pods:
            until, rule = protection(world.profile_of(pod), pod, world.timers.now)
            if until > world.timers.now:
                yield protected(pod, until, rule, None)

    def spend_budgets(self, pods: list[Pod]) -> list[str]:
        """Says what the Eviction API would refuse."""
        covered: dict[str, list[str]] = {}
        refusals = []
        for pod in pods:
            near = self._budgets.get(pod.namespace, {})
            keys = sorted(key for key, selector in near.items() if selects(selector, pod.labels))
            for key in keys:
                covered.setdefault(key, []).append(pod.name)
            if len(keys) > 1:
                refusals.append(
                    f"Pod {pod.key} cannot be evicted, since more than one PodDisruptionBudget "
                    f"covers it: {listed(keys)}."
                )
        for key, names in sorted(covered.items()):
            budget = self._world.cluster.objects(DISRUPTION_BUDGETS)[key]
            allowed = max(0, budget.disruptions_allowed)
            left = replace(budget, disruptions_allowed=allowed - len(names))
            self._world.put(DISRUPTION_BUDGETS, key, left)
            if len(names) > allowed:
                refusals.append(
                    f"PodDisruptionBudget {key} allows {counted(allowed, 'more disruption')}, "
                    f"and covers {listed(names)}."
                )
        return refusals

    def recreate(self, pods: list[Pod]) -> None:
        """Leaves them pending, as their controllers would make them again."""
        for pod in pods:
            self._world.remove_pod(pod)
        for pod in pods:
            unbound = replace(pod, stage=Stage.PENDING, node_name="", nominated_node_name="")
            unbound = replace(
                unbound, scheduled_at=math.inf, started_at=math.inf, extended_claim=""
            )
            unbound = replace(unbound, disruption="", preempted_by="", preempted_members=0)
            self._world.put_pod(replace(unbound, created_at=self._world.timers.now))
