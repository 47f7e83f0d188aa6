"""A profile: a scheduler name, and the plugins that decide for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from scheduler.cluster.state import Cluster
from scheduler.framework.booking import Booker
from scheduler.framework.plugin import (
    Args,
    Check,
    Courtesy,
    EvictionRule,
    Filter,
    GangRule,
    Gate,
    HoldRule,
    Plugin,
    Preemption,
    Scorer,
)
from scheduler.framework.stages import Stages
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod


@dataclass(frozen=True)
class ProfileConfig:
    """A profile as configured, with the plugin lists merged and the arguments checked."""

    scheduler_name: str
    # The plugins at each extension point ("preEnqueue", "filter", ...), in order.
    points: dict[str, tuple[type[Plugin], ...]]
    weights: dict[type[Plugin], int]
    args: dict[type[Plugin], Args]


def kinds_read(profiles: Iterable[ProfileConfig]) -> list[Kind[Any]]:
    plugins = (plugin for profile in profiles for plugin in chain(*profile.points.values()))
    return [NODES, PODS, *dict.fromkeys(kind for plugin in plugins for kind in plugin.reads)]


class Profile:
    def __init__(self, config: ProfileConfig, cluster: Cluster, holds: HoldRule) -> None:
        self.name = config.scheduler_name
        self.cluster = cluster
        self.plugins = {
            kind: kind(config.args[kind], cluster)
            for kind in dict.fromkeys(chain(*config.points.values()))
        }

        self.holds = self.plugins[type(holds)] = holds

        def at(point: str) -> list[Plugin]:
            return [self.plugins[kind] for kind in config.points.get(point, ())]

        self.gates = [each for each in at("preEnqueue") if isinstance(each, Gate)]
        self.filters = [each for each in at("filter") if isinstance(each, Filter)]
        self.bookers = [each for each in self.filters if isinstance(each, Booker)]
        self.scorers = {
            each: config.weights[type(each)] for each in at("score") if isinstance(each, Scorer)
        }
        self.eviction_rules = [each for each in at("postFilter") if isinstance(each, EvictionRule)]
        self.preemption = next((x for x in at("postFilter") if isinstance(x, Preemption)), None)
        self.coscheduling = next((x for x in at("permit") if isinstance(x, GangRule)), None)
        self.courtesy = next((x for x in at("reserve") if isinstance(x, Courtesy)), None)
        # While it is set, its check keeps pods off the nodes that are contended.
        self.caution: Callable[[Pod], Check] | None = None
        # Those that have a say in who can be a victim.
        self.victim_rules = [*self.eviction_rules, *filter(None, [self.coscheduling])]
        self.stages = {
            point: [each for each in at(point) if isinstance(each, Stages)]
            for point in ("reserve", "permit", "preBind", "postBind")
        }

    @property
    def grants_holds(self) -> bool:
        return self.preemption is not None and self.preemption.args.holds

    @property
    def strict_budgets(self) -> bool:
        return self.preemption is not None and self.preemption.args.strict_budgets

    def admits(self, pod: Pod) -> bool:
        return all(gate.admits(pod) for gate in self.gates)

    def may_admit(self, pod: Pod) -> bool:
        """Other packages' gates wait for its turn, where one that raises fails the attempt."""
        return all(gate.admits(pod) for gate in self.gates if not isinstance(gate, Stages))
