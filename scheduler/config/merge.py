"""A profile's plugin lists, laid over the defaults by kube-scheduler's rules."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple, TypeVar

from msgspec.structs import fields

from scheduler.config import schema
from scheduler.config.errors import ConfigError, ConfigErrors, line, quoted, unknown
from scheduler.framework.points import Plugin
from scheduler.plugins import external
from scheduler.plugins.quota.plugin import ElasticQuota
from scheduler.plugins.registry import (
    CAPACITY_SCHEDULING,
    DEFAULTS,
    FIRST,
    LAST,
    LATE,
    PLUGINS,
    PREEMPTION,
)

Weights = dict[type[Plugin], int]
Points = dict[str, tuple[type[Plugin], ...]]
# The plugins that need not be looked for among the installed packages.
Known = Mapping[str, type[Plugin]]

_Entry = TypeVar("_Entry", schema.PluginEntry, schema.PluginConfig)

# kube-scheduler had these once, and still starts on the many files that disable them.
_RETIRED = (
    "AzureDiskLimits",
    "CinderLimits",
    "EBSLimits",
    "GCEPDLimits",
    "NodeLabel",
    "NodeResourcesLeastAllocated",
    "NodeResourcesMostAllocated",
    "RequestedToCapacityRatio",
    "SelectorSpread",
    "ServiceAffinity",
)
# Those of scheduler-plugins that tenure lacks. A package may bring one of the name.
_LACKING = (
    *("CrossNodePreemption", "LoadVariationRiskBalancing", "LowRiskOverCommitment"),
    *("NetworkOverhead", "NodeMetadata", "NodeResourceTopologyMatch", "NodeResourcesAllocatable"),
    *("Peaks", "PodState", "QOSSort", "SySched", "TargetLoadPacking", "TopologicalSort"),
)
# No other plugin can be known by one of these names.
RESERVED = frozenset((*PLUGINS, *_RETIRED))


class _Edits(NamedTuple):
    """What a file asks for at one point."""

    enabled: Weights
    disabled: list[type[Plugin]]
    disables_all: bool

    def kept(self, inherited: Weights) -> Weights:
        if self.disables_all:
            return {}
        return {each: weight for each, weight in inherited.items() if each not in self.disabled}


@cache
def hidden_plugins() -> dict[str, str]:
    """What to say of each installed plugin that has a built-in's name, by that name."""
    return {
        each.name: f'the installed plugin {each.value} cannot run, since "{each.name}" is the name '
        "of a built-in plugin; rename its entry point, or uninstall it"
        for each in entry_points(group=external.GROUP)
        if each.name in RESERVED
    }


def _is_lacking(name: str, known: Known) -> bool:
    return name in _LACKING and name not in known and name not in external.installed_names()


def named(entries: Iterable[_Entry]) -> Iterator[tuple[int, _Entry]]:
    """With their places. One without a name has been reported."""
    return ((i, entry) for i, entry in enumerate(entries) if entry.name)


def plugin_named(name: str, path: str, known: Known) -> type[Plugin]:
    if name in hidden_plugins():
        raise ConfigError(path, hidden_plugins()[name])
    if name in _RETIRED:
        raise ConfigError(path, f'the plugin "{name}" was removed from Kubernetes; remove it here')
    if name in known:
        return known[name]
    if _is_lacking(name, known):
        raise ConfigError(
            path, f'"{name}" is a plugin of scheduler-plugins that tenure does not have'
        )
    if name not in external.installed_names():
        raise ConfigError(path, unknown("plugin", name, [*known, *external.installed_names()]))
    try:
        return external.installed(name)
    except ValueError as error:
        raise ConfigError(path, f"the plugin {quoted(name)} is unusable: {error}") from None


