from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, NominationEvent, PodEvent
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import (
    Args,
    Filter,
    FilterFailure,
    NodeFilter,
    Remedy,
    Score,
)
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import SATURATED, format_amount
from scheduler.objects.requests import is_device_count, is_extended
from scheduler.plugins.node_resources.scoring import ScoringStrategy

_DEFAULT_STRATEGY = ScoringStrategy()


class NodeResourcesFitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = _DEFAULT_STRATEGY

    def __post_init__(self) -> None:
        if any("/" in group for group in self.ignored_resource_groups):
            raise ValueError("ignoredResourceGroups: a group is the part of a name before the /")


def _may_preempt(pod: Pod) -> bool:
    return pod.spec.may_preempt


class NodeResourcesFit(Filter, Score):
    points = ("preFilter", "filter", "preScore", "score")
    relative = False
    args_type = NodeResourcesFitArgs
    args: NodeResourcesFitArgs

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )

    def needs(self, pod: Pod) -> list[tuple[str, int]]:
        return [each for each in pod.requests.amounts.items() if not self._ignores(each[0])]

    def _judged(self, pod: Pod) -> list[tuple[str, int]]:
        """The devices of claims are only counted here. DynamicResources judges them."""
        needs = self.needs(pod)
        return [x for x in needs if not is_device_count(x[0])] if pod.resource_claims else needs

    def filter(self, pod: Pod) -> NodeFilter:
        needs = self._judged(pod)

        def check(nodes: View) -> Iterator[FilterFailure]:
            for resource, amount in needs:
                remedy = partial(self._remedy, pod, resource)
                if resource == "pods":
                    yield FilterFailure("Too many pods", nodes.free(resource) <= 0, remedy=remedy)
                else:
                    short = nodes.free(resource) < amount
                    small = nodes.allocatable(resource) < amount
                    yield FilterFailure(f"Insufficient {resource}", short, small, remedy=remedy)

        return check

    def _remedy(self, pod: Pod, resource: str, node: Node) -> Remedy:
        load = self.cluster.loads[self.cluster.loads.row(node.name)]
        over = self.handle.precedence.over
        ahead = (x for x in load.nominees.values() if not over(pod, x) and x.uid != pod.uid)
        taken = load.requested.get(resource, 0) + sum(columns.request(x, resource) for x in ahead)
        asked, offered = columns.request(pod, resource), columns.allocatable(node, resource)
        short, free = asked + taken - offered, max(0, offered - taken)
        words = partial(format_amount, resource)
        if resource == "pods":
            return Remedy("", f"{short} more pod slot{'s' * (short > 1)} (it has {offered})")
        # Large amounts are shown rounded, and the one that is suggested must be enough.
        step = 1024 ** max(0, (short.bit_length() - 1) // 10 - 1)
        cause = f"the pod asks for {words(asked)}"
        change = f"{words(short + -short % step)} more {resource}"
        if asked > offered:
            has = f"only {words(offered)} in all" if offered else "none"
            return Remedy(cause, f"{change} (it has {has})", 2 - offered / asked)
        change += f" ({words(free)} of {words(offered)} is free)"
        return Remedy(cause, change, min(1, short / asked))

    def explain(self, pod: Pod, nodes: View) -> str:
        """Says so if none of these nodes could hold the pod even when empty."""
        fitting = np.ones(nodes.size, np.bool_)
        shortfalls = []
        asked = []
        for resource, amount in self._judged(pod):
            if resource == "pods":
                continue
            allocatable = nodes.allocatable(resource)
            fitting &= allocatable >= amount
            words = f"{format_amount(resource, amount)} {resource}"
            if (allocatable < amount).all():
                most = format_amount(resource, int(allocatable.max()))
                shortfalls.append(f"{words} and the largest has {most}")
            elif (allocatable < amount).any():
                asked.append(words)
        if fitting.any():
            return ""
        detail = ", and for ".join(shortfalls) or " and ".join(asked) + " together"
        which = "" if nodes.size == self.cluster.node_count else " that the pod may use"
        return f"No node{which} is large enough: the pod asks for {detail}."

    def score(self, pod: Pod, nodes: View) -> Ints:
        return self.args.scoring_strategy.score(pod.requests.scored_arriving, nodes)

    def is_default(self, pod: Pod) -> bool:
        return self.args.scoring_strategy == _DEFAULT_STRATEGY

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        match event:
            case NodeEvent(was, now):
                return bool(was and now and was.allocatable != now.allocatable)
            case PodEvent(old, new) | NominationEvent(old, new) if old:
                return new is None or old.requests != new.requests
        return False

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask:
        """Who would find room on this node if all the pods that it outranks left."""
        load = self.cluster.loads[self.cluster.loads.row(node.name)]
        asked = pending.values(columns.asked)
        fits = asked.where(
            lambda names: all(name in node.allocatable or self._ignores(name) for name in names)
        )
        # Even a pod that never preempts goes ahead of lower nominees, if there are any.
        evicts = pending.flags(_may_preempt) | bool(load.nominees)
        precedence, there = self.handle.precedence, defaultdict[object, list[Pod]](list)
        for pod in (*load.pods.values(), *load.nominees.values()):
            there[precedence.key(pod)].append(pod)
        leaving = [(precedence.above(pods[0], pending) & evicts, pods) for pods in there.values()]
        leaving = [each for each in leaving if each[0].any()]
        for resource in node.allocatable.keys() & pending.keys(columns.asked):
            if not self._ignores(resource):
                room: Ints | int = node.allocatable[resource] - sum(
                    _sum(x, resource) for x in there.values()
                )
                for evictors, pods in leaving:
                    room = room + evictors * _sum(pods, resource)
                fits &= pending.ints(columns.request, resource) <= np.maximum(0, room)
        return fits


def _sum(pods: list[Pod], resource: str) -> int:
    return min(SATURATED, sum(columns.request(pod, resource) for pod in pods))
