"""Finds the plugins of other packages, and fits each into the framework."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import entry_points
from inspect import getmembers, iscoroutinefunction
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, PodEvent
from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.cluster.view import View
from scheduler.framework import public
from scheduler.framework.handle import Handle
from scheduler.framework.points import (
    MAX_SCORE,
    Args,
    BindingCyclePlugin,
    Filter,
    FilterFailure,
    NodeFilter,
    PluginError,
    PreEnqueue,
    Score,
    VictimRule,
)
from scheduler.framework.public import Reject, Wait
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

GROUP = "tenure.plugins"
# The method that puts a plugin at each of the configuration's extension points.
_POINTS = {
    "pre_enqueue": "preEnqueue",
    "filter": "filter",
    "exempt_until": "postFilter",
    "score": "score",
    "reserve": "reserve",
    "unreserve": "reserve",
    "permit": "permit",
    "pre_bind": "preBind",
    "post_bind": "postBind",
}


def _is_score(value: Any) -> bool:
    whole = type(value) is int or isinstance(value, np.integer)
    return whole and bool(0 <= value <= MAX_SCORE)


def _is_time(value: object) -> bool:
    # True, meant as an exemption, would be a time in 1970.
    number = isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
    return value is None or number


def _is_verdict(value: object) -> bool:
    return value is None or (isinstance(value, Reject) and isinstance(value.reason, str))


def _is_permit(value: object) -> bool:
    waits = isinstance(value, Wait) and value.seconds is not None and _is_time(value.seconds)
    return waits or _is_verdict(value)


# What each method may return. A `return False` from a filter must not pass for consent.
_RETURNS: dict[str, tuple[Callable[[object], bool], str]] = {
    "pre_enqueue": (lambda value: isinstance(value, bool), "True or False"),
    "filter": (_is_verdict, "None or Reject"),
    "score": (_is_score, f"a whole number from 0 to {MAX_SCORE}"),
    "exempt_until": (_is_time, "None or a Unix time"),
    "reserve": (_is_verdict, "None or Reject"),
    "permit": (_is_permit, "None, Wait or Reject"),
    "pre_bind": (_is_verdict, "None or Reject"),
}


class External(PreEnqueue, Filter, Score, VictimRule, BindingCyclePlugin):
    implementation: ClassVar[type[public.Plugin]]
    # Its filter may count what it has reserved, this very pod included.
    rechecks = False

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        try:
            self.instance = self.implementation()
        except Exception as error:
            raise PluginError(self.name, "start", repr(error)) from error
        self.instance.args = self.args
        self.instance._tenure_host, self.instance._tenure_name = handle, self.name
        self.call("start")

    def call(self, method: str, *args: object) -> Any:
        try:
            value = getattr(self.instance, method)(*args)
        except (Exception, SystemExit) as error:
            raise PluginError(self.name, method, repr(error)) from error
        if (rule := _RETURNS.get(method)) and not rule[0](value):
            raise PluginError(self.name, method, f"returned {value!r:.80}, not {rule[1]}")
        return value

    def pre_enqueue(self, pod: Pod) -> bool:
        return bool(self.call("pre_enqueue", public.Pod(pod)))

    def _view(self, node: Node) -> public.Node:
        return public.Node(self.cluster, node.name)

    def filter(self, pod: Pod) -> NodeFilter:
        subject = public.Pod(pod)
        verdicts: dict[public.Node, Reject | None] = {}

        def check(nodes: View) -> Iterator[FilterFailure]:
            rejected: dict[str, list[int]] = {}
            present = np.flatnonzero(nodes.flags(columns.present))
            views = nodes.objects(self._view)[present].tolist()
            for place, node in zip(present.tolist(), views, strict=True):
                if node not in verdicts:
                    verdicts[node] = self.call("filter", subject, node)
                if verdict := verdicts[node]:
                    reason = verdict.reason or f"node(s) were rejected by {self.name}"
                    rejected.setdefault(reason, []).append(place)
            for found, places in rejected.items():
                mask = np.zeros(nodes.size, np.bool_)
                mask[places] = True
                yield FilterFailure(found, mask, unresolvable=True)

        return check

    def score(self, pod: Pod, nodes: View) -> Ints:
        subject = public.Pod(pod)
        views = nodes.objects(self._view).tolist()
        return np.array([self.call("score", subject, node) for node in views], np.int64)

    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        subject = public.Pod(preemptor)
        times = (self.call("exempt_until", public.Pod(victim), subject) for victim in victims)
        return np.array([-math.inf if time is None else time for time in times], np.float64)

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        match event:
            case NodeEvent(was) if was:
                return "filter" in self.points
            case PodEvent(old, new) if old and (not new or old.requests != new.requests):
                return "filter" in self.points
            case PodEvent(old, new) if old and new:
                seen = ((x.labels, x.annotations, x.terminating) for x in (old, new))
                return "postFilter" in self.points and next(seen) != next(seen)
        return False


def adapted(name: str, implementation: object) -> type[External]:
    """Raises ValueError for what is not a plugin."""
    if not (isinstance(implementation, type) and issubclass(implementation, public.Plugin)):
        raise ValueError(f"{implementation!r} is not a subclass of scheduler.plugin.Plugin")
    if not (isinstance(implementation.Args, type) and issubclass(implementation.Args, Args)):
        raise ValueError("its Args is not a subclass of scheduler.plugin.Args")
    for method, _ in getmembers(implementation, iscoroutinefunction):
        if hasattr(public.Plugin, method):
            raise ValueError(f"its {method} is async; use a plain def")
    points = dict.fromkeys(
        point
        for method, point in _POINTS.items()
        if getattr(implementation, method) is not getattr(public.Plugin, method)
    )
    if not points:
        raise ValueError(f"it defines none of the methods {', '.join(_POINTS)}")
    fields = {"points": tuple(points), "args_type": implementation.Args}
    return type(name, (External,), fields | {"implementation": implementation})


def installed_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


@cache
def installed(name: str) -> type[External]:
    """Imports it, which no plugin is until a configuration names it. Raises ValueError."""
    found = sorted(entry_points(group=GROUP, name=name), key=lambda each: each.value)
    first, last = found[0], found[-1]
    if first.value != last.value:
        raise ValueError(f"both {first.value} and {last.value} are installed under that name")
    try:
        implementation = first.load()
    except (Exception, SystemExit) as error:
        raise ValueError(f"{first.value} cannot be imported: {error!r}") from error
    return adapted(name, implementation)
