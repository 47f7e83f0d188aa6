"""Puts quotas together: the namespaces and nodes that each covers, and those above it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.framework.reports import Notice
from scheduler.objects.elastic_quota import NAMESPACES, NODE_SELECTOR, PARENT, Amounts, QuotaSpec
from scheduler.objects.selectors import Selector, selects

DEPTH = 4
# Each has a bit of an int64, and the lowest bit is for all nodes.
_MOST_SELECTORS = 62
# Without these, nobody knows which of a team's jobs are guaranteed.
_GUARANTEE = "spec.min", NODE_SELECTOR, PARENT
_ATTRIBUTES = {
    "spec.min": "min",
    "spec.max": "max",
    NODE_SELECTOR: "selector",
    PARENT: "parent",
    NAMESPACES: "namespaces",
}
_MEANWHILE = " Until it is mended, the team's jobs keep running, and no new one starts."


class Team(NamedTuple):
    """A quota in its place."""

    # The keys of the quotas above it, the highest first, and its own.
    path: tuple[str, ...] = ("",)
    # None if it is unknown. All its jobs then count as guaranteed.
    min: Amounts | None = {}
    max: Amounts = {}
    weight: float = 1
    # The bit of its node selector.
    nodes: int = 1
    # The field that must be mended before any of its jobs starts.
    unreadable: str = ""

    @property
    def key(self) -> str:
        return self.path[-1]


# For the namespaces and nodes that no quota covers.
NO_TEAM = Team()


class Teams:
    def __init__(self, specs: Iterable[QuotaSpec], before: "Teams | None" = None) -> None:
        """A field that cannot be read keeps the value that it had `before`, if it had one."""
        self.specs = {x.key: x for x in sorted(specs, key=lambda x: (x.created_at, x.key))}
        # By a quota's key: what is wrong with each field, and the fields that have no value.
        self.problems = {key: dict(spec.problems) for key, spec in self.specs.items()}
        self.unknown = {key: self._recall(key, before) for key in self.specs}
        selectors = list(dict.fromkeys(x.selector for x in self.specs.values() if x.selector))
        self.selectors = {x: 2 << place for place, x in enumerate(selectors[:_MOST_SELECTORS])}
        self.by_key = {"": NO_TEAM} | {key: self._team(x) for key, x in self.specs.items()}
        self._fill_in_departments()
        self.by_namespace = self._by_namespace()
        # A quota that is in force nowhere must not change what the others mean.
        covering = {x for teams in self.by_namespace.values() for team in teams for x in team.path}
        sound = [x for key, x in self.by_key.items() if key in covering and x.min]
        # The resources that are guaranteed at all, each with the sum of the highest guarantees.
        self.guaranteed = Counter({name: 0 for team in sound for name in team.min or ()})
        for team in sound:
            self.guaranteed.update(team.min if len(team.path) == 1 else None)
        self.named = {name for x in self.specs.values() for name in (*x.min, *x.max)}
        # Nobody knows which jobs an unreadable quota is about, and every job has pods.
        self.listed = self.named | {"pods" for team in self.by_key.values() if team.unreadable}
        self.under: dict[str, list[Team]] = defaultdict(list)
        for team in self.by_key.values():
            self.under[team.path[0]].append(team)

    def _recall(self, key: str, before: "Teams | None") -> set[str]:
        spec, problems = self.specs[key], self.problems[key]
        if spec.parent and spec.parent not in self.specs:
            problems[PARENT] = f"there is no ElasticQuota {spec.parent}"
        wrong, old = problems.keys() & _ATTRIBUTES, before.specs.get(key) if before else None
        if not (before and old and old.reference == spec.reference):
            return wrong
        values = {_ATTRIBUTES[x]: getattr(old, _ATTRIBUTES[x]) for x in wrong - before.unknown[key]}
        self.specs[key] = replace(spec, **values)
        return wrong & before.unknown[key]

    def _team(self, spec: QuotaSpec) -> Team:
        problems, unknown = self.problems[spec.key], self.unknown[spec.key]
        if spec.selector and spec.selector not in self.selectors:
            problems[NODE_SELECTOR] = f"older quotas have {_MOST_SELECTORS} different ones already"
            unknown.add(NODE_SELECTOR)
        path, least = self._path(spec), spec.min if unknown.isdisjoint(_GUARANTEE) else None
        unreadable = next((x for x in (*_GUARANTEE, "spec.max") if x in problems), "")
        nodes = self.selectors.get(spec.selector, 1)
        return Team(path, least, spec.max, spec.weight, nodes, unreadable)

    def _fill_in_departments(self) -> None:
        """A resource that a parent does not list is guaranteed as far as its teams' are."""
        below: dict[str, Counter[str]] = defaultdict(Counter)
        for team in sorted(self.by_key.values(), key=lambda each: -len(each.path)):
            if team.min is not None and team.key in below:
                team = self.by_key[team.key] = team._replace(min=dict(below[team.key]) | team.min)
            for parent in team.path[-2:-1]:
                below[parent].update(team.min)

    def _path(self, spec: QuotaSpec) -> tuple[str, ...]:
        path = [spec.key]
        while parent := self.specs[path[0]].parent:
            if parent not in self.specs or len(path) == DEPTH:
                missing = f"there is no ElasticQuota {parent}"
                deep = f"the parents form a circle, or more than {DEPTH} levels"
                self.problems[spec.key].setdefault(
                    PARENT, deep if parent in self.specs else missing
                )
                self.unknown[spec.key].add(PARENT)
                return (spec.key,)
            path.insert(0, parent)
        return tuple(path)

    def _by_namespace(self) -> dict[str, tuple[Team, ...]]:
        claims: dict[str, list[QuotaSpec]] = defaultdict(list)
        for spec in self.specs.values():
            claims[spec.reference.namespace].append(spec)
        own = set(claims)
        for spec in self.specs.values():
            for name in (x for x in spec.namespaces if x != spec.reference.namespace):
                claims[name].append(spec)
        return {name: self._winners(name, specs, name in own) for name, specs in claims.items()}

    def _winners(self, name: str, specs: list[QuotaSpec], has_own: bool) -> tuple[Team, ...]:
        """Those for certain nodes come first, and the last is for all others."""
        winners: dict[Selector, QuotaSpec] = {}
        home = specs[0].reference.namespace
        # One whose selector is unknown may be meant for any nodes that have no other.
        unsure = [x for x in specs if x.reference.namespace == home and self._unsure(x)]
        for spec in (x for x in specs if not self._unsure(x) or x.reference.namespace != home):
            rival = winners.get(spec.selector) if spec.reference.namespace == home else specs[0]
            if rival is None:
                winners[spec.selector] = spec
                continue
            why = "its own" if has_own and spec.reference.namespace != home else "the older"
            words = f"{spec.key} and {rival.key} both cover the namespace {name}, so {why} counts"
            for each in (spec, rival):
                field = "metadata.namespace" if each.reference.namespace == name else NAMESPACES
                self.problems[each.key].setdefault(field, words)
        teams = [self.by_key[spec.key] for spec in winners.values()]
        rest = [*(self.by_key[x.key] for x in unsure), *(x for x in teams if x.nodes == 1), NO_TEAM]
        return *(team for team in teams if team.nodes != 1), rest[0]

    def _unsure(self, spec: QuotaSpec) -> bool:
        return NODE_SELECTOR in self.unknown[spec.key]

    def notices(self, before: "Teams") -> Iterator[Notice]:
        """Of the problems that are new."""
        for key, problems in self.problems.items():
            for field, words in problems.items():
                if before.problems.get(key, {}).get(field) != words:
                    waits = _MEANWHILE * (field == self.by_key[key].unreadable)
                    yield Notice(
                        self.specs[key].reference, "InvalidQuota", f"{field}: {words}.{waits}"
                    )

    def of(self, namespace: str) -> tuple[Team, ...]:
        """On a node, the first counts whose selector that meets."""
        return self.by_namespace.get(namespace, (NO_TEAM,))

    def bits_of(self, labels: Mapping[str, str]) -> int:
        """The selectors that a node meets."""
        return 1 + sum(bit for each, bit in self.selectors.items() if selects(each, labels))
