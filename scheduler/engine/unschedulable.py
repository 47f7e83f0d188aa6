"""The pods that did not fit, and which of them an event should wake.

Room for one pod must not cost a cycle for each of the thousands that wait for such room. So an
event wakes only the first pod that it may help, and is offered again when that pod has had its
turn. By then the room is usually taken, and the plugins let the rest sleep.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from scheduler.cluster.events import ClusterEvent, NodeEvent, NominationEvent, ReservationEvent
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Ints, Mask, Rows, Table
from scheduler.framework.decision import Diagnosis
from scheduler.framework.lanes import Lanes
from scheduler.framework.points import Plugin
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.unit import shape
from scheduler.objects.pod import Pod

_Kept = ReservationEvent | NominationEvent


@dataclass(slots=True)
class Offer:
    """Events of one sort on one node, such as the ends of a job's pods, or else a single one."""

    events: list[ClusterEvent]
    # Only pods with an earlier ticket have not seen them.
    ticket: int


def _diagnosis(queued: QueuedPod) -> Diagnosis:
    return queued.rejection.diagnosis if queued.rejection else Diagnosis()


def _ticket(queued: QueuedPod) -> int:
    return queued.ticket


def _listeners(queued: QueuedPod) -> frozenset[Plugin]:
    return _diagnosis(queued).rejected_by | _diagnosis(queued).also_woken_by


def _likeness(queued: QueuedPod) -> object:
    """Any member brings the others along, so one will do for all that no hint can tell apart."""
    pod, rejection = queued.pod, queued.rejection
    if not (rejection and 1 < len(rejection.unit.pods) == rejection.unit.minimum):
        return pod.uid
    if pod.volumes or pod.resource_claims or rejection.diagnosis.nominees:
        return pod.uid
    labelled = any(plugin.reads_labels for plugin in _listeners(queued))
    return id(rejection), shape(pod), labelled and tuple(pod.labels.items())


def _profile(queued: QueuedPod) -> Profile | None:
    """A dry run leaves here the pods that it would bind. Nothing wakes those."""
    return queued.profile if queued.rejection else None


def _vetoed(queued: QueuedPod) -> int:
    return _diagnosis(queued).veto.rows


def _veto_version(queued: QueuedPod) -> int:
    veto = _diagnosis(queued).veto
    return veto.nodes_added if veto.rows else -1


def _kept_out_by(queued: QueuedPod) -> str | None:
    by = _diagnosis(queued).kept_out_by
    if isinstance(by, Reservation):
        # Its message names no such holder.
        return None if by.awaits_ends else by.pod.uid
    return by.uid if by else None


def _lane(queued: QueuedPod) -> str | None:
    return queued.key.lane


def _key(queued: QueuedPod, part: int) -> float:
    return queued.key[part]  # type: ignore[return-value]


