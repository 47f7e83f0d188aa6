"""What the schedulers are measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.bench import trace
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
    priority_class,
    resource_claim,
    resource_slice,
    spread,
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

    def size(self, scale):
        return max(1, round(self.count * scale))

    def manifests(self, scale):
        return [self.make(number) for number in range(self.size(scale))]


@dataclass(frozen=True)
class Workload:
    cluster: list[Batch]  # Created in this order, before the backlog.
    backlog: Batch
    preempts: bool = False

    @property
    def only_binds(self):
        """Whether a Binding is all that a pod needs."""
        spec = self.backlog.make(0)["spec"]
        return not (self.preempts or "volumes" in spec or "resourceClaims" in spec)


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


def standing_pod(number):
    where = {"labels": {"app": f"app-{number % 2000}"}, "node": f"node-{number // 10}"}
    return pod(f"standing-{number}", cpu="100m", memory="500Mi", **where)


def victim(number):
    where = {"node": f"node-{number // 4}", "terminationGracePeriodSeconds": 0}
    return pod(f"victim-{number}", cpu="900m", memory="500Mi", **where)


def preemptor(number):
    return pod(f"pod-{number}", cpu=3, memory="500Mi", priority_class="high")


def attaching(number):
    return csi_node(f"node-{number}", 16)


def mounting(number):
    return small_pod(number, volumes=mounts(f"claim-{number}"))


def zonal_volume(number):
    claim = {"namespace": "default", "name": f"claim-{number}"}
    return volume(f"volume-{number}", nodes=on_nodes(ZONE, f"zone-{number % 3}"), claimRef=claim)


def bound_claim(number):
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return volume_claim(f"claim-{number}", volumeName=f"volume-{number}", metadata=bound)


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
HIGH = Batch(1, lambda _: priority_class("high", 1000))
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
    "preempt": Workload(
        [HIGH, Batch(1000, zoned_node), Batch(4000, victim)], Batch(1000, preemptor), preempts=True
    ),
    "full": Workload([NODES, Batch(50_000, standing_pod)], Batch(2000, varied_pod)),
    "volumes": Workload(
        [NODES, Batch(5000, attaching), Batch(2000, zonal_volume), Batch(2000, bound_claim)],
        Batch(2000, mounting),
    ),
    "devices": Workload(
        [
            Batch(1000, zoned_node),
            Batch(1, lambda _: device_class("gpu", f'device.driver == "{DRIVER}"')),
            Batch(1000, gpus),
            Batch(500, gpu_claim),
        ],
        Batch(500, lambda number: small_pod(number, resourceClaims=claims(f"claim-{number}"))),
    ),
}


def traced(folder):
    nodes, pods = trace.backlog(folder)
    return Workload([Batch(len(nodes), nodes.__getitem__)], Batch(5000, pods.__getitem__))


def misfit(number, **fields):
    """It fits nowhere: it is too large, or for nodes that do not exist."""
    asks = (
        {"cpu": 5 + number % 50} if number % 2 else {"nodeSelector": {"pool": f"p{number % 100}"}}
    )
    return pod(f"misfit-{number}", **asks, **fields)


BESIDE = Workload(
    [NODES, Batch(5000, partial(misfit, scheduler="default-scheduler"))], Batch(5000, small_pod)
)
