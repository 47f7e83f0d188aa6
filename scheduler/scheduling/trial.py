"""Builds one plan: places a unit's pods one after the other, each seeing those before it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Mask
from scheduler.cluster.view import View
from scheduler.framework.decision import Blocker, Diagnosis, Steps
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.points import NodeSet, Plugin, Starts, UnschedulableError
from scheduler.framework.scoring import best_node
from scheduler.framework.unit import Unit, shape
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.preemption.budgets import spend
from scheduler.preemption.cost import cost_of
from scheduler.preemption.search import VictimSearch
from scheduler.scheduling.diagnosis import Leftover, diagnose, giving_back

# How many of the resources that a unit lacks are looked for, and named.
_MOST_GAPS = 8


class Arrangement(NamedTuple):
    """One way of going about it."""

    pods: Sequence[Pod]
    # The nodes that some of them must keep to.
    within: NodeSet | None = None
    # Whatever the profile's scores say, fill the fullest node first, or the roomiest.
    tight: bool = False
    roomy: bool = False
    # Each may use only the node that is reserved for it, or to which it is nominated.
    pinned: bool = False


class Terms(NamedTuple):
    """When the unit would start, and whether it may evict for that."""

    starts: Starts = Starts.NOW
    evicts: bool = False
    # Victims that may be evicted by then count as evictable.
    at: float = -math.inf
    # Victims count as cheaper if they make room for later members too.
    shared: bool = False


class Trial:
    """It changes the cluster as it goes, and undoes that at the end of `run`."""

    def __init__(self, unit: Unit, terms: Terms) -> None:
        self._unit, self._terms, self._starts = unit, terms, terms.starts
        self._cluster = unit.profile.cluster
        self.assignments: list[Pod] = []
        self.victims: list[Pod] = []
        self.left: list[Pod] = []
        self.complete = False
        # Why it is not complete, if `run` was asked to say.
        self.diagnosis: Diagnosis | None = None
        # The latest time for which a member would have to wait, and why.
        self.blocker: Blocker | None = None
        self.over_budget = False
        # The filters that have had something to say about a member.
        self.consulted: set[Plugin] = set()
        self._nominated: dict[str, str] = {}
        # Of the pods that have failed since the last assignment, by UID.
        self._filterings: dict[str, Filtering] = {}

    @property
    def plan(self) -> Plan:
        return Plan(tuple(self.assignments), tuple(self.victims))

    @property
    def free(self) -> bool:
        """Whether it works at once, and evicts nobody who is not going anyway."""
        chosen = self._cluster.chosen
        going = all(pod.terminating or pod.uid in chosen for pod in self.victims)
        return self.complete and going and not self.blocker

    @property
    def start(self) -> float:
        later = self.blocker.until if self.blocker else -math.inf
        return max(later, self._terms.at, self._cluster.now())

    def rank(self) -> tuple[object, ...]:
        """The least is the best: it is complete or nearest to that, then soonest, then cheapest."""
        priced = self.complete and self.victims
        cost = cost_of(self._unit.profile, self.plan, self.start) if priced else ()
        return not self.complete, -len(self.assignments), self.start, cost

    def run(self, arrangement: Arrangement, *, explaining: bool = False) -> Steps["Trial"]:
        unit, cluster = self._unit, self._cluster
        with cluster.journal.trial():
            for nominee in filter(None, (cluster.nominees.get(pod.uid) for pod in unit.pods)):
                self._nominated[nominee.uid] = nominee.node_name
                # A pod is never in its own way, but would be in its siblings'.
                if len(unit.pods) > 1:
                    cluster.put_nominee(nominee.uid, None)
            yield from self._place_all(arrangement)
            enough = len(self.assignments) == unit.minimum
            gaps = self._resource_gaps() if enough and unit.min_resources else []
            self.complete = enough and not gaps
            if self.complete or not explaining:
                return self
            leftover = Leftover(self.assignments, self.left, self._filterings, gaps)
            diagnosis, reasons = diagnose(unit, leftover, self.consulted)
        # Out here, where the claims are as the server has them.
        self.diagnosis = giving_back(unit, diagnosis, reasons)
        return self

    def _place_all(self, arrangement: Arrangement) -> Steps[None]:
        unit, self.left = self._unit, list(arrangement.pods)
        while True:
            waiting, self.left, hopeless = self.left, [], set()
            for pod in waiting:
                if len(self.assignments) == unit.minimum:
                    return
                if unit.role_minimums and self._crowds_out_a_role(pod):
                    continue
                # One failure speaks for all that are like it.
                like = (
                    self._likeness(pod) if len(waiting) > 1 and not arrangement.pinned else pod.uid
                )
                if like in hopeless or not self._place(pod, arrangement):
                    hopeless.add(like)
                    self.left.append(pod)
                if len(unit.pods) > 1:
                    yield
            # A member that wants to be near another may fit once that one is placed.
            drawn = any(x.spec.affinity.pod_affinity.required or x.spec.spread for x in self.left)
            if len(self.left) == len(waiting) or not drawn:
                return

    def _crowds_out_a_role(self, pod: Pod) -> bool:
        roles = Counter(each.role for each in (*self.assignments, pod))
        lacking = Counter(self._unit.role_minimums) - roles
        return roles.total() + lacking.total() > self._unit.minimum

    def _likeness(self, pod: Pod) -> object:
        keys: Iterable[str] = pod.labels
        if len(self._unit.pods) == self._unit.minimum:
            # All must fit, so only the labels matter by which it may be the first of its kind.
            selectors = (term.label_selector for term in pod.spec.affinity.pod_affinity.required)
            keys = [x.key for each in selectors if each for x in each.requirements]
        labels = tuple((key, pod.labels.get(key)) for key in keys)
        return shape(pod), self._nominated.get(pod.uid), labels

    def _filtering(self, pod: Pod, starts: Starts) -> Filtering:
        filtering = Filtering(self._unit.profile, pod, starts, extra=self._unit.extra_filter)
        self.consulted.update(filtering.checks)
        return filtering

    def _place(self, pod: Pod, arrangement: Arrangement) -> bool:
        cluster, nodes, within = self._cluster, View(self._cluster), arrangement.within
        allowed = within.nodes if within and pod.uid in within.members else None
        nominated, reservation = self._nominated.get(pod.uid, ""), cluster.reservations.get(pod.uid)
        reserved = reservation.pod.node_name if reservation else ""
        if arrangement.pinned:
            allowed = nodes.values(columns.name).among([reserved or nominated])
        # With its victims on their way, it starts as soon as it would have.
        resuming = nominated and self._starts is Starts.AFTER_VICTIMS
        try:
            filtering = self._filtering(pod, Starts.NOW if resuming else self._starts)
        except UnschedulableError:
            return False
        chosen = within.chosen.get(pod.uid) if within else None
        if chosen and filtering.feasible(View.of(cluster, chosen))[0]:
            return self._assign(filtering.place(chosen))
        if cluster.node(nominated) and (allowed is None or allowed[cluster.nodes.row(nominated)]):
            if filtering.feasible(View.of(cluster, nominated))[0]:
                return self._assign(filtering.place(nominated))
            search = self._search(pod, filtering, allowed)
            if plan := search and search.resumed(cluster.now(), nominated):
                return self._assign(
                    filtering.place(plan.nodes[pod.uid], plan.victims), plan.victims
                )
        if resuming and cluster.reservations:
            filtering = self._filtering(pod, self._starts)
        feasible = filtering.feasible(nodes)
        feasible = feasible if allowed is None else feasible & allowed
        if np.count_nonzero(feasible):
            if arrangement.tight or arrangement.roomy:
                copies = np.where(feasible, _copies(pod, nodes), np.nan)
                row = np.nanargmax(copies) if arrangement.roomy else np.nanargmin(copies)
                return self._assign(filtering.place(cluster.nodes[row].name))
            node_name = best_node(self._unit.profile, pod, nodes, feasible)
            return self._assign(filtering.place(node_name))
        search = self._search(pod, filtering, allowed)
        if plan := search and self._earliest(search, reserved):
            return self._assign(filtering.place(plan.nodes[pod.uid], plan.victims), plan.victims)
        self._filterings[pod.uid] = filtering
        return False

    def _search(self, pod: Pod, filtering: Filtering, allowed: Mask | None) -> VictimSearch | None:
        if not self._terms.evicts:
            return None
        nodes = View(self._cluster)
        resolvable = filtering.diagnose(nodes).resolvable
        nodes = nodes.only(resolvable if allowed is None else resolvable & allowed)
        copies = self._unit.minimum - len(self.assignments) if self._terms.shared else 1
        return VictimSearch(self._unit.profile, pod, filtering, nodes, copies)

    def _earliest(self, search: VictimSearch, reserved: str) -> Plan | None:
        """Going on as if it were later finds the time at which the whole unit can start."""
        at = self.start
        plan = search.plan(at, reserved)
        if plan is None and (blocker := search.blocker(at, reserved)):
            self.blocker, plan = blocker, blocker.plan
        self.over_budget |= search.over_budget
        return plan

    def _assign(self, pod: Pod, victims: tuple[Pod, ...] = ()) -> bool:
        self.assignments.append(pod)
        self.victims += victims
        self._filterings.clear()
        # Nobody looks at the cluster after the last pod, which is every lone pod.
        if len(self.assignments) < self._unit.minimum or self._unit.min_resources:
            evict(self._unit, victims)
            self._cluster.put_pod(pod.uid, pod)
        return True

    def _resource_gaps(self) -> list[str]:
        nodes, own = View(self._cluster), Counter[str]()
        for pod in (*self.assignments, *self._unit.placed):
            own.update(pod.requests.amounts)
        gaps: list[str] = []
        for name, wanted in self._unit.min_resources.items():
            if len(gaps) == _MOST_GAPS:
                break
            free = nodes.free(name).clip(0).sum(dtype=np.float64) if wanted > 0 else 0
            if (gap := wanted - own[name] - int(free)) > 0:
                gaps.append(f"{format_amount(name, gap)} {name}")
        return gaps


def evict(unit: Unit, victims: tuple[Pod, ...]) -> None:
    """Inside a trial."""
    cluster = unit.profile.cluster
    if victims:
        spend(cluster, victims)
    for victim in victims:
        cluster.put_pod(victim.uid, None)


def _copies(pod: Pod, nodes: View) -> Floats:
    """How many like it each node has room for."""
    each = [nodes.free(name) / amount for name, amount in pod.requests.amounts.items()]
    least: Floats = np.min(each, axis=0)
    return least
