"""Findings as one page that needs nothing else: no script, font, image or network."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from scheduler.config.errors import printable
from scheduler.objects.quantity import format_amount
from scheduler.plugins.topology.tree import natural
from scheduler.simulation.capacity.findings import Findings, NodeLoad
from scheduler.simulation.render.findings_text import headline, sections
from scheduler.simulation.render.sections import counted

# With more nodes than this, a row for each would no longer be taken in at a glance.
_MOST_NAMED = 60
# Bars stop at this percentage, so that one absurd request does not flatten all others.
_LONGEST = 120
# These would be lost among the racks, so they are drawn apart.
_NOTABLE = ("drained", "removed", "added", "overcommitted")
_GROUPS = (*_NOTABLE, "fuller", "emptier", "unchanged")


class _Bar(NamedTuple):
    """One node's load of one resource, in percent of what it can allocate."""

    node: NodeLoad
    resource: str
    before: float
    after: float

    @property
    def trend(self) -> str:
        if self.before == self.after:
            return "unchanged"
        return "fuller" if self.after > self.before else "emptier"

    @property
    def group(self) -> str:
        if self.node.state != "kept":
            return self.node.state
        return "overcommitted" if self.after > 100 else self.trend

    @property
    def ends(self) -> list[float]:
        """Where the load that stays ends, and where the change does."""
        return sorted(round(min(share, _LONGEST), 1) for share in (self.before, self.after))

    @property
    def shares(self) -> str:
        return _change(_percent(self.before), _percent(self.after))

    @property
    def amounts(self) -> str:
        before, after, allocatable = (
            format_amount(self.resource, each.get(self.resource, 0))
            for each in (self.node.before, self.node.after, self.node.allocatable)
        )
        return f"{_change(before, after)} of {allocatable}"


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("scheduler", "simulation/render"),
        autoescape=True,
        finalize=_legible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values, longest=_LONGEST, counted=counted)


def page(findings: Findings) -> str:
    return render(
        "report.html.jinja",
        findings=findings,
        headline=headline(findings),
        sections=sections(findings),
        resources=_resources(findings),
        named=len(findings.nodes) <= _MOST_NAMED,
        bar_of=_bar,
        bars_of=_bars,
        groups_of=_groups,
        racks=_racks(findings.nodes),
        notable=_NOTABLE,
    )


def _resources(findings: Findings) -> list[str]:
    names = {each.resource for each in findings.utilization}
    for node in findings.nodes:
        names.update(name for load in (node.before, node.after) for name in load if load[name])
    return ["cpu", "memory", *sorted(names - {"cpu", "memory", "pods"}), "pods"]


def _racks(nodes: Sequence[NodeLoad]) -> dict[str, list[NodeLoad]]:
    """It is empty if no node is in one."""
    racks: dict[str, list[NodeLoad]] = {}
    if any(node.rack for node in nodes):
        for node in sorted(nodes, key=_place):
            racks.setdefault(node.rack or "in no rack", []).append(node)
    return racks


def _place(node: NodeLoad) -> tuple[bool, list[tuple[str, int, str]]]:
    return not node.rack, [natural(part) for part in (node.rack or "").split("/")]


def _bar(node: NodeLoad, resource: str) -> _Bar | None:
    """None if the node neither has the resource nor is asked for it."""
    allocatable = node.allocatable.get(resource, 0)
    requests = [load.get(resource, 0) for load in (node.before, node.after)]
    if allocatable:
        return _Bar(node, resource, *(100 * each / allocatable for each in requests))
    if any(requests):
        return _Bar(node, resource, *(math.inf if each else 0 for each in requests))
    return None


def _bars(nodes: Sequence[NodeLoad], resource: str) -> list[_Bar]:
    """Sorted by load, since thousands of marks in the order of their names are only noise."""
    bars = filter(None, (_bar(node, resource) for node in nodes))
    return sorted(bars, key=lambda bar: (-bar.after, -bar.before))


def _groups(nodes: Sequence[NodeLoad], resource: str) -> dict[str, list[_Bar]]:
    groups: dict[str, list[_Bar]] = {name: [] for name in _GROUPS}
    for bar in _bars(nodes, resource):
        groups[bar.group].append(bar)
    return {name: members for name, members in groups.items() if members}


def _percent(share: float) -> str:
    if share == math.inf:
        return "∞"
    # Rounding must not make an overcommitted node look merely full.
    return f"{max(share, 101) if share > 100 else share:,.0f}%"


def _change(before: str, after: str) -> str:
    return after if before == after else f"{before} → {after}"


def _legible(value: object) -> object:
    """Spells out control characters, which could hide text or reorder what is around them."""
    # What a macro returns is a subclass, and has been through here already.
    if type(value) is not str or value.isprintable():
        return value
    return "\n".join(map(printable, value.split("\n")))
