"""Keeps out of the way of other schedulers' pods, for as long as their scheduler is moving."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Contention, GaveWay
from scheduler.framework.contention import Rival, Rivals
from scheduler.framework.cycle import Placement, Rejection
from scheduler.framework.eviction import makes_room
from scheduler.framework.plugin import Check, Misfit
from scheduler.framework.profile import Profile
from scheduler.framework.victims import overdue_at
from scheduler.objects.pod import Pod, PodClaim

_Planning = Generator[None, None, Placement | Rejection]

# However busy the others are, a pod waits for no more than so many times the patience.
_AT_MOST = 8
# Waiting pods look again together, so that they keep their order, and the less often the more.
_TICK = 0.05
_PER_TICK = 20
# In a burst, more pods come and are placed before a Binding of ours lands. Those that have just
# been bound stand in for them.
_BURST_PODS, _BURST_SECONDS = 8, 0.25
# Another scheduler's nomination counts this long, and then while it has victims to wait for.
_NOMINATION = 60.0


@dataclass(slots=True)
class _Wait:
    """For one scheduler's pods up to a serial number."""

    serial: int
    patience: float
    deadline: float
    last_asked: float
    moved: bool = False


class GivingWay:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.rivals = Rivals(ledger.cluster)
        ledger.listeners.append(self.rivals.changed)
        self._serials = count()
        self._waits: dict[str, _Wait] = {}
        # By UID: since when each of our pods has waited, and those that go whatever may come.
        self._since: dict[str, float] = {}
        self._resolute: set[str] = set()
        self._next_tick = -math.inf
        self._arrivals = deque([-math.inf] * _BURST_PODS, _BURST_PODS)
        # Until when each stands in, and under which UID.
        self._stand_ins: deque[tuple[float, str]] = deque()
        # Who has stood in the way of the pods that are being judged.
        self._threats: list[Rival] = []

    def observe(self, uid: str, pod: Pod | None) -> None:
        """A pending pod of another scheduler."""
        old = self.rivals.table.get(uid)
        if old and pod and old.pod.scheduled_condition != pod.scheduled_condition:
            self._moved(old)
        self._follow_nomination(old.pod if old else None, pod)
        if pod and not old:
            self._arrivals.append(self._ledger.clock.now)
        if old and pod and _asked(old.pod) == _asked(pod):
            self.rivals.table.put(uid, old._replace(pod=pod))
        else:
            self.rivals.table.put(uid, Rival(pod, next(self._serials)) if pod else None)
            self._ledger.version += pod is not None

    def _follow_nomination(self, old: Pod | None, new: Pod | None) -> None:
        ledger = self._ledger
        if new and new.nominated_node_name != (old.nominated_node_name if old else ""):
            ledger.nominate(new, new.nominated_node_name)
            ledger.clock.at(ledger.clock.now + _NOMINATION, self._review_nomination, new.uid)
        elif old and old.uid in ledger.cluster.nominees:
            ledger.nominate(new or old, new.nominated_node_name if new else "")

    def _review_nomination(self, uid: str) -> None:
        ledger = self._ledger
        if uid in self.rivals.table and (nominee := ledger.cluster.nominees.get(uid)):
            victims = (x for x in ledger.cluster.pods_on(nominee.node_name) if x.terminating)
            if (end := max(map(overdue_at, victims), default=0)) > ledger.clock.now:
                ledger.clock.at(end, self._review_nomination, uid)
            else:
                ledger.nominate(nominee, "")

    def bound(self, uid: str) -> None:
        if rival := self.rivals.table.get(uid):
            self._moved(rival)
            self._dismiss_stand_ins()
            if (now := self._ledger.clock.now) < self._arrivals[0] + _BURST_SECONDS:
                pod = _next_of_its_kind(rival.pod)
                self.rivals.table.put(pod.uid, rival._replace(pod=pod))
                self._stand_ins.append((now + _BURST_SECONDS, pod.uid))

    def _dismiss_stand_ins(self) -> None:
        while self._stand_ins and self._stand_ins[0][0] <= self._ledger.clock.now:
            self.rivals.table.put(self._stand_ins.popleft()[1], None)

    def _moved(self, rival: Rival) -> None:
        name = rival.scheduler
        self.rivals.stalled -= {name}
        if wait := self._waits.get(name):
            wait.moved = True
            # Later pods do not count, or a busy scheduler could keep us waiting for a stuck one.
            if rival.serial < wait.serial:
                wait.deadline = self._ledger.clock.now + wait.patience

    def forget(self, uid: str) -> None:
        """Its wait is over. The next one starts from nothing."""
        self._since.pop(uid, None)
        self._resolute.discard(uid)

    @contextmanager
    def _cautious(self, profile: Profile) -> Iterator[None]:
        """Meanwhile contended nodes pass no pod."""
        profile.caution, self._threats = partial(self._caution, profile), []
        try:
            yield
        finally:
            profile.caution = None

    def _caution(self, profile: Profile, pod: Pod) -> Check:
        threats = list(self.rivals.threats(profile, pod))

        def check(nodes: View) -> Iterator[Misfit]:
            contended = np.zeros(nodes.size, np.bool_)
            for alike, where in threats:
                contended |= where[nodes.index]
                self._threats += alike if nodes.size == 1 and where[nodes.index][0] else ()
            yield Misfit("node(s) were contended", contended, unresolvable=True)

        return check

    def clear(self, profile: Profile, places: Sequence[Pod]) -> bool:
        """Whether no other scheduler's pod may be on its way to the same room."""
        self._dismiss_stand_ins()
        if not (self.rivals.table and profile.courtesy) or places[0].uid in self._resolute:
            return True
        assumed = [pod for pod in places if pod.uid in self._ledger.cluster.pods]
        if not self.rivals.awake().size or (
            len(places) == 1 and self.rivals.harmless(places[0], assumed=bool(assumed))
        ):
            return True
        with self._cautious(profile):
            # That they no longer fit at all is not this check's business.
            return makes_room(profile, places, assumed, 0) or not self._threats

    def amend(
        self, entries: list[Entry], plan: Placement, replan: Callable[[], _Planning]
    ) -> Generator[None, None, Placement | float]:
        """The same plan, one with other nodes, or when to look again. `replan` evicts nobody."""
        ledger, profile, first = self._ledger, entries[0].profile, entries[0].pod
        cluster, now, uids = ledger.cluster, ledger.clock.now, [x.pod.uid for x in entries]
        self._resolute.difference_update(uids)
        if not (self.rivals.table or self._since) or profile.courtesy is None:
            return plan
        since = min(self._since.get(uid, now) for uid in uids)
        result = Contention.WAITED if since < now else None
        homes = (cluster.nominees.get(x.uid) or cluster.holders.get(x.uid) for x in plan.places)
        if any(
            home and home.node_name == x.node_name
            for home, x in zip(homes, plan.places, strict=True)
        ):
            # It has made that room, or been promised it.
            self._resolute.update(uids)
        elif now >= since + _AT_MOST * profile.courtesy.patience:
            self._resolute.update(uids)
            result = Contention.TIMED_OUT
        while not self.clear(profile, plan.places):
            threats = self._threats
            with self._cautious(profile):
                other = yield from replan()
            if isinstance(other, Placement):
                # The nodes are the same if the rivals, once judged, turned out to fit nowhere.
                if _nodes(other) != _nodes(plan):
                    result = result or Contention.WENT_ELSEWHERE
                plan = other
                break
            if self._worth_waiting(profile, threats):
                self._since |= dict.fromkeys(uids, since)
                return self._tick(profile.courtesy.patience)
            result = Contention.TIMED_OUT
        for uid in uids:
            self._since.pop(uid, None)
        if result:
            ledger.reports.append(GaveWay(first, result))
        return plan

    def _worth_waiting(self, profile: Profile, threats: list[Rival]) -> bool:
        """If not, some of them are no longer reckoned with."""
        assert profile.courtesy is not None
        now, worth = self._ledger.clock.now, True
        for name in dict.fromkeys(each.scheduler for each in threats):
            wait = self._waits.get(name)
            if wait is None or now > wait.last_asked + wait.patience:
                # Of two that wait for each other, the one with the earlier name goes first.
                patience = profile.courtesy.patience / (2 if profile.name < name else 1)
                wait = self._waits[name] = _Wait(next(self._serials), patience, now + patience, now)
            wait.last_asked = now
            if now < wait.deadline:
                continue
            worth = False
            del self._waits[name]
            # Pods that came later have not had their time, and get a wait of their own.
            overdue = [x for x in threats if x.scheduler == name and x.serial < wait.serial]
            if wait.moved:
                for each in overdue:
                    self.rivals.table.put(each.pod.uid, each._replace(written_off=True))
            elif overdue:
                self.rivals.stalled |= {name}
        return worth

    def _tick(self, patience: float) -> float:
        now = self._ledger.clock.now
        if self._next_tick <= now:
            self._next_tick = now + min(_TICK * (1 + len(self._since) / _PER_TICK), patience / 4)
        return self._next_tick


def _next_of_its_kind(pod: Pod) -> Pod:
    """It will have claims of its own, which have not been made yet."""
    return replace(
        pod,
        uid=f"after {pod.uid}",
        volumes=tuple(each for each in pod.volumes if not each.template),
        resource_claims=tuple(PodClaim("") for _ in pod.resource_claims),
        scheduled_condition=None,
    )


def _nodes(plan: Placement) -> list[str]:
    return [pod.node_name for pod in plan.places]


def _asked(pod: Pod) -> object:
    return pod.spec, pod.requests, pod.labels, pod.resource_claims
