"""`scheduler.Simulation` and `scheduler.replay`. docs/library.md is the guide."""

import dataclasses
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, final

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.config.errors import ConfigError
from scheduler.config.load import Config, load_config, parse_config
from scheduler.framework import public
from scheduler.framework.reports import Notice, Preempted, Report, Scheduled
from scheduler.manifests.reading import made_up_uid
from scheduler.manifests.sources import Item, from_objects, from_paths
from scheduler.objects.pod import Pod
from scheduler.simulation.controllers import Controllers
from scheduler.simulation.load.gaps import Assumption, NotSimulated
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.load.references import Dependence, assumptions
from scheduler.simulation.replay.record import Replay
from scheduler.simulation.replay.run import Replayer
from scheduler.simulation.replay.scenario import Scenario
from scheduler.simulation.verdicts import Verdict, verdicts
from scheduler.simulation.world import SimulatedCluster

_Path = str | os.PathLike[str]
_Config = _Path | Mapping[str, Any] | None
_Node = str | public.Node
_Pod = str | public.Pod
_MOST_ERRORS_SHOWN = 20
# In the year 5138. Messages must be able to name a later date.
_LAST_TIME = 1e11


class InputError(ValueError):
    """A manifest or the configuration is wrong. Each line names the place and the cause."""


@final
@dataclass(frozen=True)
class Outcome:
    """What scheduling did. Pods are named `namespace/name`."""

    # The node of each pod that was bound.
    placed: dict[str, str] = field(default_factory=dict)
    # For each victim, the pod that it made room for.
    evicted: dict[str, str] = field(default_factory=dict)
    # Every pod that is pending now, and why.
    pending: dict[str, str] = field(default_factory=dict)
    # Every workload that was added and whose pods are in none of the above.
    not_simulated: list[NotSimulated] = field(default_factory=list)
    # The missing objects with which the pods above might fare otherwise.
    assumptions: list[Assumption] = field(default_factory=list)


def _config(given: _Config) -> Config:
    try:
        if isinstance(given, Mapping):
            return parse_config(given, "config")
        return load_config(None if given is None else Path(given))
    except ConfigError as error:
        raise InputError(str(error)) from None


def _refusal(errors: list[str]) -> InputError:
    more = len(errors) - _MOST_ERRORS_SHOWN
    return InputError("\n".join(errors[:_MOST_ERRORS_SHOWN] + [f"and {more:,} more"] * (more > 0)))


def _check_time(now: float | None) -> None:
    if now is not None and not 0 <= now < _LAST_TIME:
        raise ValueError(f"now must be a time in Unix seconds, not {now!r}")


def replay(*inputs: object, config: _Config = None, now: float | None = None) -> Replay:
    """Run pods through time, as their annotations or a job table say. See docs/simulate.md.

    Each input is an object or the path of a file or folder. Paths are read first, and an object
    replaces an earlier one of its name. Raises InputError.
    """
    _check_time(now)
    paths = from_paths(Path(x) for x in inputs if isinstance(x, str | os.PathLike))
    objects = from_objects(x for x in inputs if not isinstance(x, str | os.PathLike))
    scenario = Scenario(
        list(paths), list(objects), _config(config), None if now is None else int(now)
    )
    if scenario.errors:
        raise _refusal(scenario.errors)
    return Replayer(scenario).run("base", lambda status: None)


def _has_terms(pod: Pod) -> bool:
    return pod.spec.affinity.concerns_pods


