"""Each quota's guarantee and use, for `tenure quota`, simulations and the metrics."""

from collections import Counter

from msgspec import Struct

from scheduler.objects.elastic_quota import Amounts
from scheduler.objects.selectors import spelt
from scheduler.plugins.quota.tracker import QuotaTracker


class QuotaSummary(Struct, rename="camel"):
    """Its JSON is public. Use and waiting jobs include those of the quotas below it."""

    namespace: str
    name: str
    parent: str | None
    namespaces: list[str]
    node_selector: str | None
    weight: float
    min: Amounts
    max: Amounts
    used: Amounts
    borrowed: Amounts
    lent: Amounts
    waiting_jobs: int
    # Seconds of all guarantees together, decayed.
    borrowed_lately: float
    problems: list[str]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def summaries(tracker: QuotaTracker) -> list[QuotaSummary]:
    """Each department is followed by its teams."""
    usage, teams = tracker.usage, tracker.usage.teams
    waiting, covered = Counter[str](), {key: list[str]() for key in teams.by_key}
    for quota, count in tracker.waiting.counts().items():
        waiting.update(dict.fromkeys(teams.by_key[quota].path if quota in covered else (), count))
    for namespace, options in sorted(teams.by_namespace.items()):
        for team in options:
            covered[team.key].append(namespace)
    lent, found = _lent(tracker), []
    for key, spec in sorted(teams.specs.items(), key=lambda each: teams.by_key[each[0]].path):
        used = usage.used(key)
        summary = QuotaSummary(
            spec.reference.namespace,
            spec.reference.name,
            spec.parent or None,
            covered[key],
            spelt(spec.selector) or None,
            spec.weight,
            spec.min,
            spec.max,
            used,
            {x: max(0, used[x] - spec.min.get(x, 0)) for x in used if x in teams.guaranteed},
            lent[key],
            waiting[key],
            round(tracker.fair_share.borrowed(key).seconds, 3),
            [f"{field}: {words}" for field, words in teams.problems[key].items()],
        )
        found.append(summary)
    return found


def _lent(tracker: QuotaTracker) -> dict[str, Amounts]:
    """Nobody borrows from anybody in particular.

    So what is borrowed counts against the idle guarantees, in proportion to them, among the quotas
    of one parent and one node selector. What those do not cover is nobody's.
    """
    usage, teams = tracker.usage, tracker.usage.teams
    idle, borrowed = Counter[object](), Counter[object]()
    unused: dict[str, dict[str, int]] = {key: {} for key in teams.by_key}
    for key, team in teams.by_key.items():
        running = usage.of(key).running
        for name in teams.guaranteed if team.min is not None else ():
            left = (team.min or {}).get(name, 0) - running[name]
            (idle if left > 0 else borrowed)[team.path[:-1], team.nodes, name] += abs(left)
            unused[key] |= {name: max(0, left)} if name in (team.min or ()) else {}
    found: dict[str, Amounts] = {}
    for key, team in sorted(teams.by_key.items(), key=lambda each: len(each[1].path)):
        found[key] = {}
        for name, left in unused[key].items():
            peers, above = (team.path[:-1], team.nodes, name), team.path[-2:-1]
            taken = borrowed[peers] + sum(found[x].get(name, 0) for x in above)
            found[key][name] = left and round(left * min(1, taken / idle[peers]))
    return found
