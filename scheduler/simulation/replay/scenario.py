"""The input of a replay: the cluster at its start, and the pods that are to come."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice

import msgspec
from msgspec.structs import replace

from scheduler.config.errors import ConfigError, line
from scheduler.config.load import Config
from scheduler.config.schema import KIND
from scheduler.manifests.expansion.kinds import children_of, is_expanded
from scheduler.manifests.expansion.parts import NotExpandedError
from scheduler.manifests.reading import title
from scheduler.manifests.sources import JOB_TABLE, Item
from scheduler.manifests.workloads import Workload, identity_of
from scheduler.objects.meta import ObjectMeta, seconds, shared
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod
from scheduler.simulation.load.loader import MOST_REPLICAS, Batch, ManifestLoader
from scheduler.simulation.replay.arrival import Arrival
from scheduler.simulation.replay.table.pods import arrivals_of
from scheduler.simulation.replay.table.reading import read_table
from scheduler.simulation.replay.timing import doubts, timing
from scheduler.simulation.world import SimulatedCluster

# 2030-01-01, for an input that names no time. The present would make two outputs differ.
_SOME_TIME = 1893456000


class Scenario:
    """`variant` is laid over `items`. If there are `errors`, nothing else may be used."""

    def __init__(
        self, items: Sequence[Item], variant: Sequence[Item], config: Config, now: float | None
    ) -> None:
        # At time 0, so that a creationTimestamp which was filled in can be told from a given one.
        self.world = SimulatedCluster(config, 0)
        self.loader = ManifestLoader(self.world)
        every = [*items, *(x._replace(overrides=True) for x in variant)]
        batch = self.loader.read(x for x in every if x.kind != JOB_TABLE)
        self.errors, self.warnings = batch.errors, batch.warnings
        if not self.errors:
            self._check(every)
        jobs = [
            job
            for each in every
            if each.kind == JOB_TABLE
            for job in read_table(bytes(each.raw), each.origin, self.errors, self.warnings)
        ]
        self.errors += [
            line(each.origin, f"a {KIND} has no effect here; give it as the config")
            for each in variant
            if each.kind == KIND
        ]
        for each in list(batch.arriving):
            if isinstance(each, Workload) and each.kind == "CronJob":
                batch.arriving.remove(each)
                batch.causes[identity_of(each.manifest)] = "A replay does not play its schedule."
        workloads = [each for each in batch.arriving if isinstance(each, Workload)]
        self.errors += [
            line(f"Job {x.namespace}/{x.name}: spec.completions: is above {MOST_REPLICAS:,}")
            for x in workloads
            if x.later > MOST_REPLICAS
        ]
        if jobs and not self.errors and not any(kind is NODES for kind, _, _ in batch.objects):
            self.errors.append("a job table needs nodes; give a file of them too")
        if not self.errors:
            self.start = _start(batch) if now is None else now
            self.arrivals = self._arrivals(batch, workloads)
        if jobs and not self.errors:
            try:
                self.arrivals += arrivals_of(jobs, self.world, [x.pod.key for x in self.arrivals])
            except ConfigError as error:
                self.errors.append(str(error))

    def _check(self, items: Sequence[Item]) -> None:
        for item in items:
            try:
                for doubt in doubts(item):
                    self.warnings.append(line(item.origin, title(item), *doubt))
                with suppress(NotExpandedError):
                    self._check(children_of(item, "default", []) if is_expanded(item) else ())
            except ConfigError as error:
                self.errors.append(line(item.origin, title(item), *error.args))

    def _arrivals(self, batch: Batch, workloads: list[Workload]) -> list[Arrival]:
        """Leaves only the standing pods in the cluster. The others come at their `created_at`."""
        world = self.world
        world.engine.advance(self.start)
        for budget in batch.kept["PodDisruptionBudget"].values():
            # What it allowed at first would not stay true.
            budget.pop("status", None)
        given = {x.key: x for x in (*batch.standing, *batch.arriving) if isinstance(x, Pod)}
        self.loader.apply(batch)
        pods = list(world.pods())
        # Only now are all the pods there at once.
        self.missing = self.loader.references.of_placement(world.pending())
        taken = {pod.key for pod in pods}
        makers = {x.manifest["metadata"]["uid"]: (x, _successors(x, taken)) for x in workloads}
        arrivals = []
        for pod in pods:
            maker, successors = makers.get(pod.controller.uid if pod.controller else "", _UNOWNED)
            if maker and pod.key not in given:
                told, created = timing(maker.annotations), _created(maker)
            else:
                told, created = timing(given[pod.key].annotations), pod.created_at
            if pod.finished:
                continue
            if pod.terminating or not pod.node_name:
                world.remove_pod(pod)
                created = created if told.arrival is None else self.start + told.arrival
                pod = replace(self._as_ours(pod), created_at=created or self.start)
            else:
                since = min(pod.scheduled_at or self.start, self.start)
                # Its deadline counts from here.
                started = min(pod.started_at, self.start) if pod.started_at < math.inf else since
                pod = replace(self._as_ours(pod).bound_to(pod.node_name, since), started_at=started)
                world.put_pod(pod)
            if not pod.terminating:
                arrivals.append(Arrival(pod, told, successors))
        return arrivals

    def _as_ours(self, pod: Pod) -> Pod:
        """A replay shows what tenure would do with all of it, holds included."""
        name = self.world.profile_of(pod).name
        same = name == pod.spec.scheduler_name
        return pod if same else replace(pod, spec=shared(replace(pod.spec, scheduler_name=name)))


_UNOWNED: tuple[None, Iterator[str]] = None, iter(())


def _successors(job: Workload, taken: set[str]) -> Iterator[str]:
    names = (f"{job.name}-{number}" for number in count())
    return islice((x for x in names if f"{job.namespace}/{x}" not in taken), job.later)


def _created(each: Pod | Workload) -> float:
    """0 if its manifest does not say."""
    if isinstance(each, Pod):
        return each.created_at
    return seconds(msgspec.convert(each.manifest["metadata"], ObjectMeta).creation_timestamp) or 0


def _start(batch: Batch) -> float:
    """When the first pod was created, but not before the standing pods all stood."""
    first = min(filter(None, map(_created, batch.arriving)), default=0)
    stood = (pod.scheduled_at for pod in batch.standing if pod.scheduled_at < math.inf)
    return max((first, *stood)) or _SOME_TIME
