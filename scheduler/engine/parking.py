"""The rejected pods, and which of them a change should wake.

Room for one pod must not cost a cycle for each of the thousands that wait for such room. So a
change wakes only the first pod that it may help, and is offered again when that pod has had its
turn. By then the room is usually taken, and the plugins let the rest sleep.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cluster.table import Mask, Rows, Table
from scheduler.engine.entry import Entry
from scheduler.framework.cycle import Veto
from scheduler.framework.plugin import HOLDS, NOMINATIONS, Change, Plugin
from scheduler.framework.profile import Profile
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod


class Offer(NamedTuple):
    change: Change
    # Only pods with an earlier ticket have not seen the change.
    ticket: int


class _Spot(NamedTuple):
    entry: Entry
    listeners: frozenset[Plugin]
    veto: Veto
    kept_out_by: str


def _ticket(spot: _Spot) -> int:
    return spot.entry.ticket


def _listeners(spot: _Spot) -> frozenset[Plugin]:
    return spot.listeners


def _profile(spot: _Spot) -> Profile:
    return spot.entry.profile


def _vetoed(spot: _Spot) -> int:
    return spot.veto.rows


def _veto_version(spot: _Spot) -> int:
    return spot.veto.nodes_added


def _kept_out_by(spot: _Spot) -> str:
    return spot.kept_out_by


def _rank(spot: _Spot, part: int) -> float:
    return spot.entry.rank[part]  # type: ignore[return-value]


class Parking:
    def __init__(self, profiles: Iterable[Profile]) -> None:
        self._profiles = list(profiles)
        # Two tables with the same rows: plugins see the pods, and nothing of the queue.
        self._pods: Table[Pod] = Table()
        self._spots: Table[_Spot] = Table()
        self._listening: Counter[Plugin] = Counter()

    def __len__(self) -> int:
        return len(self._spots)

    def put(self, uid: str, entry: Entry | None) -> None:
        old, new = self._spots.get(uid), None
        if entry and entry.rejection:
            listeners = entry.rejection.listeners
            new = _Spot(entry, listeners, entry.rejection.veto, entry.rejection.kept_out_by)
            self._listening.update(listeners)
        if old:
            self._listening.subtract(old.listeners)
        self._spots.put(uid, new)
        self._pods.put(uid, new.entry.pod if new else None)

    def parked_before(self, ticket: int) -> str | None:
        """The pod that has been parked longest, if that was before this ticket."""
        uid = next(iter(self._spots.keys()), None)
        return uid if uid and _ticket(self._spots[self._spots.row(uid)]) < ticket else None

    def first_helped(self, offer: Offer) -> str | None:
        spots = self._spots.all()
        helped: Mask | bool = False
        kind, old, _ = offer.change
        if old and kind in (HOLDS, NOMINATIONS):
            # Their messages are out of date, even if nothing else is.
            helped = spots.values(_kept_out_by).among([old.uid])
        for profile in self._profiles:
            helped = helped | self._helped(profile, offer.change, spots)
        if helped is False:
            return None
        spots = spots.only(helped & spots.occupied() & (spots.ints(_ticket) < offer.ticket))
        if not spots.size:
            return None
        for part in range(4):
            rank = spots.floats(_rank, part)
            spots = spots.only(rank == rank.min())
        return min(spot.entry.pod.uid for spot in spots)

    def _helped(self, profile: Profile, change: Change, spots: Rows[_Spot]) -> Mask | bool:
        pods, node_name = self._pods.all(), change.node_name
        here: Mask | bool = change.kind is NODES and not change.old
        anywhere: Mask | bool = False
        for plugin in profile.plugins.values():
            if plugin.node_local and node_name:
                # Whether or not it rejected them: it may have ruled this node out since.
                here = here | plugin.wakes(change, pods)
            elif self._listening[plugin] and (woken := plugin.wakes(change, pods)) is not False:
                listeners = spots.values(_listeners)
                anywhere |= woken & listeners.among(ids for ids in listeners.ids if plugin in ids)
        if here is False or not (node := profile.cluster.node(node_name)):
            return anywhere
        here = here & spots.values(_profile).among([profile])
        if change.kind is not NODES:
            vetoing = here & (spots.ints(_veto_version) == profile.cluster.nodes_added)
            row = profile.cluster.nodes.row(node_name)
            here[vetoing] = (spots.objects(_vetoed)[vetoing] >> row) & 1 == 0
        for each in profile.filters:
            if np.any(here):
                here = here & each.could_use(node, pods)
        if profile.cluster.holds and np.any(here):
            here = profile.holds.hopeful(profile, node, pods, np.asarray(here))
        return here | anywhere
