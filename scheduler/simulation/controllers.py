"""What Kubernetes' controllers and a provisioner would do for a pod's claims, done at once."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.state import Cluster
from scheduler.manifests.reading import made_up_uid
from scheduler.objects.meta import Kind
from scheduler.objects.node import ZONE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS, ResourceClaim
from scheduler.objects.selectors import NodeSelector, NodeSelectorTerm, equalities
from scheduler.objects.storage import CSI_NODES, STORAGE_CLASSES, StorageClass
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES, ClaimRef, Demand, Volume, VolumeClaim
from scheduler.plugins.dynamic_resources.binding_conditions import awaited
from scheduler.plugins.volumes.claims import class_of
from scheduler.plugins.volumes.matching import match
from scheduler.plugins.volumes.reach import NONE


def _default_class(classes: dict[str, StorageClass]) -> str | None:
    defaults = [(-x.default_since, x.name) for x in classes.values() if x.default_since is not None]
    return min(defaults)[1] if defaults else None


def _new_uid(key: str) -> str:
    return made_up_uid(VOLUME_CLAIMS.name, key)


class Controllers:
    def __init__(self, cluster: Cluster, put: Callable[[Kind[Any], str, Any], None]) -> None:
        self._cluster, self._put = cluster, put

    def with_class(self, claim: VolumeClaim) -> VolumeClaim:
        if claim.demand.class_name is not None or claim.volume_name:
            return claim
        name = self._cluster.store.derived(STORAGE_CLASSES, _default_class)
        return replace(claim, demand=replace(claim.demand, class_name=name))

    def make_claim(self, key: str, demand: Demand, owner: str = "") -> None:
        """Unless there is one."""
        if key not in self._cluster.objects(VOLUME_CLAIMS):
            namespace, _, name = key.partition("/")
            claim = VolumeClaim(namespace, name, _new_uid(key), demand, owner=owner)
            self._put(VOLUME_CLAIMS, key, self.with_class(claim))

    def provide(self, pod: Pod) -> Pod:
        """Make the claims for which a pending pod has templates, and bind what needs no node."""
        for volume in pod.volumes:
            if volume.template:
                self.make_claim(volume.claim, volume.template, pod.uid)
            if mounted := self._cluster.objects(VOLUME_CLAIMS).get(volume.claim):
                self._bind_at_once(mounted)
        entries, objects = list(pod.resource_claims), self._cluster.objects
        for i, entry in enumerate(entries):
            made = objects(RESOURCE_CLAIMS).get(f"{pod.namespace}/{entry.name}")
            spec = objects(CLAIM_TEMPLATES).get(f"{pod.namespace}/{entry.template}")
            if spec and not (made and made.owner == pod.uid):
                name = f"{pod.name}-{entry.template}-{i}"
                claim = ResourceClaim(pod.namespace, name, name, spec, "1", pod.uid)
                self._put(RESOURCE_CLAIMS, claim.key, claim)
                entries[i] = replace(entry, name=name)
        return replace(pod, resource_claims=tuple(entries))

    def _bind_at_once(self, claim: VolumeClaim) -> None:
        """Not a claim from a server: there the controllers have had their chance."""
        found = class_of(self._cluster, claim)
        if claim.volume_name or claim.uid != _new_uid(claim.key) or (found and found.waits_for_pod):
            return
        rows = match(self._cluster, [claim])[0]
        if (rows != NONE).any():
            volume = self._cluster.store.table(VOLUMES)[rows[rows != NONE][0]]
            self._join(claim, volume)
        elif found and found.provisioner:
            self._join(claim, self._provision(claim, None))

    def _join(self, claim: VolumeClaim, volume: Volume) -> None:
        reference = ClaimRef(claim.namespace, claim.name, claim.uid)
        self._put(VOLUMES, volume.name, replace(volume, claim_ref=reference))
        self._put(VOLUME_CLAIMS, claim.key, replace(claim, volume_name=volume.name, bound=True))

    def clean_up(self, pod: Pod) -> None:
        """After a pod has gone. A generated ResourceClaim stays, in case it is made again."""
        seen = self._cluster.store.seen
        for volume in pod.volumes:
            if (found := seen(VOLUME_CLAIMS, volume.claim)) and found.owner == pod.uid:
                self._put(VOLUME_CLAIMS, volume.claim, None)
        for key in pod.claim_keys:
            claim = seen(RESOURCE_CLAIMS, key)
            if claim is None:
                continue
            # By name, since a manifest need not give its pod a UID.
            staying = tuple(each for each in claim.reserved_for if each.name != pod.name)
            if staying != claim.reserved_for:
                left = replace(claim, reserved_for=staying)
                self._put(
                    RESOURCE_CLAIMS, claim.key, left if staying else replace(left, allocation=None)
                )

    def bind(self, pods: Iterable[Pod]) -> bool:
        """Bind the claims for which placed pods wait, and say whether there were any."""
        bound = False
        for pod in pods:
            for kind, _, value in pod.assumed_objects:
                if kind in (VOLUMES, VOLUME_CLAIMS):
                    key = value.claim_ref.key if kind is VOLUMES else value.key
                    claim = self._cluster.store.seen(VOLUME_CLAIMS, key)
                    if claim and not claim.bound and (node := self._cluster.node(pod.node_name)):
                        volume = value if kind is VOLUMES else self._provision(claim, node)
                        self._join(claim, volume)
                        bound = True
        return bound

    def attach(self, pods: Iterable[Pod]) -> bool:
        """As drivers, meet the binding conditions for which placed pods wait, if there are any."""
        keys = [
            key for pod in pods for kind, key, _ in pod.assumed_objects if kind is RESOURCE_CLAIMS
        ]
        seen = filter(None, (self._cluster.store.seen(RESOURCE_CLAIMS, key) for key in keys))
        for claim in (waiting := list(filter(awaited, seen))):
            met = tuple(
                (each.id, name) for each in claim.results for name in each.binding_conditions
            )
            self._put(RESOURCE_CLAIMS, claim.key, replace(claim, conditions=met))
        return bool(waiting)

    def _provision(self, claim: VolumeClaim, node: Node | None) -> Volume:
        """For a node, it is tied to the labels that its driver names there, or else to the zone."""
        found = self._cluster.objects(STORAGE_CLASSES)[claim.demand.class_name or ""]
        driver, nodes = found.driver, found.nodes
        if node:
            drivers = self._cluster.objects(CSI_NODES).get(node.name)
            keys = drivers.topology_keys.get(driver, [ZONE]) if drivers else [ZONE]
            labels = equalities({key: node.labels[key] for key in keys if key in node.labels})
            nodes = NodeSelector((NodeSelectorTerm(labels),)) if labels else nodes
        name = f"pvc-{claim.namespace}-{claim.name}"
        return Volume(name, claim.demand, nodes=nodes, handle=(driver, claim.key))
