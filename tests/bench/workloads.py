"""What the schedulers are measured on."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.builders import node, pod


@dataclass(frozen=True)
class Batch:
    """So many objects, and how to make the one with a given number."""

    count: int
    make: Callable[[int], dict]

    def manifests(self, scale):
        return [self.make(number) for number in range(max(1, round(self.count * scale)))]


@dataclass(frozen=True)
class Workload:
    cluster: list[Batch]  # Created in this order, before the backlog.
    backlog: Batch
    # Where work such as preemption comes before the first Binding, it must be timed too.
    timed_from_start: bool = False


def zoned_node(number):
    return node(f"node-{number}", labels={"topology.kubernetes.io/zone": f"zone-{number % 3}"})


def small_pod(number):
    return pod(f"pod-{number}", cpu="100m", memory="500Mi")


WORKLOADS = {
    "basic": Workload([Batch(5000, zoned_node)], Batch(5000, small_pod)),
}
