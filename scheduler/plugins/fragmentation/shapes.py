"""Learns what the cluster's GPU pods ask for, from those that run and those that wait."""

from collections import Counter, defaultdict
from typing import NamedTuple

from scheduler.cluster import columns
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_device_count, is_extended
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.pod_claims import claims_of, devices_asked
from scheduler.plugins.fragmentation.shares import share_asked
from scheduler.plugins.fragmentation.stranding import PodShape
from scheduler.plugins.node_affinity import quick_demands

# So many pods are looked at, once there have been changes to one pod in so many.
_SAMPLE, _STALE_AFTER = 1000, 4
_MOST_RESOURCES = 4


# By an extended resource or a DeviceClass, how many pods have each shape.
Shapes = dict[str, Counter[PodShape]]


def asks_for_gpus(pod: Pod) -> bool:
    return bool(pod.resource_claims) or any(map(is_extended, pod.requests.amounts))


def gpus_asked(devices: Devices, pod: Pod) -> dict[str, int]:
    """Of a class whose devices can be shared, in thousandths."""
    amounts = pod.requests.amounts.items()
    asked = {name: x for name, x in amounts if is_extended(name) and not is_device_count(name)}
    claims = claims_of(devices.cluster, pod) if pod.resource_claims else []
    for name, count in devices_asked(claims).items() if claims else ():
        asked[name] = share_asked(devices, name, claims) or count
    return asked


class _Knowledge(NamedTuple):
    shapes: Shapes = {}
    # The amounts that pods have asked for. A new one matters at once.
    sizes: frozenset[tuple[str, int]] = frozenset()
    # How many more changes it is good for.
    changes_left: int = 1


class SeenShapes(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._devices, self._known = handle.observer(Devices), _Knowledge()

    def _put(self, known: _Knowledge) -> None:
        self.cluster.journal.record(self._put, self._known)
        self._known = known

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        shapes, sizes, left = self._known
        if left and (subject := pod or self.cluster.pods.get(uid)) and asks_for_gpus(subject):
            familiar = subject.finished or sizes >= gpus_asked(self._devices, subject).items()
            self._put(_Knowledge(shapes, sizes, (left - 1) * familiar))

    @property
    def busy(self) -> bool:
        """So that it is not learnt inside a trial, and forgotten with that."""
        return not self._known.changes_left

    def step(self) -> None:
        standing = self.cluster.pods.all()
        rows = standing.flags(asks_for_gpus).nonzero()[0]
        queued = (each.pod for each in self.handle.queued.values())
        waiting = [x for x in queued if asks_for_gpus(x) and x.uid not in self.cluster.pods]
        count = len(rows) + len(waiting)
        stride = 1 + count // _SAMPLE
        shapes, sizes = defaultdict[str, Counter[PodShape]](Counter), set[tuple[str, int]]()
        for pod in (*standing.only(rows[::stride]), *waiting[::stride]):
            cpu, memory = (pod.requests.amounts.get(name, 0) for name in ("cpu", "memory"))
            for name, gpus in gpus_asked(self._devices, pod).items():
                shapes[name][PodShape(gpus, cpu, memory, quick_demands(pod))] += 1
                sizes.add((name, gpus))
        # Names that pods make up must not crowd out the real ones.
        real = {
            *self.cluster.nodes.all().keys(columns.offered),
            *self.cluster.objects(DEVICE_CLASSES),
        }
        common = sorted(shapes, key=lambda x: (x not in real, -shapes[x].total(), x))[
            :_MOST_RESOURCES
        ]
        self._put(
            _Knowledge({x: shapes[x] for x in common}, frozenset(sizes), 1 + count // _STALE_AFTER)
        )

    @property
    def shapes(self) -> Shapes:
        if self.busy:
            self.step()
        return self._known.shapes
