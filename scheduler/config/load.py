"""A KubeSchedulerConfiguration, checked and with its defaults filled in."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from scheduler.config import schema
from scheduler.config.bundle import configuration_in
from scheduler.config.decode import decode
from scheduler.config.document import parse_documents, read_file
from scheduler.config.errors import ConfigError, ConfigErrors, child, line, quoted
from scheduler.config.leader_election import (
    KUBE_SCHEDULER_LEASE,
    KUBE_SCHEDULER_NAME,
    LeaderElection,
    leader_election,
)
from scheduler.config.merge import (
    RESERVED,
    Known,
    hidden_plugins,
    merge,
    named,
    plugin_named,
    plugin_notes,
)
from scheduler.framework import public
from scheduler.framework.points import Args, Plugin
from scheduler.framework.profile import ProfileConfig
from scheduler.plugins.external import adapted
from scheduler.plugins.preemption.default import DefaultPreemption
from scheduler.plugins.preemption.toleration import PreemptionToleration
from scheduler.plugins.registry import OBSERVERS, PLUGINS

DEFAULT_SCHEDULER_NAME = "tenure"
_DEFAULT_BURST = 100
_HEADER = {"apiVersion": schema.API_VERSION, "kind": schema.KIND}
_ALL_SCORED = "every feasible node is scored"
_RACE = (
    'serving "default-scheduler" would race kube-scheduler for every pod. To run beside it, choose '
    "another name with profiles[].schedulerName or --scheduler-name. To only watch, pass --shadow. "
    "To take its place, share its Lease: set leaderElection to {leaderElect: true, "
    "resourceNamespace: kube-system, resourceName: kube-scheduler}"
)


@dataclass(frozen=True)
class Config:
    profiles: tuple[ProfileConfig, ...]
    initial_backoff: float
    max_backoff: float
    kubeconfig: Path | None
    # Both are 0 if requests are not capped, and neither otherwise.
    qps: float
    burst: int
    leader_election: LeaderElection
    # Whether the file says where the Lease is, as the chart's always does.
    locates_lease: bool
    # A line for each thing that the file sets to no effect.
    notes: tuple[str, ...]
    # Why it is only fit to shadow, explain or simulate. Empty if it may schedule.
    refusal: str


def load_config(path: Path | None = None, *, scheduler_name: str | None = None) -> Config:
    """The file's configuration, or the default one. Raises ConfigError."""
    if path is None:
        return parse_config(_HEADER, "", scheduler_name=scheduler_name)
    return parse_config(read_file(path), str(path), scheduler_name=scheduler_name)


def parse_config(
    document: Mapping[str, Any] | bytes,
    source: str,
    *,
    scheduler_name: str | None = None,
    plugins: Iterable[type[public.Plugin]] = (),
) -> Config:
    """`source` names the document in errors and notes.

    `scheduler_name` renames a sole profile, and selects among several. The document may name
    `plugins` by their class names, as if they were installed.
    """
    given = {each.__name__: adapted(each.__name__, each) for each in plugins}
    if taken := given.keys() & RESERVED:
        raise ConfigError(source, f'"{min(taken)}" is the name of a built-in plugin; rename yours')
    documents = parse_documents(document, source) if isinstance(document, bytes) else [document]
    source, found = configuration_in(documents, source)
    errors, config = ConfigErrors(), None
    try:
        # Before the fields, which in another kind or version would all be unknown.
        if isinstance(found, Mapping):
            _check_header(found, schema.KIND, "")
        if file := decode(found, schema.Configuration, "", errors):
            config = _config(file, source, scheduler_name, PLUGINS | given, errors)
    except ConfigError as error:
        errors.append(error)
    errors.check(source)
    assert config is not None
    return config


def _check_header(found: Mapping[str, Any], kind: str, path: str) -> None:
    for field, expected in (("kind", kind), ("apiVersion", schema.API_VERSION)):
        value = found.get(field)
        if value != expected:
            fault = f"{quoted(str(value))} is not supported" if value else "is required"
            raise ConfigError(child(path, field), f'{fault}; use "{expected}"')


def _config(
    file: schema.Configuration,
    source: str,
    scheduler_name: str | None,
    known: Known,
    errors: ConfigErrors,
) -> Config | None:
    """None if there are `errors`."""
    errors += _faults(file)
    sections, served = file.profiles or (schema.ProfileSection(),), {}
    every = [_profile(each, f"profiles[{i}]", known, errors) for i, each in enumerate(sections)]
    with errors.noting():
        served = _served(every, scheduler_name)
    names = [each.scheduler_name for each in served.values() or every]
    election = leader_election(file.leader_election, names, errors)
    if errors:
        return None
    profiles = tuple(served.values())
    notes = [*_notes(file), *hidden_plugins().values()]
    for i in served:
        notes += _profile_notes(sections[i], f"profiles[{i}]", known)
    races = KUBE_SCHEDULER_NAME in names and election.lease != KUBE_SCHEDULER_LEASE
    client = file.client_connection
    capped = client.qps > 0
    return Config(
        profiles=profiles,
        initial_backoff=float(file.pod_initial_backoff_seconds),
        max_backoff=float(file.pod_max_backoff_seconds),
        kubeconfig=Path(client.kubeconfig) if client.kubeconfig else None,
        qps=client.qps if capped else 0.0,
        burst=(client.burst or _DEFAULT_BURST) if capped else 0,
        leader_election=election,
        locates_lease=bool(file.leader_election.resource_namespace),
        notes=tuple(line(source, note) for note in notes),
        refusal=line(source, _RACE) if races else "",
    )


