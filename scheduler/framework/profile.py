"""A profile: a scheduler name, and the plugins that decide for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from scheduler.framework import points
from scheduler.framework.claims import ClaimPlugin
from scheduler.framework.points import Args, BindingCyclePlugin, Plugin, PreemptionArgs
from scheduler.framework.precedence import Precedence
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod

if TYPE_CHECKING:
    from scheduler.framework.handle import Handle, Observer

P = TypeVar("P", bound=Plugin)


@dataclass(frozen=True)
class ProfileConfig:
    """A profile as configured, with the plugin lists merged and the arguments checked."""

    scheduler_name: str
    # The plugins at each of the configuration's points ("preEnqueue", "filter", ...), in order.
    points: dict[str, tuple[type[Plugin], ...]]
    weights: dict[type[Plugin], int]
    args: dict[type[Plugin], Args]
    # Those that run whichever plugins are enabled.
    observers: "tuple[type[Observer], ...]" = ()


def kinds_read(profiles: Iterable[ProfileConfig]) -> list[Kind[Any]]:
    plugins = (plugin for profile in profiles for plugin in chain(*profile.points.values()))
    return [NODES, PODS, *dict.fromkeys(kind for plugin in plugins for kind in plugin.reads)]


def precedence_of(profiles: Iterable[ProfileConfig]) -> type[Precedence]:
    """All profiles share one queue, so a plugin's order in any of them counts for all."""
    plugins = (plugin for profile in profiles for plugin in chain(*profile.points.values()))
    return next(filter(None, (plugin.precedence for plugin in plugins)), Precedence)


class Profile:
    def __init__(self, config: ProfileConfig, handle: "Handle") -> None:
        self.name, self.cluster = config.scheduler_name, handle.cluster
        self.precedence = handle.precedence
        for observer in config.observers:
            handle.observer(observer)
        self.plugins = {
            kind: kind(config.args[kind], handle)
            for kind in dict.fromkeys(chain(*config.points.values()))
        }

        def at(point: type[P], *names: str) -> tuple[P, ...]:
            named = (self.plugins[kind] for name in names for kind in config.points.get(name, ()))
            return tuple(each for each in named if isinstance(each, point))

        # kube-scheduler's file has no name for some points, so they go by a neighbour's.
        self.gates = at(points.PreEnqueue, "preEnqueue")
        self.admitters = at(points.Admit, "permit", "filter")
        self.node_sets = at(points.NodeSets, "filter")
        self.filters = at(points.Filter, "filter")
        self.claim_plugins = at(ClaimPlugin, "filter")
        self.reservation_filters = at(points.ReservationFilter, "filter")
        self.scorers = {each: config.weights[type(each)] for each in at(points.Score, "score")}
        self.packers = {each: config.weights[type(each)] for each in at(points.Packing, "score")}
        self.post_filters = at(points.PostFilter, "postFilter")
        self.victim_rules = at(points.VictimRule, "postFilter")
        self.reviews = at(points.Review, "reserve")
        self.binding_cycle = {
            name: at(BindingCyclePlugin, name)
            for name in ("reserve", "permit", "preBind", "postBind")
        }
        self.hinting = [
            x for x in self.plugins.values() if type(x).queueing_hint is not Plugin.queueing_hint
        ]
        # None if the profile never preempts.
        every = (each.args for each in self.post_filters)
        self.preemption = next((x for x in every if isinstance(x, PreemptionArgs)), None)

    @property
    def strict_budgets(self) -> bool:
        return self.preemption is not None and self.preemption.strict_budgets

    @property
    def least_work_lost(self) -> bool:
        """Unless the args say, victims are kube-scheduler's without a policy, gang or team."""
        if order := self.preemption and self.preemption.victim_order:
            return order == "LeastWorkLost"
        gangs = any(map(self.cluster.groups.gang, self.cluster.groups.members))
        policies = any(each.in_use for each in self.victim_rules)
        return gangs or policies or not self.precedence.by_priority

    def passes_gates(self, pod: Pod) -> bool:
        return all(gate.pre_enqueue(pod) for gate in self.gates)

    def passes_own_gates(self, pod: Pod) -> bool:
        """Other packages' gates wait for its turn, where one that raises fails the attempt."""
        return all(x.pre_enqueue(pod) for x in self.gates if not isinstance(x, BindingCyclePlugin))