def merge(
    plugins: schema.Plugins, path: str, known: Known, errors: ConfigErrors
) -> tuple[Points, Weights]:
    """The plugins at each point in order, and the weights of those at "score"."""
    sound = len(errors)
    edits = {
        point: _edits(lists, point, f"{path}.{point}", known, errors)
        for point, lists in _lists(plugins)
    }
    multi = edits.pop("multiPoint")
    # An entry for a default that is kept takes its place. The others go last.
    everywhere = multi.kept(_defaults(multi, edits["postFilter"])) | multi.enabled

    merged: dict[str, Weights] = {}
    for point, own in edits.items():
        kept = own.kept({each: w for each, w in everywhere.items() if point in each.points})
        # Here it goes first instead, with its own weight.
        first = {each: weight for each, weight in own.enabled.items() if each in kept}
        found = first | kept | own.enabled
        merged[point] = dict(sorted(found.items(), key=lambda each: each[0] in LATE))

    if any(x.name == CAPACITY_SCHEDULING for _, lists in _lists(plugins) for x in lists.enabled):
        # It stands at other points there, and preempts by itself.
        merged["filter"].setdefault(ElasticQuota, 0)
        if ElasticQuota in merged["postFilter"] and merged["postFilter"].keys().isdisjoint(
            PREEMPTION
        ):
            merged["postFilter"] = {PREEMPTION[0]: 0} | merged["postFilter"]

    for point in ("queueSort", "bind"):
        # An entry that was refused may have been meant for it.
        if not (merged[point] or len(errors) > sound):
            needed = next(each.__name__ for each in DEFAULTS if point in each.points)
            errors.append(ConfigError(f"{path}.{point}", f"no plugin is left; enable {needed}"))
    idle = [each for each in PREEMPTION if each not in merged["postFilter"]]
    if not idle:
        both = " and ".join(each.__name__ for each in PREEMPTION)
        cause = f"{both} are both enabled, so one would evict whom the other spares; keep one"
        errors.append(ConfigError(f"{path}.postFilter", cause))

    points = {
        point: tuple(x for x in (*FIRST, *found, *LAST) if point in x.points and x not in idle)
        for point, found in merged.items()
    }
    return points, {each: weight or 1 for each, weight in merged["score"].items()}


def plugin_notes(plugins: schema.Plugins, path: str) -> Iterator[str]:
    for point, lists in _lists(plugins):
        for i, entry in enumerate(lists.disabled):
            if entry.name in _RETIRED:
                where = f"{path}.{point}.disabled[{i}]"
                yield line(where, f"has no effect; {entry.name} was removed from Kubernetes")


def _lists(plugins: schema.Plugins) -> Iterator[tuple[str, schema.PluginSet]]:
    return ((field.encode_name, getattr(plugins, field.name)) for field in fields(plugins))


def _edits(
    lists: schema.PluginSet, point: str, path: str, known: Known, errors: ConfigErrors
) -> _Edits:
    enabled: Weights = {}
    for i, entry in named(lists.enabled):
        with errors.noting():
            where = f"{path}.enabled[{i}]"
            plugin = plugin_named(entry.name, where, known)
            if plugin in enabled:
                raise ConfigError(where, f"{entry.name} is listed twice")
            if point in ("multiPoint", *plugin.points):
                enabled[plugin] = entry.weight
            elif entry.name != CAPACITY_SCHEDULING:
                cause = f"{entry.name} does not run at {point}, only at {', '.join(plugin.points)}"
                raise ConfigError(where, cause)
    disabled = []
    for i, entry in named(lists.disabled):
        if entry.name not in ("*", *_RETIRED) and not _is_lacking(entry.name, known):
            with errors.noting():
                disabled.append(plugin_named(entry.name, f"{path}.disabled[{i}]", known))
    return _Edits(enabled, disabled, any(entry.name == "*" for entry in lists.disabled))


def _defaults(multi: _Edits, post_filter: _Edits) -> Weights:
    """The defaults, with the preemption plugin that the file has in mind in the place of ours.

    That is the one it enables, or else the one it disables. The usual rules then do the rest.
    """
    listed = (*multi.enabled, *post_filter.enabled, *multi.disabled, *post_filter.disabled)
    meant = next(each for each in (*listed, *DEFAULTS) if each in PREEMPTION)
    return {meant if each in PREEMPTION else each: weight for each, weight in DEFAULTS.items()}
