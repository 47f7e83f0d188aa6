"""What the schedulers are measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    claims,
    csi_node,
    device,
    device_class,
    mounts,
    node,
    on_nodes,
    pod,
    resource_claim,
    resource_slice,
    spread,
    storage_class,
    term,
    volume,
    volume_claim,
    wanted,
)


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
    controllers: tuple[str, ...] = ()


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


def local_volume(number):
    return volume(f"volume-{number}", "local", nodes=on_nodes(HOSTNAME, f"node-{number}"))


def gpus(number):
    name, shared = f"node-{number}", {"model": MODELS[number % 2], "capacity": {"memory": "80Gi"}}
    devices = [
        device(f"gpu-{i}", uuid=f"GPU-{number}-{i}", numa=i // 4, **shared) for i in range(8)
    ]
    return resource_slice(name, devices, node=name, driver=DRIVER)


def gpu_claim(number):
    selector = (
        f'device.attributes["{DRIVER}"].model == "{MODELS[number // 2 % 2]}" && '
        f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
    )
    return resource_claim(f"claim-{number}", wanted(1 + number % 2, selector))


DRIVER, MODELS = "gpu.example.com", ("a100", "h100")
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
    "volumes": Workload(
        [
            NODES,
            Batch(5000, lambda number: csi_node(f"node-{number}", 16)),
            Batch(1, lambda _: storage_class("local")),
            Batch(5000, local_volume),
            Batch(2000, lambda number: volume_claim(f"claim-{number}", "local")),
        ],
        Batch(2000, lambda number: small_pod(number, volumes=mounts(f"claim-{number}"))),
        controllers=("persistentvolume-binder",),
    ),
    "devices": Workload(
        [
            Batch(1000, zoned_node),
            Batch(1, lambda _: device_class("gpu", f'device.driver == "{DRIVER}"')),
            Batch(1000, gpus),
            Batch(2000, gpu_claim),
        ],
        Batch(2000, lambda number: small_pod(number, resourceClaims=claims(f"claim-{number}"))),
    ),
}


def misfit(number):
    """Another scheduler's pod that fits nowhere: too large, or for nodes that do not exist."""
    asks = (
        {"cpu": 5 + number % 50} if number % 2 else {"nodeSelector": {"pool": f"p{number % 100}"}}
    )
    return pod(f"misfit-{number}", scheduler="default-scheduler", **asks)


# tenure against itself, with and without giving way.
BESIDE = Workload([NODES, Batch(5000, misfit)], Batch(5000, small_pod))
