"""Which node labels describe the network."""

import re

from scheduler.cluster import columns
from scheduler.cluster.table import Rows
from scheduler.framework.profile import Profile
from scheduler.objects.groups.spec import GROUPS, GroupSpec
from scheduler.objects.node import Node
from scheduler.plugins.coscheduling.args import args_in

_RACK = re.compile(r"(.*[/._-])?rack([._-]?(id|name))?", re.IGNORECASE)


def configured_levels(profile: Profile) -> tuple[str, ...]:
    return args.levels if (args := args_in(profile)) else ()


def _named_rack(nodes: Rows[Node]) -> tuple[str, ...]:
    named = sorted(filter(_RACK.fullmatch, nodes.keys(columns.label_keys)))
    return tuple(x for x in named[:8] if nodes.values(columns.label, x).codes.any())[:1]


def _asked_for(groups: dict[str, GroupSpec]) -> tuple[str, ...]:
    requests = filter(None, (each.topology for each in groups.values()))
    return tuple(sorted({x.preferred or x.required for x in requests} - {""})[:1])


def rack_levels(profile: Profile) -> tuple[str, ...]:
    """Those of the args, or else a guess, which is only used where a wrong one does no harm."""
    cluster = profile.cluster
    return (
        configured_levels(profile)
        or cluster.nodes.derived(_named_rack)
        or cluster.store.derived(GROUPS, _asked_for)
    )
