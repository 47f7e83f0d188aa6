"""Other schedulers' pending pods, and the nodes on which one may be about to take the same room.

What another scheduler has decided cannot be seen until it is bound. So any pod of its that fits a
node is supposed to be on its way there.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, ObjectEvent, PodEvent
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows, Table, keyed
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import UnschedulableError, UnsupportedError
from scheduler.framework.profile import Profile
from scheduler.objects.job import JOBS
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.objects.selectors import selects

# How many different pods are put through the filters at a time. The rest may go anywhere.
_MOST_JUDGED = 64


class ForeignPod(NamedTuple):
    pod: Pod
    # In the order in which they were first seen.
    serial: int
    # The count of changes at which it was found to fit nowhere, and whether freed room could help.
    unschedulable_at: int = -1
    hopeless: bool = False
    # It has been waited for in vain.
    written_off: bool = False

    @property
    def bulk(self) -> int:
        return self.pod.bulk

    @property
    def scheduler(self) -> str:
        return self.pod.spec.scheduler_name


def _unschedulable_at(foreign: ForeignPod) -> int:
    return foreign.unschedulable_at


def _hopeless(foreign: ForeignPod) -> bool:
    return foreign.hopeless


def _written_off(foreign: ForeignPod) -> bool:
    return foreign.written_off


def _scheduler(foreign: ForeignPod) -> str:
    return foreign.scheduler


def _has_claims(foreign: ForeignPod) -> bool:
    return bool(foreign.pod.volumes or foreign.pod.resource_claims)


def _asked(foreign: ForeignPod) -> tuple[str, ...]:
    return columns.asked(foreign.pod)


@keyed(_asked)
def _request(foreign: ForeignPod, resource: str) -> int:
    return columns.request(foreign.pod, resource)


def _shape(foreign: ForeignPod) -> object:
    pod = foreign.pod
    if pod.large:
        return pod.uid
    selective = pod.spec.spread or pod.spec.affinity.concerns_pods
    labels = (pod.namespace, *pod.labels.items()) if selective else ()
    return pod.spec, tuple(pod.requests.amounts.items()), labels, pod.volumes, pod.resource_claims


def _exclusive(pod: Pod) -> bool:
    """Whether it can conflict with a pod for which there is room."""
    return bool(pod.resource_claims or pod.spec.host_ports) or columns.has_required_anti_affinity(
        pod
    )


def _has_anti_affinity(foreign: ForeignPod) -> bool:
    return columns.has_required_anti_affinity(foreign.pod)


class ForeignPods:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.table: Table[ForeignPod] = Table()
        # The schedulers that have not moved since they were last waited for.
        self.stalled: frozenset[str] = frozenset()
        # The count of changes that could let a pod fit, and its value at the last of each kind.
        self._changes = self._room_at = self._nodes_at = self._claims_at = 0
        self._awake: tuple[object, Rows[ForeignPod]] = None, self.table.all()

    def changed(self, event: ClusterEvent) -> None:
        match event:
            case PodEvent(old, new) if old and not (new and old.requests == new.requests):
                self._room_at = self._changes = self._changes + 1
            case NodeEvent(was, now) if not (was and now and was.for_filters == now.for_filters):
                self._nodes_at = self._changes = self._changes + 1
            case ObjectEvent(kind=kind) if kind is not JOBS:
                self._claims_at = self._changes = self._changes + 1

    def awake(self) -> Rows[ForeignPod]:
        """Those that might fit somewhere, and are still reckoned with."""
        state = self.table.version, self._changes, self.stalled
        if self._awake[0] != state:
            every = self.table.all()
            since = every.ints(_unschedulable_at)
            stirred = (since < self._nodes_at) | ((since < self._room_at) & ~every.flags(_hopeless))
            stirred |= (since < self._claims_at) & every.flags(_has_claims)
            dropped = every.flags(_written_off) | every.values(_scheduler).among(self.stalled)
            self._awake = state, every.only(every.occupied() & stirred & ~dropped)
        return self._awake[1]

    def harmless(self, pod: Pod, *, assumed: bool) -> bool:
        """A quick look at a pod on its node. If false, `threats` has to say."""
        awake, cluster = self.awake(), self._cluster
        node, load = cluster.node(pod.node_name), cluster.loads.get(pod.node_name)
        if not (awake.size and node and load):
            return True
        fitting, left = np.ones(awake.size, np.bool_), {}
        for name, own in pod.requests.amounts.items():
            left[name] = columns.free(load, name)
            left[name] -= 0 if assumed else own
            fitting &= awake.ints(_request, name) <= max(0, left[name] + own)
        awake = awake.only(fitting)
        if awake.size and (_exclusive(pod) or awake.flags(_has_anti_affinity).any()):
            return False
        return all(
            awake.ints(_request, name).sum(dtype=np.float64) <= max(0, room)
            for name, room in left.items()
        )

    def threats(self, profile: Profile, pod: Pod) -> Iterator[tuple[list[ForeignPod], Mask]]:
        """Those that are alike, with the nodes on which the pod might not fit after them all."""
        nodes = View(self._cluster)
        offered = [x for x in pod.requests.amounts if nodes.allocatable(x).any()]
        groups = list(self._contenders(profile))
        free = {name: nodes.free(name) for name in offered}
        left = {name: (free[name] - pod.requests.amounts[name]).astype(np.float64) for name in free}
        for alike, fitting in groups:
            asked = {name: x for name, x in alike[0].pod.requests.amounts.items() if name in free}
            most = np.min(
                [free[name] // x for name, x in asked.items()], axis=0, initial=len(alike)
            )
            for name, amount in asked.items():
                left[name] -= fitting * most.clip(0) * float(amount)
        for alike, fitting in groups:
            other = alike[0].pod
            short = [left[name] < 0 for name in left if name in other.requests.amounts]
            yield alike, fitting & (np.logical_or.reduce(short) | self._conflict(pod, other))

    def _contenders(self, profile: Profile) -> Iterator[tuple[list[ForeignPod], Mask]]:
        """Those that fit nowhere are put to rest."""
        shapes: defaultdict[object, list[ForeignPod]] = defaultdict(list)
        for foreign in self.awake():
            shapes[_shape(foreign)].append(foreign)
        nodes, rest = View(self._cluster), []
        for count, alike in enumerate(shapes.values()):
            if count >= _MOST_JUDGED:
                rest += alike
                continue
            fitting, hopeless = self._judge(profile, alike[0].pod, nodes)
            if fitting.any():
                yield alike, fitting
                continue
            for foreign in alike:
                resting = foreign._replace(unschedulable_at=self._changes, hopeless=hopeless)
                self.table.put(foreign.pod.uid, resting)
        if rest:
            # As if each asked for as much as the largest.
            rest.sort(key=lambda foreign: -_request(foreign, "cpu"))
            yield rest, nodes.occupied()

    def _judge(self, profile: Profile, pod: Pod, nodes: View) -> tuple[Mask, bool]:
        if pod.large:
            # Too dear to judge for each of our pods. It may go anywhere until it is turned away.
            return nodes.occupied() & (pod.scheduled_condition is None), True
        try:
            filtering = Filtering(profile, pod, None, again=True)
        except UnschedulableError as error:
            # Its scheduler may know more, or its claim may be about to be made.
            unknown = isinstance(error, UnsupportedError) or (
                error.transient and not pod.scheduled_condition
            )
            return nodes.occupied() & bool(unknown), True
        fitting = filtering.feasible(nodes)
        return fitting, not (fitting.any() or filtering.diagnose(nodes).resolvable.any())

    def _conflict(self, pod: Pod, other: Pod) -> bool:
        """Whether the two may not be able to share a node that has room for both."""
        if other.large:
            return _exclusive(other)
        ports = {(each.host_port, each.protocol) for each in pod.spec.host_ports}
        return (
            any((each.host_port, each.protocol) in ports for each in other.spec.host_ports)
            or (self._needs_devices(pod) and self._needs_devices(other))
            or _repels(pod, other)
            or _repels(other, pod)
        )

    def _needs_devices(self, pod: Pod) -> bool:
        claims = self._cluster.objects(RESOURCE_CLAIMS)
        found = (claims.get(f"{pod.namespace}/{each.name}") for each in pod.resource_claims)
        return not all(claim and claim.allocation for claim in found)


def _repels(pod: Pod, other: Pod) -> bool:
    selectors = (term.label_selector for term in pod.spec.affinity.pod_anti_affinity.required)
    return any(each and selects(each.requirements, other.labels) for each in selectors)
