"""The checks of what keeps tenure and other schedulers apart: a pool, routing, and reach."""

import time
from collections import defaultdict
from collections.abc import Collection

import msgspec

from scheduler.cluster.state import Cluster
from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.gangs import pod_groups
from scheduler.doctor.installations import Installation
from scheduler.framework.profile import ProfileConfig
from scheduler.kube.client import ApiError, Client
from scheduler.kube.listing import items, pages
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.meta import AnyObject
from scheduler.objects.node import NODES, Node
from scheduler.objects.placement import Taint, repels
from scheduler.objects.pod import PODS, Pod, Spec
from scheduler.objects.pod_fields import PodFields
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.node_affinity import NodeAffinity, NodeAffinityArgs, unmatched
from scheduler.preemption.candidates import protected_since

_POOL = "tenure/pool"
_ROUTE = "tenure/scheduler"
_MIRROR = "kubernetes.io/config.mirror"
# Each may wait for a webhook that is down.
_TRIES = 10
# Pod Security's restricted level accepts it, and so does a quota that insists on limits.
_PROBE = {
    "metadata": {"generateName": "tenure-doctor-"},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"limits": {"cpu": "100m", "memory": "128Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


async def pools(client: Client, installed: Installation) -> Findings:
    profiles = installed.config.profiles
    for profile in profiles:
        if _pool(profile) and NodeAffinity not in profile.points["filter"]:
            text = f"The profile {profile.scheduler_name} does not keep to its pool."
            yield Finding(Severity.PROBLEM, text, "Enable the filter NodeAffinity.")
    for name in sorted(set(filter(None, map(_pool, profiles)))):
        label = f"{_POOL}={name}"
        nodes = await _nodes(client, label)
        taint = f"kubectl taint nodes --selector {label} {label}:NoSchedule --overwrite"
        bare = [each.name for each in nodes if Taint(_POOL, name, "NoSchedule") not in each.taints]
        if not nodes:
            # An autoscaler may have taken the last one away.
            mend = f"kubectl label nodes NODE... {label} && {taint}"
            yield Finding(Severity.WARNING, f"The pool {name} has no nodes.", mend)
        elif bare:
            text = f"The pool {name} is open to other schedulers. Untainted: {_some(bare)}."
            yield Finding(Severity.PROBLEM, text, taint)
        else:
            yield Finding(Severity.OK, f"Every node of the pool {name} is tainted ({len(nodes)}).")


async def routing(client: Client, installed: Installation) -> Findings:
    """Tries a pod, since an API server can accept a policy and never apply it."""
    labelled = False
    for profile in installed.config.profiles:
        if namespaces := await _namespaces(client, f"{_ROUTE}={profile.scheduler_name}"):
            labelled = True
            yield await _probe_any(client, namespaces, profile)
    if not labelled:
        label = f"{_ROUTE}={installed.config.profiles[0].scheduler_name}"
        text = f"Routing is on, but no namespace is labelled {label}."
        yield Finding(Severity.PROBLEM, text, f"kubectl label namespace NAMESPACE {label}")


async def unrouted(client: Client, installations: Collection[Installation]) -> Findings:
    """A misspelt label, or an upgrade that dropped routing, fails no pod and so goes unseen."""
    profiles = (each for one in installations if one.routing for each in one.config.profiles)
    routed = [f"{_ROUTE}!={each.scheduler_name}" for each in profiles]
    if namespaces := await _namespaces(client, ",".join([_ROUTE, *routed])):
        yield Finding(
            Severity.WARNING,
            f"No release routes the labelled namespaces {_some(namespaces)}.",
            f"Set the chart's value routing.enabled, and the label {_ROUTE} to a profile's name.",
        )


async def _probe_any(client: Client, namespaces: list[str], profile: ProfileConfig) -> Finding:
    """A full quota is no fault, and any namespace proves the policy."""
    for namespace in namespaces[:_TRIES]:
        try:
            return await _probe(client, namespace, profile)
        except ApiError as error:
            refusal = f"in the namespace {namespace}: {error}"
    return Finding(Severity.UNKNOWN, f"Cannot check routing to {profile.scheduler_name} {refusal}")


async def _probe(client: Client, namespace: str, profile: ProfileConfig) -> Finding:
    reply = await client.request("POST", f"{PODS.path(namespace)}?dryRun=All", _PROBE)
    spec, pool = reply.decoded(PodFields).spec, _pool(profile)
    text = f"A new pod in the namespace {namespace} goes to {spec.scheduler_name}"
    if spec.scheduler_name != profile.scheduler_name:
        return Finding(
            Severity.PROBLEM,
            f"{text}, not to {profile.scheduler_name}.",
            "Start the API server with --feature-gates=MutatingAdmissionPolicy=true, and see that "
            "the release's MutatingAdmissionPolicy and its binding exist.",
        )
    if pool and repels((Taint(_POOL, pool, "NoSchedule"),), spec.tolerations):
        mend = f"Set the chart's value pool to {pool}, or find the webhook that drops tolerations."
        return Finding(Severity.PROBLEM, f"{text}, but does not tolerate the pool {pool}.", mend)
    return Finding(Severity.OK, f"{text}.")


async def reach(client: Client, ours: Collection[str]) -> Findings:
    """Whether a pod like one that another scheduler has now could evict a protected pod."""
    classes = map(PRIORITY_CLASSES.decode, await items(client, PRIORITY_CLASSES.path()))
    policies = {each.key: each.value.policy for each in classes if each.value}
    if not any(policies.values()):
        return
    # For each node, the priorities that could evict a pod there which should withstand them.
    withstood: defaultdict[str, set[range]] = defaultdict(set)
    foreign: dict[Spec, str] = {}
    cluster = Cluster()
    async for page in pages(client, PODS.path()):
        for pod in filter(None, (PODS.decode(raw).value for raw in page.items or ())):
            if pod.spec.scheduler_name not in ours:
                if _may_preempt(pod):
                    foreign.setdefault(pod.spec, pod.key)
                continue
            if pod.group:
                cluster.groups.put_member(pod.uid, pod)
            if pod.node_name and not pod.finished:
                cluster.put_pod(pod.uid, pod)
    for group in (
        await pod_groups(client, cluster.groups.by_uid.values()) if cluster.groups.members else ()
    ):
        cluster.put(GROUPS, group.key, group)
    now, standing = time.time(), cluster.pods.all()
    for pod, guarded, since in zip(standing, *protected_since(cluster, standing, now), strict=True):
        policy = policies.get(pod.spec.priority_class_name)
        if policy and guarded and (policy.seconds < 0 or now < since + policy.seconds):
            span = range(pod.priority + 1, policy.minimum_preemptable_priority)
            withstood[pod.node_name].add(span)
    if not withstood:
        return
    nodes = await _nodes(client)
    threats: defaultdict[str, set[str]] = defaultdict(set)
    exposed: defaultdict[str, set[str]] = defaultdict(set)
    for spec, key in foreign.items():
        for node in nodes:
            if any(spec.priority in span for span in withstood[node.name]) and _suits(node, spec):
                threats[spec.scheduler_name].add(key)
                exposed[spec.scheduler_name].add(node.name)
    for name in sorted(threats):
        yield Finding(
            Severity.WARNING,
            f"{name} can evict protected pods on {_some(exposed[name])}, "
            f"for pods like {_some(threats[name])}.",
            "Keep those pods off with a pool, route them to tenure, or lower their priority.",
        )
    if not threats:
        yield Finding(Severity.OK, "No pod of another scheduler threatens a protected pod.")


def _pool(profile: ProfileConfig) -> str:
    """The pool to which every term of its added affinity keeps, if there is one."""
    args = profile.args.get(NodeAffinity)
    required = args.added_affinity.required if isinstance(args, NodeAffinityArgs) else None
    named = [
        {
            each.values[0]
            for each in term.match_expressions
            if (each.key, each.operator, len(each.values)) == (_POOL, "In", 1)
        }
        for term in (required and required.node_selector_terms) or ()
    ]
    return min(set.intersection(*named), default="") if named else ""


def _may_preempt(pod: Pod) -> bool:
    daemon = pod.controller and pod.controller.kind == "DaemonSet"
    return (
        pod.spec.may_preempt
        and not (daemon or pod.finished)
        and _MIRROR not in (pod.annotations or ())
    )


def _suits(node: Node, spec: Spec) -> bool:
    remedy = unmatched(spec.node_selector, spec.affinity.node_affinity.required, node)
    return not remedy.distance and not repels(node.taints, spec.tolerations)


async def _namespaces(client: Client, selector: str) -> list[str]:
    routable = "metadata.name!=kube-system,status.phase=Active"
    found = await items(
        client, "/api/v1/namespaces", labelSelector=selector, fieldSelector=routable
    )
    return [msgspec.json.decode(raw, type=AnyObject).metadata.name for raw in found]


async def _nodes(client: Client, selector: str = "") -> list[Node]:
    found = await items(client, NODES.path(), labelSelector=selector)
    return [node for raw in found if (node := NODES.decode(raw).value)]


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more
