"""The pods that a workload's controller would make, beyond those that exist."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, islice
from zlib import crc32

import msgspec
from msgspec.structs import replace

from scheduler.manifests.shapes import Manifest
from scheduler.objects.placement import REQUIRED, NodeAffinity
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.selectors import LabelSelector, Requirement, Selector, integer, selects
from scheduler.objects.volumes import ClaimTemplate, Demand

# Kind, namespace and name.
Identity = tuple[str, str, str]
_HASH = "pod-template-hash"
_JOBS = ("Job", "CronJob")
_JOB_PREFIXES = ("", "batch.kubernetes.io/")
_JOB_ENDS = ("Complete", "SuccessCriteriaMet", "Failed", "FailureTarget")

# What the DaemonSet controller lets its pods stand.
_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure"), "NoSchedule"),
    "unschedulable": "NoSchedule",
}


def identity_of(manifest: Manifest) -> Identity:
    return manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"]


def controller_of(manifest: Manifest) -> Identity | None:
    meta = manifest["metadata"]
    owners = (each for each in meta.get("ownerReferences", ()) if each.get("controller"))
    return next(((x.get("kind", ""), meta["namespace"], x.get("name", "")) for x in owners), None)


def floor_of(autoscaler: Manifest) -> dict[Identity, int]:
    """The fewest replicas that a HorizontalPodAutoscaler allows its target."""
    spec, namespace = autoscaler.get("spec", {}), autoscaler["metadata"]["namespace"]
    target = spec.get("scaleTargetRef", {})
    return {(target.get("kind", ""), namespace, target.get("name", "")): spec.get("minReplicas", 1)}


def spec_path(kind: str) -> str:
    return "spec.jobTemplate.spec" if kind == "CronJob" else "spec"


def _rules(spec: Spec) -> set[object]:
    """Those that keep a pod off nodes. Selectors of pods are left out: a server adds to them."""
    affinity = spec.affinity
    return {
        *spec.node_selector,
        *spec.host_ports,
        *filter(None, [affinity.node_affinity.required]),
        *(("affinity", x.topology_key) for x in affinity.pod_affinity.required),
        *(("anti-affinity", x.topology_key) for x in affinity.pod_anti_affinity.required),
        *(
            (x.topology_key, x.max_skew)
            for x in spec.spread
            if x.when_unsatisfiable == "DoNotSchedule"
        ),
    }


class Workload:
    def __init__(self, manifest: Manifest, at_least: int = 0, *, stored: bool = True) -> None:
        """One that is not `stored` by a server is being asked about, and so is taken to run."""
        self._at_least, self.stored = at_least, stored
        self.manifest, self._spec = manifest, manifest["spec"]
        self.kind, self.namespace, self.name = identity_of(manifest)
        # Its pods that exist already.
        self.pods: list[Pod] = []
        # The RuntimeClass that its new pods go without.
        self.missing_runtime_class = ""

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
            self.missing_runtime_class = spec.pop("runtimeClassName", "")
        if (name := spec.get("priorityClassName")) and name not in known["PriorityClass"]:
            for pod in (x for x in self.pods if x.spec.priority_class_name == name):
                spec["priority"] = pod.priority
                spec["preemptionPolicy"] = (
                    "PreemptLowerPriority" if pod.spec.may_preempt else "Never"
                )

    def scale_to(self, min_replicas: int) -> None:
        """As an autoscaler would, which leaves a workload at 0 alone."""
        if replicas := self._spec.get("replicas", 1):
            self._spec["replicas"] = max(replicas, min_replicas)

    def outgrows(self, new: Pod) -> bool:
        """Whether its template, of which this is a pod, asks for more than its pods do.

        Less is no sign of a change, since webhooks add to pods.
        """
        affinity = new.spec.affinity
        if self.kind == "DaemonSet":
            # Its controller replaces that.
            affinity = replace(affinity, node_affinity=NodeAffinity())
        rules = _rules(replace(new.spec, affinity=affinity))
        return any(
            any(x > pod.requests.amounts.get(name, 0) for name, x in new.requests.amounts.items())
            or rules - _rules(pod.spec)
            or len(new.resource_claims) > len(pod.resource_claims)
            for pod in self.living
        )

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
        spec = self._spec
        if "deletionTimestamp" in self.manifest["metadata"] or self.kind == "DaemonSet":
            return 0
        if self.kind == "StatefulSet":
            # A pod holds its ordinal until it has gone.
            start, replicas = spec.get("ordinals", {}).get("start", 0), int(spec.get("replicas", 1))
            held = (integer(x.name.rpartition("-")[2]) for x in self.pods if not x.finished)
            return replicas - len({n for n in held if n is not None and 0 <= n - start < replicas})
        if self.kind not in _JOBS:
            return max(0, int(spec.get("replicas", 1)) - len(self.living))
        return 0 if self.stored and (self.kind == "CronJob" or self.suspended) else self._unstarted

    @property
    def suspended(self) -> bool:
        """It would make pods if it were resumed."""
        return bool(self.kind in _JOBS and self._spec.get("suspend") and self._unstarted)

    @property
    def _ended(self) -> bool:
        return "deletionTimestamp" in self.manifest["metadata"] or any(
            each.get("type") in _JOB_ENDS and each.get("status") == "True"
            for each in self.manifest.get("status", {}).get("conditions", ())
        )

    @property
    def _unstarted(self) -> int:
        """How many more pods a Job would run at once."""
        spec, done = self._spec, self._succeeded
        if self._ended or (done and "completions" not in spec):
            return 0
        wanted: int = spec.get("parallelism", 1)
        wanted = min(wanted, spec.get("completions", wanted + done) - done)
        return max(0, wanted - len(self.living))

    @property
    def _succeeded(self) -> int:
        recorded: int = self.manifest.get("status", {}).get("succeeded", 0)
        if not (self.stored or self.living):
            # Any pods of its name are an earlier run's.
            return recorded
        return max(recorded, sum(pod.phase == "Succeeded" for pod in self.pods))

    @property
    def later(self) -> int:
        """How many more pods a Job would make, each when another has succeeded."""
        left: int = self._spec.get("completions", 0) - self._succeeded
        running = len(self.living) + self.lacking
        return max(0, left - running) if running and not self._ended else 0

    @property
    def annotations(self) -> dict[str, str]:
        """Those of its pods."""
        return dict(self._spec["template"].get("metadata", {}).get("annotations", {}))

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
            case "Job" | "CronJob":
                owner["kind"] = "Job"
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
    by_identity = {identity_of(each.manifest): each for each in workloads}
    deployments = {key: each for key, each in by_identity.items() if each.kind == "Deployment"}
    top = {
        identity: deployments.get(controller_of(each.manifest) or identity, each)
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
        if found is None and owner.kind == "Job":
            found = top.get(("CronJob", pod.namespace, owner.name))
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
