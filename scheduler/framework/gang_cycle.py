"""One scheduling cycle for a gang: a trial in which its members are placed one after the other.

Packing is hard in general, so this is greedy, and tries a few arrangements. It is a generator that
pauses after each member, since a large gang takes longer than the service may keep others waiting.
The trial stays open meanwhile, so nothing else may touch the cluster.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.gang import Gang
from scheduler.cluster.hold import Hold
from scheduler.cluster.table import Mask
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.budgets import spend
from scheduler.framework.cycle import (
    AFTER_VICTIMS,
    CONTINUE_AFTER,
    Placement,
    Reason,
    Rejection,
    best_node,
    hold_in_the_way,
    unavailable,
)
from scheduler.framework.eviction import Eviction, trimmed
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import Plugin, UnschedulableError
from scheduler.framework.preemption import Obstacle, Search
from scheduler.framework.profile import Profile
from scheduler.framework.victims import outranked
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount

# How many domains are tried for a gang whose members must share one.
_MOST_DOMAINS = 16
# How many of the resources that it lacks are looked for, and named.
_MOST_GAPS = 8


class _Arrangement(NamedTuple):
    members: list[Pod]
    # Fill the fullest node first, whatever the profile's scores say.
    tight: bool = False
    # The nodes that the members may use.
    allowed: Mask | bool = True
    # Each member may use only the node that is held for it.
    pinned: bool = False


@dataclass
class _Trial:
    places: list[Pod] = field(default_factory=list)
    victims: list[Pod] = field(default_factory=list)
    left: list[Pod] = field(default_factory=list)
    # The latest time for which a member would have to wait, and why.
    obstacle: Obstacle | None = None
    # Why those that are left do not fit, and whether an eviction could change that.
    counts: str = ""
    reasons: str = ""
    kept_out_by: Hold | Pod | None = None
    unsupported: bool = False
    plugins: set[Plugin] = field(default_factory=set)
    heard: set[str] = field(default_factory=set)
    resolvable: bool = True
    unfinished: bool = False
    complete: bool = False

    @property
    def cost(self) -> tuple[int, int]:
        return max(pod.priority for pod in self.victims), len(self.victims)

    @property
    def nearness(self) -> tuple[bool, int, float]:
        return self.complete, len(self.places), -self.obstacle.until if self.obstacle else 0


def _shape(pod: Pod) -> object:
    # What its claims ask for is not in the pod, but those of one template ask alike.
    volumes = tuple(each.template or each for each in pod.volumes)
    claims = tuple(each.template or each for each in pod.resource_claims)
    return pod.spec, tuple(pod.requests.amounts.items()), volumes, claims


class GangCycle:
    def __init__(
        self,
        profile: Profile,
        gang: Gang,
        members: list[Pod],
        now: float,
        passed_over: Mapping[str, float],
        *,
        barred: str = "",
    ) -> None:
        self._profile, self._cluster, self._gang = profile, profile.cluster, gang
        self._now, self._passed_over = now, passed_over
        everyone = (*members, *gang.placed)
        # Why it may not preempt, if it may not.
        self._meek = barred
        if not all(pod.spec.may_preempt for pod in members):
            self._meek = messages.NEVER_PREEMPTS
        lowest = min(pod.priority for pod in everyone)
        self._members = [pod.with_priority(lowest) for pod in members]
        nominees = (self._cluster.nominees.get(pod.uid) for pod in members)
        # The filters that have something to say about a member.
        self._concerned: set[Plugin] = set()
        self._homes = {pod.uid: pod.node_name for pod in nominees if pod}
        holds = (self._cluster.holds.get(pod.uid) for pod in members)
        self._held = {hold.pod.uid: hold.pod.node_name for hold in holds if hold}
        # When the members of the trial in progress would start, as other pods' holds take it.
        self._starts_in: float = 0
        self._over_budget = False
        self._saves_room = self._cluster.saves_room(gang.group.key)

    def decide(self) -> Generator[None, None, Placement | Rejection]:
        with self._cluster.journal.trial():
            for uid in self._homes:
                self._cluster.put_nominee(uid, None)
            members = yield from self._hardest_first()
            plain = yield from self._arrange(members, evicting=False)
            if plain.complete:
                return Placement(tuple(plain.places))
            if not (self._cluster.node_count or plain.unsupported):
                return Rejection(messages.NO_NODES, shortfall=messages.NO_NODES)
            rejection = self._reject(plain, None)
            rejection = rejection.giving_back(self._profile, members, plain.heard, self._now)
            if plain.unfinished:
                return rejection._replace(retry_at=self._now + CONTINUE_AFTER)
            if rejection.returns:
                return rejection
            evicting = None
            if self._profile.preemption and not self._meek and self._anybody_lower():
                # With its victims on their way, it starts as soon as it would have.
                self._starts_in = 0 if self._homes else AFTER_VICTIMS
                evicting = yield from self._arrange(members, evicting=True)
                if evicting.complete and not evicting.victims:
                    return Placement(tuple(evicting.places))
                if evicting.complete and not evicting.obstacle:
                    evicting = yield from self._with_fewer_victims(members, evicting)
            rejection = self._reject(plain, evicting)
            if evicting and not rejection.eviction:
                rejection = yield from self._hold(members, plain, evicting, rejection)
            return rejection

    def _hold(
        self, members: list[Pod], plain: _Trial, trial: _Trial, rejection: Rejection
    ) -> Generator[None, None, Rejection]:
        if not self._profile.grants_holds:
            return rejection
        if self._profile.holds in self._concerned:
            # It may get there sooner, but is promised only room beside the earlier holders.
            self._starts_in = math.inf
            trial = yield from self._arrange(members, evicting=True)
        if not (trial.complete and trial.obstacle and trial.obstacle.passing):
            return rejection
        plan = Eviction(tuple(trial.places), tuple(trial.victims))
        holding = self._reject(plain, None).holding(trial.obstacle, plan, self._now)
        return holding._replace(
            retry_at=min(holding.retry_at, rejection.retry_at),
            also_woken_by=rejection.also_woken_by,
        )

    def _anybody_lower(self) -> bool:
        return bool(outranked(self._cluster, self._cluster.pods.all(), self._members[0]).any())

    def _with_fewer_victims(
        self, members: list[Pod], best: _Trial
    ) -> Generator[None, None, _Trial]:
        """A gang that goes whole for a later member may leave room for the earlier ones too."""
        cluster = self._cluster
        if self._profile.strict_budgets:
            return best
        for key, count in Counter(pod.group for pod in best.victims if pod.group).most_common(3):
            gang = cluster.gang(key)
            if not gang or not 1 < len(gang.placed) <= count < len(best.victims):
                continue
            with cluster.journal.trial():
                spend(cluster, gang.placed)
                for pod in gang.placed:
                    cluster.put_pod(pod.uid, None)
                other = yield from self._arrange(members, evicting=True)
            other.victims += gang.placed
            if other.complete and not other.obstacle and other.cost < best.cost:
                best = other
        return best

    def _hardest_first(self) -> Generator[None, None, list[Pod]]:
        """So that a small member does not take the only room of a large one."""
        shapes = {_shape(pod): pod for pod in self._members}
        if len(shapes) == 1:
            return sorted(self._members, key=lambda pod: pod.uid not in self._homes)
        nodes, ease = View(self._cluster), {}
        for shape, pod in shapes.items():
            yield
            try:
                choices = int(Filtering(self._profile, pod).feasible(nodes).sum())
            except UnschedulableError:
                choices = 0
            amounts = pod.requests.amounts
            size = [-amounts.get(name, 0) for name in ("cpu", "memory")]
            devices = sum(amount for name, amount in amounts.items() if "/" in name)
            ease[shape] = (choices, -devices, *size)
        return sorted(
            self._members, key=lambda pod: (pod.uid not in self._homes, ease[_shape(pod)])
        )

    def _arrangements(self, members: list[Pod], tried: list[_Trial]) -> Iterator[_Arrangement]:
        """`tried` has grown by one each time that this goes on."""
        yield _Arrangement(members)
        if not tried[0].places:
            return
        if len(set(map(_shape, members))) > 1:
            yield _Arrangement(members, tight=True)
            left = {pod.uid for pod in tried[0].left}
            yield _Arrangement(sorted(members, key=lambda pod: pod.uid not in left), tight=True)
            if len(members) > self._gang.lacking:
                yield _Arrangement(members[::-1], tight=True)
        wishes = [term for pod in members for term in pod.spec.affinity.pod_affinity.required]
        if wishes:
            # The first member picks the domain for all, and may have picked one that is too small.
            domains = self._cluster.nodes.derived(Topology, wishes[0].topology_key).domains.copy()
            allowed, latest = np.ones(len(domains), np.bool_), tried[0]
            while latest.places and len(tried) < _MOST_DOMAINS:
                allowed = allowed & (domains != domains[self._cluster.row_of(latest.places[0])])
                yield _Arrangement(members, allowed=allowed)
                latest = tried[-1]

    def _arrange(self, members: list[Pod], *, evicting: bool) -> Generator[None, None, _Trial]:
        """The first arrangement that works now, or else the one that comes nearest."""
        tried: list[_Trial] = []
        pinned: list[_Trial] = []
        if evicting and self._held:
            # Greedy choices need not come out the same again, and the promise rests on these.
            promised = [pod for pod in members if pod.uid in self._held or pod.uid in self._homes]
            with self._cluster.journal.trial():
                pinned.append((yield from self._try(_Arrangement(promised, pinned=True), True)))
            if pinned[0].complete and not pinned[0].obstacle:
                return pinned[0]
        for arrangement in self._arrangements(members, tried):
            with self._cluster.journal.trial():
                tried.append((yield from self._try(arrangement, evicting)))
            if tried[-1].complete and not tried[-1].obstacle:
                return tried[-1]
        return max([x for x in pinned if x.complete] + tried, key=lambda each: each.nearness)

    def _try(self, arrangement: _Arrangement, evicting: bool) -> Generator[None, None, _Trial]:
        trial, wanted = _Trial(left=arrangement.members), self._gang.lacking
        # A member that wants to be near another may fit once that one is placed.
        while len(trial.places) < wanted:
            waiting, trial.left, hopeless = trial.left, [], set()
            for pod in waiting:
                if len(trial.places) == wanted:
                    break
                yield
                # One vain search for victims is enough for each shape.
                if not self._place(
                    pod, arrangement, trial, evicting and _shape(pod) not in hopeless
                ):
                    hopeless.add(_shape(pod))
                    trial.left.append(pod)
            drawn = any(
                pod.spec.affinity.pod_affinity.required or pod.spec.spread for pod in trial.left
            )
            if len(trial.left) == len(waiting) or not drawn:
                break
        if len(trial.places) < wanted:
            self._diagnose(trial)
        else:
            self._check_resources(trial)
        return trial

    def _place(self, pod: Pod, arrangement: _Arrangement, trial: _Trial, evicting: bool) -> bool:
        cluster, nodes = self._cluster, View(self._cluster)
        try:
            filtering = Filtering(self._profile, pod, starts_in=self._starts_in)
        except UnschedulableError:
            return False
        self._concerned.update(filtering.checks)
        allowed = arrangement.allowed
        if arrangement.pinned:
            allowed = nodes.values(columns.name).among(
                [self._held.get(pod.uid) or self._homes[pod.uid]]
            )
        feasible = filtering.feasible(nodes) & allowed
        home = self._homes.get(pod.uid, "")
        at_home = cluster.node(home) is not None and feasible[cluster.nodes.row(home)]
        eviction = None
        if evicting and not at_home and (home or not feasible.any()):
            candidates = nodes.only(filtering.diagnose(nodes).resolvable & allowed)
            search = Search(self._profile, pod, filtering, candidates, self._now, self._passed_over)
            eviction = search.resumed(self._now, home)
            if not eviction and not feasible.any():
                eviction = self._earliest(search, trial)
                self._over_budget |= search.over_budget
        if eviction:
            node_name = eviction.node_name
            trial.victims += eviction.victims
            spend(cluster, eviction.victims)
            for victim in eviction.victims:
                cluster.put_pod(victim.uid, None)
        elif at_home:
            node_name = home
        elif not feasible.any():
            return False
        elif arrangement.tight:
            node_name = self._fullest(pod, nodes.only(feasible))
        else:
            node_name = best_node(self._profile, pod, nodes, feasible)
        trial.places.append(filtering.place(node_name))
        cluster.put_pod(pod.uid, trial.places[-1])
        return True

    def _earliest(self, search: Search, trial: _Trial) -> Eviction | None:
        """Going on as if it were later finds the time at which the whole gang can start."""
        at = trial.obstacle.until if trial.obstacle else self._now
        if eviction := search.eviction(at):
            return eviction
        if (obstacle := search.obstacle(at)) is None:
            return None
        trial.obstacle = obstacle
        return obstacle.eviction

    def _fullest(self, pod: Pod, nodes: View) -> str:
        fits = [nodes.free(name) / amount for name, amount in pod.requests.amounts.items()]
        return nodes.table[nodes.numbers[np.min(fits, axis=0).argmin()]].name

    def _diagnose(self, trial: _Trial) -> None:
        unsupported: dict[object, str] = {}
        for pod in {_shape(pod): pod for pod in reversed(trial.left)}.values():
            try:
                filtering = Filtering(self._profile, pod, starts_in=self._starts_in)
            except UnschedulableError as error:
                trial.counts = trial.reasons = str(error)
                trial.plugins.add(error.plugin)
                trial.resolvable = False
                if error.unsupported:
                    unsupported[_shape(pod)] = str(error)
                continue
            nodes = View(self._cluster)
            diagnosis = filtering.diagnose(nodes)
            if (reached := diagnosis.reached.get(self._profile.holds)) is not None:
                trial.kept_out_by = hold_in_the_way(self._profile, filtering, nodes.only(reached))
            trial.kept_out_by = trial.kept_out_by or filtering.nominee_in_the_way()
            trial.plugins.update(diagnosis.reached)
            trial.heard.update(diagnosis.reasons)
            trial.unfinished |= diagnosis.unfinished
            trial.resolvable &= self._could_ever_fit(pod, trial, diagnosis.resolvable)
            found = diagnosis.reasons
            near = [
                reason for reason, nodes in found.items() if (nodes & diagnosis.resolvable).any()
            ]
            trial.counts, trial.reasons = diagnosis.summary(), ", ".join(sorted(near or found))
        if unsupported and (
            sum(_shape(pod) not in unsupported for pod in self._members) < self._gang.lacking
        ):
            trial.counts = trial.reasons = min(unsupported.values())
            trial.unsupported = True

    def _could_ever_fit(self, pod: Pod, trial: _Trial, usable: Mask) -> bool:
        """Whether these nodes, were they empty, could hold the members that are like this one."""
        nodes = View(self._cluster).only(usable)
        each = [nodes.allocatable(name) // amount for name, amount in pod.requests.amounts.items()]
        alike = [
            other for other in (*self._gang.placed, *trial.places) if _shape(other) == _shape(pod)
        ]
        there = sum(usable[self._cluster.row_of(other)] for other in alike)
        lacking = min(
            self._gang.lacking - len(trial.places),
            sum(_shape(x) == _shape(pod) for x in trial.left),
        )
        return bool(np.min(each, axis=0).sum() >= there + lacking)

    def _check_resources(self, trial: _Trial) -> None:
        """`minResources` must be free across the cluster, were the gang's own pods not there."""
        nodes, own = View(self._cluster), Counter[str]()
        for pod in (*trial.places, *self._gang.placed):
            own.update(pod.requests.amounts)
        gaps: list[str] = []
        for name, wanted in self._gang.group.min_resources.items():
            if len(gaps) == _MOST_GAPS:
                break
            free = nodes.free(name).clip(0).sum(dtype=np.float64) if wanted > 0 else 0
            if (gap := wanted - own[name] - int(free)) > 0:
                gaps.append(f"{format_amount(name, gap)} {name}")
        trial.complete = not gaps
        if gaps:
            trial.counts = trial.reasons = f"minResources lacks {' and '.join(gaps)}"
            trial.plugins.update(filter(None, [self._profile.coscheduling]))

    def _reject(self, plain: _Trial, evicting: _Trial | None) -> Rejection:
        profile, group = self._profile, self._gang.group
        shortfall = (
            f"PodGroup {group.key}: "
            f"{self._gang.standing + len(plain.places)} of {group.min_member} fit: {plain.reasons}."
        )
        others = [
            *self._concerned,
            *profile.victim_rules,
            *(evicting.plugins if evicting else ()),
        ]
        rejection = Rejection(
            unavailable(profile, plain.counts, shortfall),
            frozenset(plain.plugins),
            frozenset(others),
            tried_preemption=profile.preemption is not None,
            nominees=tuple(plain.places) if self._saves_room and plain.resolvable else (),
            shortfall=shortfall,
            reason=Reason.UNSUPPORTED if plain.unsupported else Reason.UNSCHEDULABLE,
        )
        if not (evicting and evicting.complete and not evicting.obstacle):
            others_room = plain.kept_out_by or (evicting.kept_out_by if evicting else None)
            rejection = rejection.kept_out(self._members[0], others_room)
        if evicting is None:
            return rejection.saying(self._meek) if self._meek and profile.preemption else rejection
        if not evicting.complete:
            # Greedy choices may do better once other pods are evictable.
            until = evicting.obstacle.until if evicting.obstacle else math.inf
            words = messages.OVER_BUDGET if self._over_budget else messages.NO_VICTIMS
            return rejection.saying(words)._replace(retry_at=until)
        if evicting.obstacle:
            return rejection.held_up(evicting.obstacle, self._now)
        eviction = Eviction(tuple(evicting.places), tuple(evicting.victims))
        return rejection.evicting(trimmed(profile, eviction), self._now)
