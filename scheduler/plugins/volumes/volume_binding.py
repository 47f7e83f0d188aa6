from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.claims import Await, ClaimError, ClaimFilter, ClaimPlugin
from scheduler.framework.commands import Patch
from scheduler.framework.points import (
    Args,
    FilterFailure,
    Remedy,
    Score,
    UnschedulableError,
    UnsupportedError,
)
from scheduler.objects.meta import AssumedObject
from scheduler.objects.pod import Pod, PodVolume
from scheduler.objects.quantity import format_amount
from scheduler.objects.storage import CAPACITIES, CSI_DRIVERS, STORAGE_CLASSES
from scheduler.objects.volumes import (
    SELECTED_NODE,
    VOLUME_CLAIMS,
    VOLUMES,
    ClaimRef,
    Volume,
    VolumeClaim,
)
from scheduler.plugins.node_affinity import unmatched
from scheduler.plugins.node_resources.scoring import Shape, ShapePoint
from scheduler.plugins.volumes.claims import claim_of, concerned, mounting, waits_for_pod
from scheduler.plugins.volumes.matching import choosing, free_storage, match, sizes_of
from scheduler.plugins.volumes.reach import NONE

_NO_VOLUME = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
_ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
_NO_MATCH = "node(s) didn't find available persistent volumes to bind"
_NO_SPACE = "node(s) did not have enough free storage"
# Matching so many claims with volumes takes a time that grows with the cube of their number.
_MOST_CHOOSING = 64
_EMPTIEST = ShapePoint(0, 10), ShapePoint(100, 0)


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: Annotated[int, Meta(ge=0)] = 600
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if self.shape:
            Shape(self.shape)


def _failure(reason: str, nodes: Mask, claim: VolumeClaim, change: str) -> FilterFailure:
    return FilterFailure(
        reason, nodes, True, remedy=lambda node: Remedy(f"claim {claim.name}", change)
    )


def _judge_bound(cluster: Cluster, claims: list[VolumeClaim]) -> Iterator[FilterFailure]:
    nodes = cluster.nodes.all()
    passing = nodes.occupied()
    for claim in claims:
        if (volume := cluster.objects(VOLUMES).get(claim.volume_name)) is None:
            yield _failure(_NO_VOLUME, passing, claim, f"PersistentVolume {claim.volume_name}")
            return
        if volume.nodes:
            allowed = columns.matching_any(nodes, volume.nodes)
            remedy = partial(unmatched, (), volume.nodes)
            yield FilterFailure(_ELSEWHERE, passing & ~allowed, True, remedy=remedy)
            passing = passing & allowed


