"""The checks of gangs."""

from collections import defaultdict
from collections.abc import Iterable

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.kube.client import Client
from scheduler.kube.discovery import installed
from scheduler.kube.listing import escaped, items, served_items
from scheduler.objects.groups import volcano
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.groups.declared import declared_groups
from scheduler.objects.groups.keys import group_title, name_of_group
from scheduler.objects.groups.pod_group import HOW_TO_JOIN, LABEL, POD_GROUPS
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import PODS, Pod


async def pod_groups(client: Client, pods: Iterable[Pod] = ()) -> list[GroupSpec]:
    """Those that objects describe, and those that these pods do."""
    stored = [each for kind in GROUP_KINDS for each in await served_items(client, kind)]
    return [*stored, *declared_groups(pods)]


async def pods_of(client: Client, scheduler_names: Iterable[str], selector: str) -> list[Pod]:
    found = []
    for name in scheduler_names:
        fields = f"spec.schedulerName={escaped(name)},{selector}"
        found += await items(client, PODS.path(), fieldSelector=fields)
    return [pod for raw in found if (pod := PODS.decode(raw).value)]


async def missing_crds(client: Client, scheduler_names: Iterable[str]) -> Findings:
    waiting = defaultdict(list)
    for pod in await pods_of(client, scheduler_names, "spec.nodeName=,status.phase=Pending"):
        if pod.group and pod.group == name_of_group(pod.group):
            waiting[POD_GROUPS].append(pod.key)
        elif volcano.describes(pod.group):
            waiting[volcano.KIND].append(pod.key)
    for kind, pods in waiting.items():
        if not await installed(client, kind):
            source = "tenure's chart" if kind is POD_GROUPS else "Volcano"
            yield Finding(
                Severity.PROBLEM,
                f"The CRD {kind.plural}.{kind.group} is not installed. "
                f"Pods that wait for such a PodGroup: {len(pods)}, among them {min(pods)}.",
                f"Install it from {source}, or make the gang with the annotation tenure/gang-size.",
            )


async def empty_groups(client: Client) -> Findings:
    """One that has a phase has had members."""
    if not (new := {x.key for x in await served_items(client, POD_GROUPS) if not x.status.phase}):
        return
    members = (
        PODS.decode(raw).value for raw in await items(client, PODS.path(), labelSelector=LABEL)
    )
    for key in sorted(new - {pod.group for pod in members if pod}):
        yield Finding(Severity.WARNING, f"No pod has joined the PodGroup {key}.", HOW_TO_JOIN)


async def broken_groups(client: Client) -> Findings:
    for group in await pod_groups(client):
        if broken := group.broken:
            text = f"{group_title(group.key)} has been broken since {rfc3339(broken.since)}"
            yield Finding(Severity.WARNING, f"{text}: {broken.cause}")
