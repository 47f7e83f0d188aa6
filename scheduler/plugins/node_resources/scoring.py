"""How full a node would be, and what each scoring strategy makes of that."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework.plugin import MAX_SCORE, Args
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
        shape = self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio
        total = np.zeros(nodes.size, np.int64)
        weights = np.zeros(nodes.size, np.int64)
        for resource in counted(asked, self.resources):
            name, weight = resource.name, resource.weight or 1
            standing = nodes.scored(name) if name in ("cpu", "memory") else nodes.requested(name)
            allocatable = nodes.allocatable(name)
            used = np.minimum(standing + asked.get(name, 0), allocatable)
            part = allocatable - used if self.type == "LeastAllocated" else used
            score = part * MAX_SCORE // np.maximum(allocatable, 1)
            offered = allocatable > 0
            if shape:
                score = shape.scores()[score] * offered
                offered = score > 0
            total += score * weight
            weights += offered * weight
        weights = np.maximum(weights, 1)
        return (2 * total + weights) // (2 * weights) if shape else total // weights
