"""Takes pods off a node as a drain does, and says what objects to that."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.framework.messages import protected
from scheduler.framework.victims import protection
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Selector, selects
from scheduler.simulation.budgets import selector_of
from scheduler.simulation.core import Core
from scheduler.simulation.intake import Intake
from scheduler.simulation.sections import counted


def largest_first(pods: list[Pod], node: Node) -> list[Pod]:
    """By the shares of that node which they take, and unable to preempt: the order for packing."""
    offered = node.allocatable

    def size(pod: Pod) -> float:
        amounts = pod.requests.amounts.items()
        return sum(amount / offered[name] for name, amount in amounts if offered.get(name))

    return [
        replace(
            pod, spec=replace(pod.spec, may_preempt=False), created_at=0, nominated_node_name=""
        )
        for pod in sorted(pods, key=size, reverse=True)
    ]


def unowned(pods: list[Pod]) -> list[str]:
    if not (bare := sorted(pod.key for pod in pods if pod.controller is None)):
        return []
    more = f" and {len(bare) - 5:,} more" * (len(bare) > 5)
    return [f"No controller would make these again: {', '.join(bare[:5])}{more}."]


class Mover:
    def __init__(self, core: Core, intake: Intake) -> None:
        self._core = core
        self._budgets: dict[str, dict[str, Selector]] = {}
        for key, manifest in intake.kept["PodDisruptionBudget"].items():
            if (selector := selector_of(manifest)) is not None:
                self._budgets.setdefault(manifest["metadata"]["namespace"], {})[key] = selector

    def cordon(self, name: str) -> None:
        if node := self._core.cluster.node(name):
            self._core.put(NODES, name, replace(node, unschedulable=True))

    def movable(self, node_name: str) -> list[Pod]:
        """A DaemonSet's pods and a kubelet's own belong to the node."""
        return [
            pod
            for pod in sorted(self._core.cluster.pods_on(node_name), key=lambda pod: pod.key)
            if not pod.terminating
            and not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))
        ]

    def protections(self, pods: list[Pod]) -> Iterator[str]:
        core = self._core
        for pod in pods:
            until, rule = protection(core.profile_of(pod), pod, core.clock.now)
            if until > core.clock.now:
                yield protected(pod, until, rule)

    def spend_budgets(self, pods: list[Pod]) -> list[str]:
        """Says which of them that overdraws."""
        covered: dict[str, list[str]] = {}
        for pod in pods:
            for key, selector in self._budgets.get(pod.namespace, {}).items():
                if selects(selector, pod.labels):
                    covered.setdefault(key, []).append(pod.name)
        overdrawn = []
        for key, names in sorted(covered.items()):
            budget = self._core.cluster.objects(DISRUPTION_BUDGETS)[key]
            allowed = max(0, budget.disruptions_allowed)
            left = replace(budget, disruptions_allowed=allowed - len(names))
            self._core.put(DISRUPTION_BUDGETS, key, left)
            if len(names) > allowed:
                overdrawn.append(
                    f"PodDisruptionBudget {key} allows {counted(allowed, 'more disruption')}, "
                    f"and covers {', '.join(names)}."
                )
        return overdrawn

    def recreate(self, pods: list[Pod]) -> None:
        """Leaves them pending, as their controllers would make them again."""
        for pod in pods:
            self._core.remove_pod(pod)
        for pod in pods:
            unbound = replace(pod, node_name="", scheduled_at=math.inf, started_at=math.inf)
            self._core.put_pod(replace(unbound, created_at=self._core.clock.now, preempted=False))
