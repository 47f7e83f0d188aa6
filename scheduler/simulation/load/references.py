"""Finds the objects that a verdict depends on and that the input lacks."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from scheduler.cluster import columns
from scheduler.cluster.journal import Journaled
from scheduler.manifests.reading import made_up_uid
from scheduler.objects.groups.keys import name_of_group
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.node import HOSTNAME
from scheduler.objects.placement import PodAffinityTerm
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.objects.selectors import LabelSelector, selects
from scheduler.objects.storage import CSI_NODES, STORAGE_CLASSES
from scheduler.objects.volumes import VOLUME_CLAIMS
from scheduler.plugins.preemption.toleration import PreemptionToleration
from scheduler.simulation.load.gaps import Assumption
from scheduler.simulation.world import SimulatedCluster

NAME_LABEL = "kubernetes.io/metadata.name"
_FOR_DEVICES = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")
_FOR_VOLUMES = (
    *("PersistentVolume", "PersistentVolumeClaim", "StorageClass", "VolumeAttachment"),
    *("CSINode", "CSIDriver", "CSIStorageCapacity"),
)


class Missing(NamedTuple):
    kind: str
    name: str
    message: str


# With the key of a pod whose fate depends on it.
Dependence = tuple[Missing, str]


def assumptions(found: Iterable[Dependence]) -> list[Assumption]:
    pods: dict[Missing, set[str]] = {}
    for missing, key in found:
        pods.setdefault(missing, set()).add(key)
    return [Assumption(*missing, tuple(sorted(pods[missing]))) for missing in sorted(pods)]


def _selects(selector: LabelSelector | None, labels: dict[str, str]) -> bool:
    return selector is not None and selects(selector.requirements, labels)


def _required(spec: Spec) -> tuple[PodAffinityTerm, ...]:
    return spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required


def _reads_labels(term: PodAffinityTerm) -> bool:
    """Those of namespaces, beyond the one that each has."""
    selector = term.namespace_selector
    return selector is not None and any(x.key != NAME_LABEL for x in selector.requirements)


def _repelling_terms(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    return tuple(filter(_reads_labels, pod.spec.affinity.pod_anti_affinity.required))


def _repels_by_namespace(pod: Pod) -> bool:
    return bool(_repelling_terms(pod))


def _has_claims(pod: Pod) -> bool:
    return bool(pod.resource_claims)


def _is_new(pod: Pod) -> bool:
    """It has not been through a server's admission."""
    return pod.uid == made_up_uid("Pod", pod.key)


def _is_bound_by(pod: Pod, scheduler_name: str) -> bool:
    # The simulation's own Bindings prove nothing.
    return pod.phase == "Running" and pod.spec.scheduler_name == scheduler_name


def _first(kind: str, names: Collection[str], message: str) -> list[Missing]:
    """A dump that lacks one mostly lacks thousands."""
    more = f" So it is with {len(names) - 1:,} more." * (len(names) > 1)
    return [Missing(kind, min(names), message + more)] if names else []


def _counts(term: PodAffinityTerm, own: str, namespace: str, labels: dict[str, str]) -> bool:
    """Whether a term of a pod in `own` may count such a pod on another node."""
    covered = term.namespace_selector is not None or namespace in (term.namespaces or [own])
    return term.topology_key != HOSTNAME and covered and _selects(term.label_selector, labels)


def _lost_nodes(
    strays: list[Pod], namespace: str, spec: Spec, labels: Iterable[tuple[str, str]]
) -> list[Missing]:
    """Those whose zone or rack matters to such a pod."""
    own, terms = dict(labels), _required(spec)
    hard = (x for x in spec.spread if x.when_unsatisfiable == "DoNotSchedule")
    terms += tuple(PodAffinityTerm(x.topology_key, x.label_selector) for x in hard)
    names = {
        pod.node_name
        for pod in strays
        if any(_counts(x, namespace, pod.namespace, pod.labels) for x in terms)
        or any(
            _counts(x, pod.namespace, namespace, own)
            for x in pod.spec.affinity.pod_anti_affinity.required
        )
    }
    return _first("Node", names, "The pods on it count for no affinity and no spread.")


