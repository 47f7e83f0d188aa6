"""PersistentVolumes and the claims on them."""

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta, shared, shared_dict
from scheduler.objects.quantity import amount, nanos
from scheduler.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Selector
from scheduler.objects.volume_sources import VolumeHandle, VolumeSource

CLASS = "volume.beta.kubernetes.io/storage-class"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def storage(text: str) -> int:
    return amount("storage", nanos(text))


class Demand(Struct, frozen=True, gc=False, cache_hash=True):
    """What a claim asks of its volume."""

    # None leaves it to the default class.
    class_name: str | None = None
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    attributes_class: str = ""
    selector: Selector = ()


class VolumeClaim(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    demand: Demand = Demand()
    resource_version: str = ""
    # The UID of its controller.
    owner: str = ""
    volume_name: str = ""
    bound: bool = False
    selected_node: str = ""
    lost: bool = False
    deleting: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class ClaimRef(Fields, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def names(self, claim: VolumeClaim) -> bool:
        return self.key == claim.key and self.uid in ("", claim.uid)


class Volume(Struct, frozen=True, gc=False):
    name: str
    # The most that a claim may ask of it. It has no selector.
    offer: Demand
    resource_version: str = ""
    labels: dict[str, str] = {}
    # None is everywhere.
    nodes: NodeSelector | None = None
    handle: VolumeHandle | None = None
    claim_ref: ClaimRef | None = None
    available: bool = False
    deleting: bool = False
    in_tree: bool = False


class _Storage(Fields, frozen=True):
    requests: dict[str, str] = {}


class ClaimSpec(Fields, frozen=True):
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    resources: _Storage = _Storage()
    selector: LabelSelector | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None
    volume_name: str = ""


class ClaimTemplate(Fields, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: ClaimSpec = ClaimSpec()

    @property
    def demand(self) -> Demand:
        spec = self.spec
        return shared(
            Demand(
                self.metadata.annotations.get(CLASS, spec.storage_class_name),
                storage(spec.resources.requests.get("storage", "0")),
                frozenset(spec.access_modes),
                spec.volume_mode,
                spec.volume_attributes_class_name or "",
                spec.selector.requirements if spec.selector else (),
            )
        )


class _Status(Fields, frozen=True):
    phase: str = ""


class _ClaimFields(ClaimTemplate, frozen=True):
    status: _Status = _Status()


def _claim(raw: bytes | Raw) -> tuple[ObjectMeta, VolumeClaim]:
    fields = msgspec.json.decode(raw, type=_ClaimFields)
    meta, volume_name = fields.metadata, fields.spec.volume_name
    return meta, VolumeClaim(
        shared(meta.namespace),
        meta.name,
        meta.uid,
        fields.demand,
        meta.resource_version,
        meta.controller.uid if meta.controller else "",
        volume_name,
        bound=bool(volume_name) and BIND_COMPLETED in meta.annotations,
        selected_node=meta.annotations.get(SELECTED_NODE, ""),
        lost=fields.status.phase == "Lost",
        deleting=meta.deletion_timestamp is not None,
    )


class _Csi(Fields, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Fields, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(VolumeSource, frozen=True):
    csi: _Csi | None = None
    storage_class_name: str = ""
    capacity: dict[str, str] = {}
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: ClaimRef | None = None


class _VolumeFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: VolumeSpec = VolumeSpec()
    status: _Status = _Status()


def _by_labels(selector: NodeSelector | None) -> NodeSelector | None:
    """kube-scheduler compares only labels here, so any matchFields pass."""
    terms = (selector and selector.node_selector_terms) or ()
    if selector is None or any(x.match_fields and not x.match_expressions for x in terms):
        return None
    return shared(NodeSelector(tuple(NodeSelectorTerm(term.match_expressions) for term in terms)))


def _volume(raw: bytes | Raw) -> tuple[ObjectMeta, Volume]:
    fields = msgspec.json.decode(raw, type=_VolumeFields)
    meta, spec = fields.metadata, fields.spec
    offer = Demand(
        meta.annotations.get(CLASS, spec.storage_class_name),
        storage(spec.capacity.get("storage", "0")),
        frozenset(spec.access_modes),
        spec.volume_mode,
        spec.volume_attributes_class_name or "",
    )
    return meta, Volume(
        meta.name,
        shared(offer),
        meta.resource_version,
        shared_dict(meta.labels),
        _by_labels(spec.node_affinity.required),
        (shared(spec.csi.driver), spec.csi.volume_handle) if spec.csi else spec.handle,
        spec.claim_ref,
        available=fields.status.phase == "Available",
        deleting=meta.deletion_timestamp is not None,
        in_tree=spec.csi is None,
    )


VOLUME_CLAIMS = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", _ClaimFields, _claim)
VOLUMES = Kind(
    "PersistentVolume", "v1", "persistentvolumes", _VolumeFields, _volume, namespaced=False
)
