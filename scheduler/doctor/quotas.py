"""The checks of ElasticQuotas."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from scheduler.doctor.findings import Finding, Findings, Severity
from scheduler.kube.client import Client
from scheduler.kube.listing import served_items
from scheduler.objects.elastic_quota import QUOTAS
from scheduler.objects.node import NODES, Node
from scheduler.objects.quantity import format_amount
from scheduler.objects.requests import DEVICES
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
        least = Counter(teams.by_key[key].min or given)
        yield from _excess(f"under ElasticQuota {key}", given, "its own is", least)