@final
class Simulation:
    """tenure's engine on a cluster that exists only here.

    An object is a manifest as a dict, or one of the `kubernetes` package's. A pod is named
    `namespace/name`, or just `name` in the namespace `default`. An unknown name is a KeyError.
    """

    def __init__(
        self,
        objects: Iterable[object] = (),
        *,
        config: _Config = None,
        now: float | None = None,
        skip_invalid: bool = False,
    ) -> None:
        if isinstance(objects, str | bytes | os.PathLike):
            raise TypeError("objects are manifests; Simulation.from_files reads a path")
        _check_time(now)
        self._world = SimulatedCluster(
            _config(config),
            int(time.time()) if now is None else now,
            self._hear,
            keeps_deadlines=True,
        )
        self._loader, self._skip_invalid = ManifestLoader(self._world), skip_invalid
        self._outcome = Outcome()
        self._missing: list[Dependence] = []
        self.warnings: list[str] = []
        # A model of the `kubernetes` package can be iterated too, over its fields.
        one = isinstance(objects, Mapping) or hasattr(objects, "metadata")
        self.add(*([objects] if one else objects))

    @classmethod
    def from_files(
        cls,
        *paths: _Path,
        config: _Config = None,
        now: float | None = None,
        skip_invalid: bool = False,
    ) -> Self:
        """From YAML or JSON files, and folders of them."""
        simulation = cls(config=config, now=now, skip_invalid=skip_invalid)
        simulation._add(from_paths(map(Path, paths)))
        return simulation

    @classmethod
    def from_cluster(
        cls,
        *,
        kubeconfig: _Path | None = None,
        context: str | None = None,
        config: _Config = None,
        now: float | None = None,
    ) -> Self:
        """From what a live cluster holds now. Raises ConnectionError or PermissionError."""
        from scheduler.simulation.load.live import read_cluster

        found = read_cluster(None if kubeconfig is None else Path(kubeconfig), context)
        simulation = cls(config=config, now=now)
        simulation.warnings += found.warnings
        simulation._loader.references.live = True
        simulation._add(found.items, skip_invalid=True)
        return simulation

    def _add(self, items: Iterable[Item], *, skip_invalid: bool = False) -> None:
        batch = self._loader.read(items)
        if batch.errors and not (skip_invalid or self._skip_invalid):
            raise _refusal(batch.errors)
        self.warnings += batch.errors + batch.warnings
        for key, error in batch.refused.items():
            namespace, _, name = key.partition("/")
            batch.causes["Pod", namespace, name] = error
        self._loader.apply(batch)
        self._world.hear_reports()

    def add(self, *objects: object) -> None:
        """Create or replace objects of any kind. A pod without a `nodeName` is left pending."""
        if objects:
            self._add(from_objects(objects))

    def remove_node(self, node: _Node) -> None:
        """With the pods on it."""
        self._world.remove_node(self._node(node))

    def remove_pod(self, pod: _Pod) -> None:
        self._world.remove_pod(self._pod(pod))

    def check(self, pod: object, node: _Node) -> Verdict:
        """Whether a pod, named or given, fits this node without evicting anybody."""
        return self._check(pod, self._node(node))[0]

    def check_all(self, pod: object) -> list[Verdict]:
        """The same for every node, the best score first."""
        return sorted(self._check(pod, ""), key=lambda x: (not x.fits, -(x.score or 0), x.node))

    def _check(self, given: object, node_name: str) -> list[Verdict]:
        pod = self._pod(given) if isinstance(given, _Pod) else self._sole_pod(given)
        cluster = self._world.cluster
        with cluster.journal.trial():
            pod = Controllers(cluster, cluster.put).provide(pod)
            found = verdicts(self._world.profile_of(pod), pod, node_name)
            if assumed := tuple(assumptions(self._loader.references.of_placement([pod]))):
                return [dataclasses.replace(each, assumptions=assumed) for each in found]
            return found

    def _sole_pod(self, given: object) -> Pod:
        batch = self._loader.read(from_objects([given]))
        pods = [*batch.standing, *batch.arriving]
        if batch.errors or len(pods) != 1 or not isinstance(pods[0], Pod):
            raise InputError("\n".join(batch.errors) or "expected one Pod")
        # As if it had been added, which would replace a pod of its name.
        old = self._world.pod(pods[0].key)
        return replace(pods[0], uid=old.uid if old else made_up_uid("Pod", pods[0].key))

    def schedule(self, *objects: object) -> Outcome:
        """Add these objects, and then place every pending pod, preempting where it may."""
        self.add(*objects)
        return self.advance(0)

    def advance(self, seconds: float) -> Outcome:
        """Schedule, and go on scheduling while this much time passes."""
        if not 0 <= seconds < _LAST_TIME - self.now:
            raise ValueError(f"the clock cannot advance by {seconds!r} seconds")
        world, outcome = self._world, Outcome()
        self._outcome, self._missing = outcome, []
        self._loader.count_budgets()
        world.engine.queue.renew_at_once()
        world.advance(seconds)
        outcome.pending.update((pod.key, world.message(pod)) for pod in world.pending())
        outcome.not_simulated.extend(self._loader.not_simulated)
        pods = list(filter(None, map(world.pod, (*outcome.placed, *outcome.pending))))
        self._missing += self._loader.references.of_placement(pods)
        outcome.assumptions.extend(assumptions(self._missing))
        return outcome

    def _hear(self, report: Report) -> None:
        match report:
            case Scheduled(pod, node_name):
                self._outcome.placed[pod.key] = node_name
            case Preempted(victim, preemptor):
                self._outcome.evicted[victim.key] = preemptor.key
                self._missing += self._loader.references.of_disruption(victim, preemptor)
            case Notice():
                self.warnings.append(str(report))

    @property
    def now(self) -> float:
        """The clock, in Unix seconds."""
        return self._world.timers.now

    def nodes(self) -> list[public.Node]:
        cluster = self._world.cluster
        return [public.Node(cluster, name) for name in sorted(cluster.node_names())]

    def pods_on(self, node: _Node) -> list[public.Pod]:
        pods = (x for x in self._world.cluster.pods_on(self._node(node)) if not x.placeholder)
        return [public.Pod(pod) for pod in sorted(pods, key=lambda pod: pod.key)]

    def node_of(self, pod: _Pod) -> str | None:
        """None while it is pending."""
        return self._pod(pod).node_name or None

    def nodes_with_affinity(self, *, required_anti: bool = False) -> list[public.Node]:
        """Those that hold a pod with any pod (anti-)affinity, or with required anti-affinity."""
        cluster, read = (
            self._world.cluster,
            columns.has_required_anti_affinity if required_anti else _has_terms,
        )
        rows = set(cluster.rows_of(lambda pods: pods.flags(read)).tolist())
        names = sorted(filter(None, (cluster.nodes[row].name for row in rows)))
        return [public.Node(cluster, name) for name in names]

    def fork(self) -> None:
        """Begin changes that `revert` undoes and `commit` keeps. Forks nest."""
        self._world.engine.fork()
        self._world.cluster.journal.record(
            self.warnings.__delitem__, slice(len(self.warnings), None)
        )

    def revert(self) -> None:
        """Go back to the latest fork: its objects, its queue and its clock."""
        self._forked()
        self._world.engine.revert()

    def commit(self) -> None:
        """End the latest fork and keep its changes, unless an outer fork is reverted."""
        self._forked()
        self._world.cluster.journal.commit()

    def _forked(self) -> None:
        if not self._world.cluster.journal.depth:
            raise RuntimeError("there is no fork")

    def _node(self, node: _Node) -> str:
        name = node.name if isinstance(node, public.Node) else node
        if self._world.cluster.node(name) is None:
            raise KeyError(f"there is no node {name}")
        return name

    def _pod(self, given: _Pod) -> Pod:
        name = f"{given.namespace}/{given.name}" if isinstance(given, public.Pod) else given
        key = name if "/" in name else f"default/{name}"
        if (pod := self._world.pod(key)) is None:
            raise KeyError(f"there is no pod {key}")
        return pod