class References:
    """Asked after a verdict, so that a missing object which changes nothing is never named."""

    def __init__(self, world: SimulatedCluster) -> None:
        self._world, self._cluster = world, world.cluster
        # The input is a whole cluster: what is missing, of a kind that was listed, does not exist.
        self.live = False
        # Why the configuration in that cluster is not the one in use, if it is not.
        self.config_error = ""
        journal = world.cluster.journal
        # The kinds that a server refused to list.
        self.unlisted = Journaled[str, None](journal)
        # The PriorityClasses whose preemptionPolicy admission had to guess.
        self.guessed_classes = Journaled[str, None](journal)
        # The namespaces that were made up for their pods.
        self.namespaces = Journaled[str, None](journal)
        # By a workload's UID, the RuntimeClass that its new pods go without.
        self.runtime_classes = Journaled[str, str](journal)

    def _unknown(self, kind: str) -> bool:
        return not self.live or kind in self.unlisted

    def all_of(self, *kinds: str) -> Iterator[Missing]:
        for kind in filter(self.unlisted.__contains__, kinds):
            yield Missing(kind, "", "There are none. Permission to list them was missing.")

    def of_disruption(self, pod: Pod, preemptor: Pod | None = None) -> list[Dependence]:
        """For a pod that is evicted or, without a preemptor, moved."""
        return [] if pod.terminating else [(x, pod.key) for x in self._disrupting(pod, preemptor)]

    def _disrupting(self, pod: Pod, preemptor: Pod | None) -> Iterator[Missing]:
        rules = self._world.profile_of(preemptor or pod).victim_rules
        name = pod.spec.priority_class_name
        if self._lacks_class(name) and any(isinstance(x, PreemptionToleration) for x in rules):
            yield Missing("PriorityClass", name, "It has no toleration policy to protect its pods.")
        own = preemptor.spec.priority_class_name if preemptor else ""
        if own in self.guessed_classes:
            yield Missing("PriorityClass", own, "It lets its pods preempt.")
        absent = pod.group and pod.group not in self._cluster.objects(GROUPS)
        if absent and self._unknown("PodGroup"):
            message = (
                "Its members are no gang: each is protected from its own start and goes alone."
            )
            yield Missing("PodGroup", name_of_group(pod.group), message)
        yield from self.all_of("PodDisruptionBudget")

    def _lacks_class(self, name: str) -> bool:
        absent = name not in self._cluster.objects(PRIORITY_CLASSES)
        built_in = not name or name.startswith("system-")
        return absent and not built_in and self._unknown("PriorityClass")

    def of_placement(self, pods: Collection[Pod]) -> list[Dependence]:
        """For pods that are placed or left pending."""
        standing = self._cluster.pods.all()
        carriers = standing.only(standing.flags(_repels_by_namespace)) if self.namespaces else ()
        repelling = {term for each in chain(carriers, pods) for term in _repelling_terms(each)}
        # What many pods have in common is looked up once.
        selected = cache(lambda term: self._selected_namespaces(term, pods))
        devices, volumes = cache(self._devices_in_use), cache(self._volumes_in_use)
        strays, schedulers = self._strays(), cache(self._schedulers)
        on_lost_nodes = cache(partial(_lost_nodes, strays))
        found: list[Dependence] = []
        for pod in pods:
            missing = [*self._named_by(pod), *schedulers(pod.spec.scheduler_name)]
            terms = filter(_reads_labels, _required(pod.spec))
            names = [name for term in terms for name in selected(term)]
            names += [pod.namespace] * any(
                _selects(x.label_selector, pod.labels) for x in repelling
            )
            message = "It has no labels but its name, for a namespaceSelector to match."
            missing += [Missing("Namespace", x, message) for x in names if x in self.namespaces]
            missing += devices() if pod.resource_claims else ()
            missing += volumes() if pod.volumes else ()
            if strays:
                missing += on_lost_nodes(pod.namespace, pod.spec, tuple(pod.labels.items()))
            found += ((each, pod.key) for each in missing)
        return found

    def _selected_namespaces(self, term: PodAffinityTerm, pods: Iterable[Pod]) -> set[str]:
        """Those with pods that it would count, if their labels were right."""
        selector = term.label_selector
        near = columns.likely(self._cluster.pods.all(), selector.requirements) if selector else ()
        found = {each.namespace for each in chain(near, pods) if _selects(selector, each.labels)}
        return found - set(term.namespaces)

    def _named_by(self, pod: Pod) -> Iterator[Missing]:
        if self.config_error:
            yield Missing("KubeSchedulerConfiguration", "tenure", self.config_error)
        name = self.runtime_classes.get(pod.controller.uid) if pod.controller else None
        if name and _is_new(pod):
            yield Missing("RuntimeClass", name, "It adds no overhead and no node selector.")
        yield from self.all_of("ElasticQuota")
        if self.unlisted and _is_new(pod):
            yield from self.all_of("LimitRange")
        if pod.resource_claims:
            yield from self.all_of(*_FOR_DEVICES)
        for volume in pod.volumes:
            yield from self.all_of(*_FOR_VOLUMES)
            claim = self._cluster.objects(VOLUME_CLAIMS).get(volume.claim)
            name = claim.demand.class_name if claim and not claim.volume_name else None
            absent = name and name not in self._cluster.objects(STORAGE_CLASSES)
            if name and absent and self._unknown("StorageClass"):
                yield Missing("StorageClass", name, "It provisions no volumes.")

    def _schedulers(self, name: str) -> list[Missing]:
        """Any name may be a scheduler's that runs, but one so near another is likely a typo."""
        known = ["default-scheduler", *self._world.engine.profiles]
        near = [] if name in known else get_close_matches(name[:80].lower(), known, 1, 0.8)
        if near and not any(_is_bound_by(pod, name) for pod in self._cluster.pods):
            return [Missing("scheduler", name, f'It runs, and is not misspelt for "{near[0]}".')]
        return []

    def _devices_in_use(self) -> list[Missing]:
        standing, claims = self._cluster.pods.all(), self._cluster.objects(RESOURCE_CLAIMS)
        users = standing.only(standing.flags(_has_claims)) if self._unknown("ResourceClaim") else ()
        keys = {f"{pod.namespace}/{x.name}" for pod in users for x in pod.resource_claims if x.name}
        message = "It holds no device, though a standing pod uses it."
        return _first("ResourceClaim", keys - claims.keys(), message)

    def _volumes_in_use(self) -> list[Missing]:
        objects = self._cluster.objects
        limited = any(each.limits for each in objects(CSI_NODES).values())
        if not (limited and self._unknown("PersistentVolumeClaim")):
            return []
        message = "It counts towards no node's limit of volumes, though a standing pod mounts it."
        keys = self._cluster.users.keys() - objects(VOLUME_CLAIMS).keys()
        return _first("PersistentVolumeClaim", keys, message)

    def _strays(self) -> list[Pod]:
        """The pods that stand on nodes which are not in the input."""
        cluster = self._cluster
        if self.live or cluster.node_count == len(cluster.nodes):
            return []
        lost = (load for load in cluster.loads if cluster.node(load.name) is None)
        return [pod for load in lost for pod in load.pods.values()]
