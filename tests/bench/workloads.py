"""What the schedulers are measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.builders import HOSTNAME, ZONE, affinity, node, pod, spread, term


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
    return node(f"node-{number}", labels={ZONE: f"zone-{number % 3}"})


def small_pod(number, **fields):
    return pod(f"pod-{number}", cpu="100m", memory="500Mi", **fields)


def one_app(**spec):
    return partial(small_pod, labels=APP, **spec)


def varied_pod(number):
    app = {"app": f"app-{number % 500}"}
    return pod(
        f"pod-{number}",
        cpu=f"{50 + number % 401}m",
        memory=f"{200_000 + 100 * number}Ki",
        labels=app,
        topologySpreadConstraints=[spread(ZONE, app, skew=5)],
        affinity=affinity(far=[term(HOSTNAME, app, weight=100)]),
    )


APP = {"app": "one"}
NODES = Batch(5000, zoned_node)
WORKLOADS = {
    "basic": Workload([NODES], Batch(5000, small_pod)),
    "spread": Workload(
        [NODES], Batch(5000, one_app(topologySpreadConstraints=[spread(ZONE, APP, skew=5)]))
    ),
    "anti": Workload([NODES], Batch(3000, one_app(affinity=affinity(far=[term(HOSTNAME, APP)])))),
    "prefer": Workload(
        [NODES], Batch(5000, one_app(affinity=affinity(near=[term(HOSTNAME, APP, weight=100)])))
    ),
    "varied": Workload([NODES], Batch(5000, varied_pod)),
}
