"""How full a node would be, and what each scoring strategy makes of that."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster import columns
from scheduler.cluster.state import Load
from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import MAX_SCORE, Args
from scheduler.objects.node import Node
from scheduler.objects.requests import is_scalar


class ResourceSpec(Args, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1


CPU_AND_MEMORY = (ResourceSpec("cpu"), ResourceSpec("memory"))


def counted(asked: dict[str, int], resources: tuple[ResourceSpec, ...]) -> Iterator[ResourceSpec]:
    """A GPU counts only for a pod that asks for one."""
    for resource in resources or CPU_AND_MEMORY:
        if resource.name in ("cpu", "memory", "ephemeral-storage") or (
            is_scalar(resource.name) and asked.get(resource.name)
        ):
            yield resource


def divisors(nodes: Rows[Node], resource: str) -> Floats:
    """Any amount is no share at all of a resource that a node lacks."""
    allocatable = nodes.ints(columns.allocatable, resource)
    return np.where(allocatable > 0, allocatable, np.inf)


class ShapePoint(Args, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Shape(Args, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("shape: utilization must rise from point to point")

    def scores(self) -> Ints:
        """The score at each whole percentage of use."""
        scores = np.full(101, self.shape[0].score * 10)
        for a, b in pairwise(self.shape):
            steps = np.arange(b.utilization - a.utilization + 1)
            # Truncated towards zero, as Go divides.
            rise = ((b.score - a.score) * 10 * steps / steps[-1]).astype(np.int64)
            scores[a.utilization : b.utilization + 1] = a.score * 10 + rise
            scores[b.utilization :] = b.score * 10
        return scores


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceSpec, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: Shape | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError(f"requestedToCapacityRatio: is needed for the type {self.type}")

    def score(self, asked: dict[str, int], nodes: View) -> Ints:
        """In floats, which divide several times as fast and are exact up to 90 TB."""
        shape = self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio
        resources, loads = tuple(counted(asked, self.resources)), nodes.loads
        total, weights = np.zeros(nodes.size), np.zeros(nodes.size if shape else 0)
        for resource in resources:
            name, weight = resource.name, resource.weight or 1
            amount = float(asked.get(name, 0) * MAX_SCORE)
            divisor = nodes.table.derived(divisors, name)[nodes.index]
            if self.type == "LeastAllocated":
                score = loads.floats(_left, name) - amount
                np.maximum(score, 0.0, out=score)
                score /= divisor
            else:
                score = (loads.floats(_taken, name) + amount) / divisor
                np.minimum(score, MAX_SCORE, out=score)
            np.floor(score, out=score)
            if shape:
                score = np.where(divisor < np.inf, shape.scores()[score.astype(np.int64)], 0.0)
                weights += (score > 0) * weight
            total += score if weight == 1 else score * weight
        if shape:
            total = total / np.maximum(weights, 1) + 0.5
        else:
            total /= nodes.table.derived(_weights, resources)[nodes.index]
        return total.astype(np.int64)


def _taken(load: Load, resource: str) -> int:
    standing = load.scored if resource in ("cpu", "memory") else load.requested
    return standing.get(resource, 0) * MAX_SCORE


def _left(load: Load, resource: str) -> int:
    return load.allocatable.get(resource, 0) * MAX_SCORE - _taken(load, resource)


def _weights(nodes: Rows[Node], resources: tuple[ResourceSpec, ...]) -> Floats:
    """Of the resources that each node has, and never 0."""
    offered = ((nodes.ints(columns.allocatable, x.name) > 0) * (x.weight or 1) for x in resources)
    return np.maximum(sum(offered, np.zeros(nodes.size)), 1)
