"""What its quotas say to a waiting job: where it may start, and whether it is entitled."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Mask, Rows
from scheduler.framework.handle import Handle
from scheduler.objects.node import Node
from scheduler.plugins.quota.jobs import TeamJob
from scheduler.plugins.quota.precedence import CRITICAL, OWN
from scheduler.plugins.quota.teams import Team, Teams
from scheduler.plugins.quota.usage import QuotaUsage
from scheduler.scheduling.usable import usable_nodes


class Refusal(Enum):
    """The most hopeful first."""

    # It is the first that waits for the limit, or others are ahead of it.
    AT_MAX = auto()
    BEHIND = auto()
    MAY_NOT_BORROW = auto()
    UNREADABLE = auto()
    NEVER = auto()


class QuotaVerdict(NamedTuple):
    # The quota in which it stands best, and its marks there.
    quota: str
    marks: int = 0
    # Why it may not start even there.
    refusal: Refusal | None = None
    # The others of its quotas that refuse it.
    closed: tuple[str, ...] = ()


def _meeting(nodes: Rows[Node], teams: Teams, bit: int) -> Mask:
    return columns.selected(
        nodes, next((x for x, own in teams.selectors.items() if own == bit), ())
    )


def nodes_of(nodes: Rows[Node], teams: Teams, namespace: str) -> dict[str, Mask]:
    """For each of a namespace's quotas, the nodes on which it counts."""
    left, found = nodes.flags(columns.present), {}
    for team in teams.of(namespace):
        found[team.key] = left & nodes.table.derived(_meeting, teams, team.nodes)
        left = left & ~found[team.key]
    return found


def options_of(handle: Handle, teams: Teams, job: TeamJob) -> tuple[str, ...]:
    """The quotas on whose nodes it could run."""
    options = teams.of(job.first.namespace)
    if len(options) == 1:
        return (options[0].key,)
    usable = usable_nodes(handle.queued[job.first.uid].profile, job.pending)
    covered = nodes_of(handle.cluster.nodes.all(), teams, job.first.namespace)
    # An autoscaler may yet add the nodes that it needs.
    return tuple(x for x, nodes in covered.items() if np.any(nodes & usable)) or tuple(covered)


def _refusal(usage: QuotaUsage, team: Team, job: TeamJob, marks: int) -> Refusal | None:
    above = [usage.teams.by_key[quota] for quota in team.path]
    if job.priority >= CRITICAL or not job.coming:
        return None
    if any(each.unreadable for each in above):
        return Refusal.UNREADABLE
    if any(job.amounts.get(name, 0) > most for x in above for name, most in x.max.items()):
        return Refusal.NEVER
    borrows = marks != OWN + (1 << len(above)) - 1
    if job.protected and borrows and not usage.teams.guaranteed.keys().isdisjoint(job.coming):
        return Refusal.MAY_NOT_BORROW
    if not (excesses := list(usage.excesses(team, job, marks))):
        return None
    first = all(each.by_running and not each.queued for each in excesses)
    return Refusal.AT_MAX if first else Refusal.BEHIND


def verdict_on(usage: QuotaUsage, job: TeamJob, options: tuple[str, ...]) -> QuotaVerdict:
    found = []
    for team in map(usage.teams.by_key.__getitem__, options):
        marks = usage.marks_in(team, job)
        found.append(QuotaVerdict(team.key, marks, _refusal(usage, team, job, marks)))
    if len(found) == 1:
        return found[0]

    def order(each: QuotaVerdict) -> tuple[int, int, bool]:
        held_there = job.counts and each.quota == job.path[-1]
        return each.refusal.value if each.refusal else 0, -each.marks, not held_there

    return min(found, key=order)._replace(closed=tuple(x.quota for x in found if x.refusal))
