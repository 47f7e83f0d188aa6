"""The pods that a workload's controller would make, beyond those that exist."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, islice
from zlib import crc32

import msgspec

from scheduler.manifests.shapes import Manifest
from scheduler.objects.placement import REQUIRED
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import LabelSelector, Requirement, Selector, integer, selects
from scheduler.objects.volumes import ClaimTemplate, Demand

_Owner = tuple[str, str, str]
_HASH = "pod-template-hash"
_JOB_PREFIXES = ("", "batch.kubernetes.io/")
_JOB_ENDS = ("Complete", "SuccessCriteriaMet", "Failed", "FailureTarget")

# What the DaemonSet controller lets its pods stand.
_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure"), "NoSchedule"),
    "unschedulable": "NoSchedule",
}


def _identity(manifest: Manifest) -> _Owner:
    return manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"]


def _controller(manifest: Manifest) -> _Owner | None:
    meta = manifest["metadata"]
    owners = (each for each in meta.get("ownerReferences", ()) if each.get("controller"))
    return next(((x.get("kind", ""), meta["namespace"], x.get("name", "")) for x in owners), None)


class Workload:
    def __init__(self, manifest: Manifest, at_least: int = 0) -> None:
        self._at_least = at_least
        self.manifest, self._spec = manifest, manifest["spec"]
        self.kind, self.namespace, self.name = _identity(manifest)
        # Its pods that exist already.
        self.pods: list[Pod] = []

    @cached_property
    def _template(self) -> bytes:
        return msgspec.json.encode(self._spec["template"])

    @cached_property
    def _hash(self) -> str:
        """More pods of a Deployment join its newest, so that they are spread together."""
        newest = max(self.living, key=lambda pod: pod.created_at, default=None)
        return (newest and newest.labels.get(_HASH)) or f"{crc32(self._template):08x}"

    def do_without_classes(self, known: Mapping[str, Mapping[str, Manifest]]) -> None:
        """A dump often lacks them. The pods in it show that they exist, and their priority."""
        spec = self._spec["template"]["spec"]
        if self.pods and spec.get("runtimeClassName") not in known["RuntimeClass"]:
            spec.pop("runtimeClassName", None)
        if (name := spec.get("priorityClassName")) and name not in known["PriorityClass"]:
            for pod in (x for x in self.pods if x.spec.priority_class_name == name):
                spec["priority"] = pod.priority
                if not pod.spec.may_preempt:
                    spec["preemptionPolicy"] = "Never"

    @property
    def selector(self) -> Selector:
        given = self._spec.get("selector", {})
        given = {"matchLabels": given} if self.kind == "ReplicationController" else given
        return msgspec.convert(given, LabelSelector).requirements

    @property
    def replica_set(self) -> Manifest:
        """A Deployment's, by whose selector its pods are spread."""
        selector = self._spec.get("selector", {})
        labels = selector.get("matchLabels", {}) | {_HASH: self._hash}
        return {
            "metadata": {"name": f"{self.name}-{self._hash}", "namespace": self.namespace},
            "spec": {"selector": selector | {"matchLabels": labels}},
        }

    @cached_property
    def claim_templates(self) -> dict[str, Demand]:
        """A StatefulSet's, by name."""
        given = msgspec.convert(self._spec.get("volumeClaimTemplates", []), list[ClaimTemplate])
        return {each.metadata.name: each.demand for each in given}

    @property
    def living(self) -> list[Pod]:
        return [pod for pod in self.pods if not (pod.terminating or pod.finished)]

    @property
    def lacking(self) -> int:
        """How many pods it is to make. A DaemonSet's depend on the nodes."""
        return max(self._short_by, self._at_least)

    @property
    def _short_by(self) -> int:
        spec, status = self._spec, self.manifest.get("status", {})
        if "deletionTimestamp" in self.manifest["metadata"] or self.kind == "DaemonSet":
            return 0
        if self.kind == "StatefulSet":
            # A pod holds its ordinal until it has gone.
            start, replicas = spec.get("ordinals", {}).get("start", 0), int(spec.get("replicas", 1))
            held = (integer(x.name.rpartition("-")[2]) for x in self.pods if not x.finished)
            return replicas - len({n for n in held if n is not None and 0 <= n - start < replicas})
        if self.kind != "Job":
            return max(0, int(spec.get("replicas", 1)) - len(self.living))
        ended = any(
            each.get("type") in _JOB_ENDS and each.get("status") == "True"
            for each in status.get("conditions", ())
        )
        done = max(status.get("succeeded", 0), sum(pod.phase == "Succeeded" for pod in self.pods))
        if ended or spec.get("suspend") or (done and "completions" not in spec):
            return 0
        wanted: int = spec.get("parallelism", 1)
        wanted = min(wanted, spec.get("completions", wanted + done) - done)
        return max(0, wanted - len(self.living))

    def missing(self, taken: Callable[[str], bool]) -> Iterator[Manifest]:
        """`taken` says whether a pod has this `namespace/name`."""
        start = self._spec.get("ordinals", {}).get("start", 0)
        free = (n for n in count(start) if not taken(f"{self.namespace}/{self.name}-{n}"))
        return (self.pod(str(number)) for number in islice(free, self.lacking))

    def pod(self, suffix: str) -> Manifest:
        pod: Manifest = msgspec.json.decode(self._template)
        given, spec, name = pod.get("metadata", {}), pod["spec"], f"{self.name}-{suffix}"
        uid = self.manifest["metadata"]["uid"]
        owner = {"apiVersion": self.manifest["apiVersion"], "kind": self.kind, "name": self.name}
        labels = {}
        match self.kind:
            case "Deployment":
                owner |= {"kind": "ReplicaSet", "name": f"{self.name}-{self._hash}"}
                labels = {_HASH: self._hash}
            case "StatefulSet":
                labels = {
                    "controller-revision-hash": f"{self.name}-{self._hash}",
                    "statefulset.kubernetes.io/pod-name": name,
                    "apps.kubernetes.io/pod-index": suffix,
                }
                given_volumes = {each.get("name"): each for each in spec.get("volumes", ())}
                claimed = {
                    each: {"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}}
                    for each in self.claim_templates
                }
                spec["volumes"] = list((given_volumes | claimed).values())
            case "Job":
                for prefix in () if self._spec.get("manualSelector") else _JOB_PREFIXES:
                    labels |= {f"{prefix}job-name": self.name, f"{prefix}controller-uid": uid}
                if self._spec.get("completionMode") == "Indexed":
                    labels["batch.kubernetes.io/job-completion-index"] = suffix
            case "DaemonSet":
                labels = {"controller-revision-hash": self._hash}
                stood = _DAEMON_TOLERATIONS.copy()
                if spec.get("hostNetwork"):
                    stood["network-unavailable"] = "NoSchedule"
                spec["tolerations"] = spec.get("tolerations", []) + [
                    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
                    for key, effect in stood.items()
                ]
        pod["metadata"] = {
            "name": name,
            "namespace": self.namespace,
            "labels": given.get("labels", {}) | labels,
            "annotations": given.get("annotations", {}),
            "ownerReferences": [owner | {"uid": uid, "controller": True}],
        }
        return pod

    def daemon(self, node_name: str) -> Manifest:
        pod = self.pod(node_name)
        field = {"key": "metadata.name", "operator": "In", "values": [node_name]}
        affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
        affinity[REQUIRED] = {"nodeSelectorTerms": [{"matchFields": [field]}]}
        return pod


def claim_pods(workloads: Sequence[Workload], pods: Iterable[Pod]) -> list[Workload]:
    """Give each its pods, and return all but the ReplicaSets for which a Deployment speaks."""
    by_identity = {_identity(each.manifest): each for each in workloads}
    top = {
        identity: by_identity.get(_controller(each.manifest) or identity, each)
        for identity, each in by_identity.items()
    }
    # By namespace, and by namespace and label.
    orphans: defaultdict[tuple[str, ...], list[Pod]] = defaultdict(list)
    for pod in pods:
        if (owner := pod.controller) is None:
            for label in ((), *pod.labels.items()):
                orphans[pod.namespace, *label].append(pod)
            continue
        found = top.get((owner.kind, pod.namespace, owner.name))
        if found is None and owner.kind == "ReplicaSet":
            found = top.get(("Deployment", pod.namespace, owner.name.rpartition("-")[0]))
        if found:
            found.pods.append(pod)
    makers = [each for identity, each in by_identity.items() if top[identity] is each]
    for each in makers:
        # A controller adopts the pods that its selector matches. A ReplicaSet's wants the hash.
        if selector := each.selector:
            selector += (Requirement(_HASH, "Exists"),) * (each.kind == "Deployment")
            exact = (x for x in selector if x.operator == "In" and len(x.values) == 1)
            labels = [(), *((x.key, *x.values) for x in exact)]
            near = (orphans[each.namespace, *label] for label in labels)
            each.pods += [pod for pod in min(near, key=len) if selects(selector, pod.labels)]
    return makers