def _faults(file: schema.Configuration) -> Iterator[ConfigError]:
    if file.extenders:
        yield ConfigError("extenders", "are not supported; remove them")
    if (most := file.pod_max_backoff_seconds) < (least := file.pod_initial_backoff_seconds):
        cause = f"is {most}, but must be at least podInitialBackoffSeconds ({least})"
        yield ConfigError("podMaxBackoffSeconds", cause)


def _served(profiles: list[ProfileConfig], wanted: str | None) -> dict[int, ProfileConfig]:
    """The profiles to run, by their position in the file."""
    positions: dict[str, int] = {}
    for i, profile in enumerate(profiles):
        if (first := positions.setdefault(profile.scheduler_name, i)) != i:
            cause = f"{quoted(profile.scheduler_name)} is also the name of profiles[{first}]"
            raise ConfigError(f"profiles[{i}].schedulerName", cause)
    if not wanted:
        return dict(enumerate(profiles))
    if len(profiles) == 1:
        return {0: replace(profiles[0], scheduler_name=wanted)}
    if wanted not in positions:
        names = ", ".join(map(quoted, positions))
        raise ConfigError("profiles", f"none is named {quoted(wanted)}; choose among {names}")
    return {positions[wanted]: profiles[positions[wanted]]}


def _profile(
    section: schema.ProfileSection, path: str, known: Known, errors: ConfigErrors
) -> ProfileConfig:
    points, weights = merge(section.plugins, f"{path}.plugins", known, errors)
    args: dict[type[Plugin], Args | None] = {}
    for i, entry in named(section.plugin_config):
        with errors.noting():
            where = f"{path}.pluginConfig[{i}]"
            plugin = plugin_named(entry.name, where, known)
            if plugin in args:
                raise ConfigError(where, f"{entry.name} is listed twice")
            args[plugin] = _args(plugin, entry.name, entry.args, f"{where}.args", errors)
    # A file written for kube-scheduler tunes preemption under that name.
    if DefaultPreemption in args:
        args.setdefault(PreemptionToleration, args[DefaultPreemption])
    # An arg that has no default must be given.
    for plugin in chain(*points.values()):
        if plugin not in args:
            where = f"{path}.pluginConfig[{plugin.__name__}].args"
            args[plugin] = _args(plugin, plugin.__name__, {}, where, errors)
    sound = {plugin: each for plugin, each in args.items() if each is not None}
    name = section.scheduler_name or DEFAULT_SCHEDULER_NAME
    return ProfileConfig(name, points, weights, sound, OBSERVERS)


def _args(
    plugin: type[Plugin], name: str, given: dict[str, Any], path: str, errors: ConfigErrors
) -> Args | None:
    optional = {"apiVersion": schema.API_VERSION, "kind": f"{name}Args"}
    with errors.noting():
        _check_header({x: given.get(x) or optional[x] for x in optional}, optional["kind"], path)
    fields = {key: value for key, value in given.items() if key not in optional}
    return decode(fields, plugin.args_type, path, errors)


def _notes(file: schema.Configuration) -> Iterator[str]:
    client = file.client_connection
    unused_burst = client.burst if client.burst and client.qps <= 0 else None
    for path, value, reason in (
        ("parallelism", file.parallelism, "all nodes are judged at once"),
        ("percentageOfNodesToScore", file.percentage_of_nodes_to_score, _ALL_SCORED),
        ("enableProfiling", file.enable_profiling, "there is no pprof"),
        ("enableContentionProfiling", file.enable_contention_profiling, "there is no pprof"),
        ("delayCacheUntilActive", file.delay_cache_until_active, "the cache is always kept warm"),
        ("clientConnection.contentType", client.content_type, "tenure speaks JSON"),
        ("clientConnection.acceptContentTypes", client.accept_content_types, "tenure speaks JSON"),
        ("clientConnection.burst", unused_burst, "without a positive qps there is no cap"),
    ):
        if value not in (None, ""):
            yield line(path, f"has no effect; {reason}")


def _profile_notes(section: schema.ProfileSection, path: str, known: Known) -> Iterator[str]:
    if section.percentage_of_nodes_to_score is not None:
        yield line(f"{path}.percentageOfNodesToScore", f"has no effect; {_ALL_SCORED}")
    yield from plugin_notes(section.plugins, f"{path}.plugins")
    for i, entry in enumerate(section.plugin_config):
        for name, reason in plugin_named(entry.name, path, known).idle_args.items():
            if entry.args.get(name):
                yield line(f"{path}.pluginConfig[{i}].args.{name}", f"has no effect; {reason}")
