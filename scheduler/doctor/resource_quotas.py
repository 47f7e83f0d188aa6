"""The check of the ResourceQuotas that can keep a gang from being whole."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.gangs import pod_groups, pods_of
from scheduler.kube.client import Client
from scheduler.kube.listing import items
from scheduler.objects.groups.keys import group_title
from scheduler.objects.meta import Fields, ObjectMeta
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import amount, nanos


class _Limits(Fields, frozen=True):
    hard: dict[str, str] = {}
    used: dict[str, str] = {}


class _Scopes(Fields, frozen=True):
    scopes: tuple[str, ...] = ()
    scope_selector: object = None


class _ResourceQuota(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Scopes = _Scopes()
    status: _Limits = _Limits()


async def forbidden_members(client: Client, scheduler_names: Iterable[str]) -> Findings:
    """The missing pods are taken to be like the smallest of those that there are."""
    members: defaultdict[str, list[Pod]] = defaultdict(list)
    pods = await pods_of(client, scheduler_names, "status.phase!=Succeeded,status.phase!=Failed")
    for pod in (each for each in pods if each.group and not each.terminating):
        members[pod.group].append(pod)
    groups = await pod_groups(client, pods) if members else []
    lacking = {
        x.key: count
        for x in groups
        if any(not pod.node_name for pod in members[x.key])
        and (count := x.min_member - x.status.succeeded - len(members[x.key])) > 0
    }
    for raw in await items(client, "/api/v1/resourcequotas") if lacking else ():
        quota = msgspec.json.decode(raw, type=_ResourceQuota)
        for key in (x for x in lacking if members[x][0].namespace == quota.metadata.namespace):
            if limit := _passed(quota.status, members[key], lacking[key]):
                scoped = ", if its scopes cover them" * (quota.spec != _Scopes())
                yield Finding(
                    Severity.WARNING if scoped else Severity.PROBLEM,
                    f"{group_title(key)} lacks {lacking[key]} of its pods, which the ResourceQuota "
                    f"{quota.metadata.name} forbids{scoped}: {limit}.",
                    "A ResourceQuota counts pending pods too. Use the max of an ElasticQuota.",
                )


def _passed(status: _Limits, pods: list[Pod], count: int) -> str:
    for field, text in sorted(status.hard.items()):
        name = field.removeprefix("requests.").removeprefix("count/")
        each = min(pod.requests.amounts.get(name, 0) for pod in pods)
        used = status.used.get(field, "0")
        if each and amount(name, nanos(used)) + count * each > amount(name, nanos(text)):
            return f"{used} of its {text} {field} are used"
    return ""