class UnschedulablePods:
    def __init__(self, profiles: Mapping[str, Profile], lanes: Lanes) -> None:
        self._profiles, self._lanes = profiles, lanes
        # Two tables with the same rows: plugins see the pods, and nothing of the queue.
        self._pods: Table[Pod] = Table()
        self._queued: Table[QueuedPod] = Table()
        self._listening: Counter[Plugin] = Counter()
        # By what they have in common, the pods for which one row stands: that of the first.
        self._alike: dict[object, dict[str, QueuedPod]] = {}
        self._likeness: dict[str, object] = {}

    def __len__(self) -> int:
        return len(self._likeness)

    def put(self, uid: str, queued: QueuedPod | None) -> None:
        old, new = self._likeness.pop(uid, None), queued and _likeness(queued)
        if old and old != new:
            del (alike := self._alike[old])[uid]
            if uid in self._queued:
                self._put_row(uid, None)
                for following in islice(alike.items(), 1):
                    self._put_row(*following)
            if not alike:
                del self._alike[old]
        if queued:
            self._likeness[uid], alike = new, self._alike.setdefault(new, {})
            if not alike or uid in self._queued:
                self._put_row(uid, queued)
            alike[uid] = queued

    def _put_row(self, uid: str, queued: QueuedPod | None) -> None:
        if old := self._queued.get(uid):
            self._listening.subtract(_listeners(old))
        if queued:
            self._listening.update(_listeners(queued))
        self._queued.put(uid, queued)
        self._pods.put(uid, queued.pod if queued else None)

    def oldest_before(self, ticket: int) -> str | None:
        """The pod that has been here longest, if it came before this ticket."""
        uid = next(iter(self._queued.keys()), None)
        return uid if uid and self._queued[self._queued.row(uid)].ticket < ticket else None

    def first_helped(self, offer: Offer) -> str | None:
        rows, events, found = self._queued.all(), offer.events, list[Ints]()
        if gone := [x.old.uid for x in events if isinstance(x, _Kept) and x.old]:
            # Their messages are out of date, even if nothing else is.
            outdated = rows.values(_kept_out_by).among(gone) & (rows.ints(_ticket) < offer.ticket)
            found.append(outdated.nonzero()[0])
        for profile in self._profiles.values():
            woken = self._helped(profile, events, rows)
            if woken is True or (woken is not False and woken.any()):
                unseen = rows.occupied() & (rows.ints(_ticket) < offer.ticket)
                pods = self._pods.all().only(woken & unseen)
                for plugin in profile.admitters:
                    pods = plugin.unit_hint(events, pods, self._first) if pods.size else pods
                found.append(pods.numbers)
        if not any(map(len, found)):
            return None
        return self._pods[self._first(np.concatenate(found))].uid

    def _first(self, numbers: Ints) -> int:
        """The row of the pod that would have its turn first."""
        rows = Rows(self._queued, numbers)
        for part in range(4 * (rows.size > 1)):
            if part == 2 and self._lanes.table:
                lanes = rows.values(_lane)
                there = np.bincount(lanes.codes, minlength=len(lanes.ids) + 1)[1:]
                rows = rows.only(
                    lanes.among(self._lanes.first(compress(lanes.ids, there.tolist())))
                )
            key = rows.floats(_key, part)
            rows = rows.only(key == key.min())
        return self._queued.row(min(each.pod.uid for each in rows))

    def _helped(
        self, profile: Profile, events: Sequence[ClusterEvent], rows: Rows[QueuedPod]
    ) -> Mask | bool:
        cluster, pods, event = profile.cluster, self._pods.all(), events[0]
        node_name = event.node_name
        here: Mask | bool = isinstance(event, NodeEvent) and not event.old
        anywhere: Mask | bool = False
        for plugin in profile.hinting:
            local = plugin.node_local and node_name
            if not (local or self._listening[plugin]):
                continue
            hint: Mask | bool = False
            for one in events:
                hint |= plugin.queueing_hint(one, pods)
            if local:
                # Whether or not it rejected them: it may have ruled this node out since.
                here = here | hint
            elif hint is not False:
                listeners = rows.values(_listeners)
                anywhere |= hint & listeners.among(ids for ids in listeners.ids if plugin in ids)
        if here is False or not (node := cluster.node(node_name)):
            return anywhere
        here = rows.values(_profile).among([profile]) & here
        if not here.any():
            return anywhere
        if not isinstance(event, NodeEvent):
            vetoing = here & (rows.ints(_veto_version) == cluster.nodes_added)
            if vetoing.any():
                here[vetoing] = (
                    rows.objects(_vetoed)[vetoing] >> cluster.nodes.row(node_name) & 1 == 0
                )
        for each in profile.filters:
            if (hint := each.node_hint(node, pods)) is not True and not (here := here & hint).any():
                return anywhere
        for last in profile.reservation_filters:
            if cluster.reservations:
                here = last.node_hint(node, pods, here)
        return here | anywhere