class _Unbound:
    """The claims that wait for their pod: which volume each gets on a node, or why none."""

    def __init__(self, cluster: Cluster, claims: list[VolumeClaim]) -> None:
        self._cluster = cluster
        selected = [claim for claim in claims if claim.selected_node]
        others = sorted((x for x in claims if not x.selected_node), key=lambda x: x.demand.size)
        unmatched_everywhere = np.full(len(cluster.nodes.items), NONE)
        self._rows: list[tuple[VolumeClaim, Ints]] = [(x, unmatched_everywhere) for x in selected]
        self._rows += zip(others, match(cluster, others), strict=True)

    def failures(self) -> Iterator[FilterFailure]:
        cluster, nodes = self._cluster, self._cluster.nodes.all()
        passing = nodes.occupied()
        for claim, _ in self._rows:
            if claim.selected_node:
                there = nodes.values(columns.name).among([claim.selected_node])
                change = f"to be {claim.selected_node}, for which its volume is being made"
                yield _failure(_NO_MATCH, passing & ~there, claim, change)
                passing = passing & there
        for claim, rows in self._rows:
            demand, lacking = claim.demand, passing & (rows == NONE)
            found = cluster.objects(STORAGE_CLASSES)[demand.class_name or ""]
            allowed = columns.allowed_by(nodes, found.nodes) & bool(found.provisioner)
            free = free_storage(cluster, found, demand.size)
            roomy = np.True_ if free is None else free != NONE
            wanted = f"{format_amount('storage', demand.size)} of class {found.name}"
            yield _failure(_NO_MATCH, lacking & ~allowed, claim, f"a free volume with {wanted}")
            yield _failure(_NO_SPACE, lacking & allowed & ~roomy, claim, f"capacity for {wanted}")
            passing = passing & ~(lacking & ~(allowed & roomy))

    def scores(self, shape: Shape) -> Ints:
        """The mean over the classes of how full the volumes would be or, without any, the pools."""
        cluster, size = self._cluster, len(self._cluster.nodes.items)
        matched = np.any([rows != NONE for _, rows in self._rows], axis=0)
        sums = defaultdict[str, Ints](lambda: np.zeros((2, size), np.int64))
        for claim, rows in self._rows:
            found = cluster.objects(STORAGE_CLASSES)[claim.demand.class_name or ""]
            asked, offered = sums[found.name]
            asked += claim.demand.size * (rows != NONE)
            offered += sizes_of(cluster, rows)
            if (free := free_storage(cluster, found, claim.demand.size)) is not None:
                asked += claim.demand.size * ~matched
                offered[~matched] = free[~matched]
        asked, offered = np.stack(list(sums.values()), axis=1)
        used = (asked * 100 // offered.clip(1)).clip(max=100)
        total = (shape.scores()[used] * (asked > 0)).sum(axis=0)
        mean: Ints = (total / (asked > 0).sum(axis=0).clip(1) + 0.5).astype(np.int64)
        return mean

    def assume(self, nodes: View) -> Iterator[AssumedObject]:
        (node,) = nodes
        for claim, rows in self._rows:
            if (row := rows[self._cluster.nodes.row(node.name)]) == NONE:
                yield AssumedObject(
                    VOLUME_CLAIMS, claim.key, replace(claim, selected_node=node.name)
                )
            else:
                volume = self._cluster.store.table(VOLUMES)[row]
                reference = ClaimRef(claim.namespace, claim.name, claim.uid)
                yield AssumedObject(VOLUMES, volume.name, replace(volume, claim_ref=reference))


class VolumeBinding(ClaimPlugin, Score):
    points = ("preFilter", "filter", "preScore", "score", "reserve", "preBind")
    args_type = VolumeBindingArgs
    args: VolumeBindingArgs
    reads = (VOLUME_CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_DRIVERS, CAPACITIES)

    def timeout(self, pod: Pod) -> float:
        return max(1, self.args.bind_timeout_seconds)

    def _claim(self, pod: Pod, volume: PodVolume) -> VolumeClaim:
        claim = claim_of(self, volume)
        what, problem = f'persistentvolumeclaim "{claim.name}"', ""
        if claim.lost:
            problem = f'{what} bound to non-existent persistentvolume "{claim.volume_name}"'
        elif claim.deleting:
            problem = f"{what} is being deleted"
        elif volume.template and claim.owner != pod.uid:
            problem = f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
        if problem:
            raise UnschedulableError(self, problem)
        return claim

    def filter(self, pod: Pod) -> ClaimFilter | None:
        if not pod.volumes:
            return None
        claims = {each.claim: self._claim(pod, each) for each in pod.volumes if each.claim}.values()
        waiting = [claim for claim in claims if not claim.bound]
        for claim in waiting:
            if claim.volume_name or not waits_for_pod(self.cluster, claim):
                raise UnschedulableError(self, "pod has unbound immediate PersistentVolumeClaims")
        if len(waiting) > _MOST_CHOOSING and choosing(self.cluster, waiting) > _MOST_CHOOSING:
            what = "unbound claims in spec.volumes whose classes have free PersistentVolumes"
            raise UnsupportedError(self, f"more than {_MOST_CHOOSING} {what}")
        unbound = _Unbound(self.cluster, waiting)
        failures = [
            *_judge_bound(self.cluster, [x for x in claims if x.bound]),
            *unbound.failures(),
        ]
        return ClaimFilter(partial(FilterFailure.among, failures), unbound.assume)

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        claims = {each.claim: self._claim(pod, each) for each in pod.volumes if each.claim}
        if not (waiting := [claim for claim in claims.values() if not claim.bound]):
            return None
        shape = Shape(self.args.shape or _EMPTIEST)
        return _Unbound(self.cluster, waiting).scores(shape)[nodes.index]

    def is_default(self, pod: Pod) -> bool:
        return not self.args.shape

    def prepare(self, pod: Pod) -> Iterator[Patch | Await]:
        for kind, _, value in pod.assumed_objects:
            if kind not in (VOLUMES, VOLUME_CLAIMS):
                continue
            wanted = value.claim_ref if kind is VOLUMES else value
            claim = self.cluster.store.seen(VOLUME_CLAIMS, wanted.key)
            if claim is None or claim.uid != wanted.uid or claim.deleting:
                raise ClaimError(f'PVC "{wanted.name}" has been deleted')
            if claim.bound:
                yield from self._check_bound(claim, pod.node_name)
                continue
            yield Await(VOLUME_CLAIMS, claim.key)
            yield from self._bind(value) if kind is VOLUMES else _provision(claim, pod.node_name)

    def _check_bound(self, claim: VolumeClaim, node_name: str) -> Iterator[Await]:
        if (volume := self.cluster.store.seen(VOLUMES, claim.volume_name)) is None:
            yield Await(VOLUMES, claim.volume_name)
        elif not columns.allowed_by(View.of(self.cluster, node_name), volume.nodes)[0]:
            raise ClaimError(f'pv "{volume.name}" node affinity doesn\'t match node "{node_name}"')

    def _bind(self, assumed: Volume) -> Iterator[Patch]:
        volume, wanted = self.cluster.store.seen(VOLUMES, assumed.name), assumed.claim_ref
        assert wanted is not None
        if volume and volume.claim_ref == wanted:
            return
        if not volume or volume.deleting or volume.claim_ref not in (None, replace(wanted, uid="")):
            raise ClaimError(f'pv "{assumed.name}" is no longer available')
        reference = {"apiVersion": "v1", "kind": VOLUME_CLAIMS.name, "uid": wanted.uid}
        reference |= {"namespace": wanted.namespace, "name": wanted.name}
        # The controller then frees the volume again, should the claim get another.
        marks = {} if volume.claim_ref else {"pv.kubernetes.io/bound-by-controller": "yes"}
        yield Patch(
            VOLUMES,
            volume.name,
            replace(volume, claim_ref=wanted),
            {"metadata": {"annotations": marks}, "spec": {"claimRef": reference}},
            undone=f'ClaimRef got reset for pv "{volume.name}"',
        )

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, NodeEvent):
            return event.relabelled
        if claim := event.of(VOLUME_CLAIMS):
            return concerned(claim, pending)
        if change := event.of(VOLUMES):
            # As it is now: a pod that was woken before this one may have taken it.
            volume = self.cluster.objects(VOLUMES).get(change.latest.name)
            if volume and not volume.claim_ref:
                return True
            # One that was kept for a claim stood in the way of any other.
            reference = (volume or change.old or change.latest).claim_ref
            return reference is not None and mounting(pending, reference.key)
        if capacity := event.of(CAPACITIES):
            old, new = capacity.old, capacity.new
            same = old and new and (old.class_name, old.nodes) == (new.class_name, new.nodes)
            shrunk = old and new and same and new.size <= old.size
            return new is not None and not shrunk
        return event.concerns(*self.reads)


def _provision(claim: VolumeClaim, node_name: str) -> Iterator[Patch]:
    if not claim.selected_node:
        yield Patch(
            VOLUME_CLAIMS,
            claim.key,
            replace(claim, selected_node=node_name),
            {"metadata": {"annotations": {SELECTED_NODE: node_name}}},
            undone=f'provisioning failed for PVC "{claim.name}"',
        )
    elif claim.selected_node != node_name:
        raise ClaimError(f'PVC "{claim.name}" is being provisioned for {claim.selected_node}')
