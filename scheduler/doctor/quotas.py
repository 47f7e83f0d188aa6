"""The checks of ElasticQuotas, and of the ResourceQuotas that can keep a gang from being whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.doctor.gangs import pod_groups
from scheduler.kube.client import Client
from scheduler.kube.listing import items, served_items
from scheduler.objects.elastic_quota import DEVICES, QUOTAS
from scheduler.objects.groups.pod_group import LABEL
from scheduler.objects.meta import Fields, ObjectMeta
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.quantity import amount, format_amount, nanos
from scheduler.objects.selectors import selects, spelt
from scheduler.plugins.quota.teams import Teams


async def guarantees(client: Client) -> Findings:
    teams = Teams(each.spec for each in await served_items(client, QUOTAS))
    if not teams.specs:
        return
    found = [
        Finding(Severity.PROBLEM, f"ElasticQuota {key}: {field}: {words}.")
        for key, problems in teams.problems.items()
        for field, words in problems.items()
    ]
    nodes = [x for x in await served_items(client, NODES) if not x.unschedulable]
    found += (*_beyond_the_nodes(teams, nodes), *_beyond_their_parents(teams))
    sound = f"The guarantees of {len(teams.specs):,} ElasticQuotas fit the cluster."
    for finding in found or [Finding(Severity.OK, sound)]:
        yield finding


def _excess(whose: str, given: Counter[str], what: str, there: Counter[str]) -> Iterator[Finding]:
    for name in sorted(name for name in given if given[name] > there[name]):
        total, most = (format_amount(name, each[name]) for each in (given, there))
        text = f"The guarantees {whose} sum to {total} {name}, and {what} {most}."
        yield Finding(Severity.WARNING, text, "Not all can be kept at once. Lower some mins.")


def _beyond_the_nodes(teams: Teams, nodes: list[Node]) -> Iterator[Finding]:
    for selector in ((), *teams.selectors):
        given, there = Counter[str](), Counter[str]()
        for key, spec in teams.specs.items():
            if spec.selector == selector if selector else len(teams.by_key[key].path) == 1:
                # A parent with the same selector stands for its children.
                parent = teams.specs.get(spec.parent)
                counted = selector and parent and parent.selector == selector
                # Devices are in slices, and not on the nodes.
                given.update({k: v for k, v in spec.min.items() if not (counted or DEVICES in k)})
        for node in (each for each in nodes if selects(selector, each.labels)):
            there.update(node.allocatable)
        whose = f"on the nodes {spelt(selector)}" if selector else "of all teams"
        yield from _excess(whose, given, "the schedulable nodes have", there)


def _beyond_their_parents(teams: Teams) -> Iterator[Finding]:
    below: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, spec in teams.specs.items():
        for parent in teams.by_key[key].path[-2:-1]:
            below[parent].update(spec.min)
    for key, given in below.items():
        least = Counter(teams.specs[key].min)
        yield from _excess(f"under ElasticQuota {key}", given, "its own is", least)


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


async def forbidden_members(client: Client) -> Findings:
    """The missing pods are taken to be like the smallest of those that there are."""
    if not (groups := await pod_groups(client)):
        return
    members: defaultdict[str, list[Pod]] = defaultdict(list)
    for raw in await items(client, PODS.path(), labelSelector=LABEL):
        if (pod := PODS.decode(raw).value) and not (pod.finished or pod.terminating):
            members[pod.group].append(pod)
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
                    f"PodGroup {key} lacks {lacking[key]} of its pods, which the ResourceQuota "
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
