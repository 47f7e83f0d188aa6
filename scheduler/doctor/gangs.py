"""The checks of PodGroups."""

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.kube.client import Client
from scheduler.kube.listing import items, served_items
from scheduler.objects.groups.pod_group import HOW_TO_JOIN, LABEL, POD_GROUPS
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import PODS


async def pod_groups(client: Client) -> list[GroupSpec]:
    return await served_items(client, POD_GROUPS)


async def empty_groups(client: Client) -> Findings:
    """One that has a phase has had members."""
    if not (new := {each.key for each in await pod_groups(client) if not each.status.phase}):
        return
    members = (
        PODS.decode(raw).value for raw in await items(client, PODS.path(), labelSelector=LABEL)
    )
    for key in sorted(new - {pod.group for pod in members if pod}):
        yield Finding(Severity.WARNING, f"No pod has joined the PodGroup {key}.", HOW_TO_JOIN)


async def broken_groups(client: Client) -> Findings:
    for group in await pod_groups(client):
        if broken := group.broken:
            text = f"PodGroup {group.key} has been broken since {rfc3339(broken.since)}"
            yield Finding(Severity.WARNING, f"{text}: {broken.cause}")
