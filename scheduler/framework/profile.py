"""A profile: a scheduler name, and the plugins that decide for it."""

from dataclasses import dataclass, field
from typing import TypeVar

from scheduler.cluster.state import Cluster
from scheduler.framework.plugin import Args, EvictionRule, Filter, Gate, Plugin, Scorer

T = TypeVar("T")


@dataclass(frozen=True)
class ProfileConfig:
    """A profile as configured, with the plugin lists merged and the arguments checked."""

    scheduler_name: str
    # The plugins at each extension point ("preEnqueue", "filter", ...), in order.
    points: dict[str, tuple[type[Plugin], ...]]
    weights: dict[type[Plugin], int]
    args: dict[type[Plugin], Args] = field(default_factory=dict)


class Profile:
    def __init__(self, config: ProfileConfig, cluster: Cluster) -> None:
        self.name = config.scheduler_name
        self.cluster = cluster
        self.plugins: dict[str, Plugin] = {}

        def at(point: str, role: type[T]) -> list[T]:
            found: list[T] = []
            for kind in config.points.get(point, ()):
                if kind.__name__ not in self.plugins:
                    args = config.args.get(kind) or kind.args_type()
                    self.plugins[kind.__name__] = kind(args, cluster)
                if isinstance(plugin := self.plugins[kind.__name__], role):
                    found.append(plugin)
            return found

        weights = {kind.__name__: weight for kind, weight in config.weights.items()}
        self.gates = at("preEnqueue", Gate)  # type: ignore[type-abstract]
        self.filters = at("filter", Filter)  # type: ignore[type-abstract]
        self.scorers = [(each, weights[each.name]) for each in at("score", Scorer)]  # type: ignore[type-abstract]
        self.eviction_rule = next(iter(at("postFilter", EvictionRule)), None)  # type: ignore[type-abstract]
