"""Says why a unit does not fit. It looks at the cluster as the failed trial has left it."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.table import Mask
from scheduler.cluster.view import View
from scheduler.framework.decision import Diagnosis, Reason, Veto
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import Filter, Plugin, UnschedulableError, UnsupportedError
from scheduler.framework.profile import Profile
from scheduler.framework.unit import Unit, shape
from scheduler.objects.pod import Pod

# In seconds. A pod this new is not told of what its controllers are about to mend.
_NEW_FOR = 5
_GIVE_BACK_AGAIN = 10
_CONTINUE_AFTER = 1


class Leftover(NamedTuple):
    """How far a trial got."""

    assignments: Sequence[Pod]
    left: Sequence[Pod]
    # Those that are still valid, by UID.
    filterings: Mapping[str, Filtering]
    # What `min_resources` lacks, if all pods fit.
    gaps: Sequence[str]


class _PodDiagnosis(NamedTuple):
    pod: Pod
    diagnosis: Diagnosis
    # All that nodes gave, and those that come nearest to passing.
    reasons: Collection[str]
    nearest: str
    # The failing nodes on which an eviction might help.
    resolvable: Mask | None = None


def diagnose(
    unit: Unit, leftover: Leftover, consulted: Collection[Plugin]
) -> tuple[Diagnosis, set[str]]:
    """With all the reasons that nodes gave."""
    profile, fitting = unit.profile, unit.standing + len(leftover.assignments)
    if leftover.gaps:
        nearest = f"minResources lacks {' and '.join(leftover.gaps)}"
        found, diagnosis = (
            [],
            Diagnosis(
                nearest, profile.cluster.node_count, rejected_by=frozenset(profile.admitters)
            ),
        )
    else:
        firsts = {shape(pod): pod for pod in reversed(leftover.left)}.values()
        found = [_of_pod(profile, pod, leftover.filterings.get(pod.uid)) for pod in firsts]
        diagnosis, nearest = _combined(unit, found[::-1])
    if unit.group:
        listeners = diagnosis.also_woken_by.union(
            consulted, profile.victim_rules, profile.admitters
        )
        several = unit.standing + unit.minimum > 1 and diagnosis.summary is not None
        shortfall = (fitting, nearest) if several else None
        diagnosis = replace(
            diagnosis,
            also_woken_by=listeners,
            shortfall=shortfall,
            notes=diagnosis.notes + unit.notes,
        )
    hopes = (unit.awaits_nodes or _could_ever_fit(unit, leftover, each) for each in found)
    if unit.keeps_room and all(hopes) and all(each.resolvable is not None for each in found):
        saving_up = islice(
            _nearest_room(unit, leftover, found), unit.minimum - len(leftover.assignments)
        )
        diagnosis = replace(
            diagnosis, nominees=tuple(leftover.assignments), saving_up=tuple(saving_up)
        )
    return diagnosis, {reason for each in found for reason in each.reasons}


def _of_pod(profile: Profile, pod: Pod, filtering: Filtering | None) -> _PodDiagnosis:
    cluster, nodes = profile.cluster, View(profile.cluster)
    try:
        filtering = filtering or Filtering(profile, pod)
    except UnschedulableError as error:
        return _PodDiagnosis(pod, _of_error(profile, pod, error), (), str(error))
    if not cluster.node_count:
        return _PodDiagnosis(pod, Diagnosis(), (), "")
    result = filtering.diagnose(nodes)
    reached = {plugin: nodes.only(mask) for plugin, mask in result.reached.items()}
    notes = (
        each.explain(pod, there) for each, there in reached.items() if isinstance(each, Filter)
    )
    reserving = [each for each in profile.reservation_filters if each in reached]
    reservations = (filtering.reservation_in_the_way(each, reached[each]) for each in reserving)
    diagnosis = Diagnosis(
        result.summary(),
        cluster.node_count,
        Reason.ERROR if result.fatal else Reason.UNSCHEDULABLE,
        tuple(filter(None, notes)),
        rejected_by=frozenset(reached),
        retry_at=cluster.now() + _CONTINUE_AFTER if result.unfinished else math.inf,
        kept_out_by=next(reservations, None) or filtering.nominee_in_the_way(),
        resolvable=bool(reserving or result.resolvable.any())
        and not (result.fatal or result.unfinished),
    )
    if claiming := frozenset(each for each in profile.claim_plugins if each in filtering.checks):
        veto = Veto(filtering.lacking_claims(), cluster.nodes_added)
        diagnosis = replace(diagnosis, also_woken_by=claiming, veto=veto)
    near = [reason for reason, mask in result.reasons.items() if (mask & result.resolvable).any()]
    nearest = ", ".join(sorted(near or result.reasons))
    return _PodDiagnosis(pod, diagnosis, result.reasons, nearest, result.resolvable)


def _of_error(profile: Profile, pod: Pod, error: UnschedulableError) -> Diagnosis:
    now, told_at = profile.cluster.now(), pod.created_at + _NEW_FOR
    diagnosis = Diagnosis(
        str(error),
        profile.cluster.node_count,
        Reason.UNSUPPORTED if isinstance(error, UnsupportedError) else Reason.UNSCHEDULABLE,
        rejected_by=frozenset([error.plugin]),
        veto=Veto(-1, profile.cluster.nodes_added),
    )
    if error.transient and now < told_at <= now + 2 * _NEW_FOR:
        return replace(diagnosis, reason=None, retry_at=told_at)
    return diagnosis


def _combined(unit: Unit, found: list[_PodDiagnosis]) -> tuple[Diagnosis, str]:
    """The first pod speaks for all, unless the unit cannot do without some that no room helps."""
    if len(unit.pods) == 1:
        return found[0].diagnosis, found[0].nearest
    counts, every = Counter(map(shape, unit.pods)), [each.diagnosis for each in found]
    odd = [each for each in found if each.diagnosis.reason is not Reason.UNSCHEDULABLE]
    left = len(unit.pods) - sum(counts[shape(each.pod)] for each in odd)
    needed = bool(odd) and left < unit.minimum
    usual = (each for each in found if each.diagnosis.reason is Reason.UNSCHEDULABLE)
    lead = odd[0] if needed else next(usual, found[0])
    diagnosis = replace(
        lead.diagnosis,
        rejected_by=frozenset().union(*(each.rejected_by for each in every)),
        also_woken_by=frozenset().union(*(each.also_woken_by for each in every)),
        veto=Veto(),
        retry_at=min(each.retry_at for each in every),
        kept_out_by=next(filter(None, (each.kept_out_by for each in every)), None),
        resolvable=not needed and any(each.resolvable for each in every),
    )
    return diagnosis, lead.nearest


def _could_ever_fit(unit: Unit, leftover: Leftover, found: _PodDiagnosis) -> bool:
    """Whether the nodes that it may use, were they empty, could hold the members of its shape."""
    cluster, pod, usable = unit.profile.cluster, found.pod, found.resolvable
    if usable is None:
        return False
    nodes, own = View(cluster).only(usable), shape(pod)
    copies = [nodes.allocatable(name) // amount for name, amount in pod.requests.amounts.items()]
    alike = (each for each in (*unit.placed, *leftover.assignments) if shape(each) == own)
    there = sum(usable[cluster.row_of(each)] for each in alike)
    lacking = unit.minimum - len(leftover.assignments)
    lacking = min(lacking, sum(shape(each) == own for each in leftover.left))
    return bool(np.min(copies, axis=0).sum() >= there + lacking)


def _nearest_room(unit: Unit, leftover: Leftover, found: list[_PodDiagnosis]) -> Iterator[Pod]:
    """Each member that is left over, on a node that is nearest to having room for it."""
    cluster, pods = unit.profile.cluster, unit.profile.cluster.pods.all()
    others = pods.only(pods.occupied() & ~pods.values(columns.group).among([unit.group]))
    unused = ~cluster.loads.all().flags(columns.reserved)
    for each in found:
        assert each.resolvable is not None
        nodes = View(cluster).only(unused & each.resolvable)
        nodes = nodes.only(Filtering(unit.profile, each.pod).feasible(nodes.without(others)))
        shares = [nodes.free(name) / amount for name, amount in each.pod.requests.amounts.items()]
        alike = (pod for pod in leftover.left if shape(pod) == shape(each.pod))
        for pod, node in zip(
            alike, nodes.only(np.argsort(-np.min(shares, axis=0), kind="stable")), strict=False
        ):
            unused[cluster.nodes.row(node.name)] = False
            yield pod.assumed_on(node.name)


def giving_back(unit: Unit, diagnosis: Diagnosis, reasons: Collection[str] = ()) -> Diagnosis:
    """With the writes that free what earlier attempts gave to pods that nodes refuse so."""
    plugins = [x for x in unit.profile.claim_plugins if any(map(x.gives_back_for, unit.pods))]
    if diagnosis.reason is None or not plugins:
        return diagnosis
    # Also with nothing to give back yet, since a patch of an earlier attempt may still land.
    diagnosis = replace(diagnosis, also_woken_by=diagnosis.also_woken_by.union(plugins))
    if not (patches := tuple(x for each in plugins for x in each.give_back(unit.pods, reasons))):
        return diagnosis
    retry_at = min(diagnosis.retry_at, unit.profile.cluster.now() + _GIVE_BACK_AGAIN)
    # Without its old devices it may fit elsewhere, and need no victims.
    return replace(diagnosis, give_back=patches, retry_at=retry_at, resolvable=False)
