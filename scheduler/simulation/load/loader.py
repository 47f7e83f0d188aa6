"""Puts manifests into a simulation, as an API server and its controllers would."""

import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, count
from typing import Any

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.journal import Journaled
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Rows
from scheduler.config.errors import ConfigError, line
from scheduler.manifests.admission import Admission
from scheduler.manifests.expansion.kinds import children_of, is_expanded
from scheduler.manifests.expansion.parts import NotExpandedError
from scheduler.manifests.operators import CustomWorkload, Dependents
from scheduler.manifests.reading import Reader, decoded, made_up_uid, title
from scheduler.manifests.shapes import AUTOSCALERS, KINDS, WATCHED, WORKLOADS, Manifest, kind_named
from scheduler.manifests.sources import Item
from scheduler.manifests.workloads import (
    Identity,
    Workload,
    claim_pods,
    controller_of,
    floor_of,
    identity_of,
    spec_path,
)
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.job import JOBS
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES, Node
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.selectors import selects
from scheduler.plugins.node_affinity import demands, meeting, named_nodes
from scheduler.simulation.load.budgets import allowed_by
from scheduler.simulation.load.gaps import NotSimulated
from scheduler.simulation.load.references import NAME_LABEL, References
from scheduler.simulation.world import SimulatedCluster

MOST_REPLICAS = 500_000
_SIZED_BY = {
    "Job": "spec.parallelism",
    "CronJob": "spec.jobTemplate.spec.parallelism",
    "DaemonSet": "spec",
}
_SUSPENDED = "It is suspended in its cluster. Remove its metadata.uid to see it run."
_RUNS = "It has pods in the input already. Give it another name to ask about a second one."
_CHANGED = "Its template asks for more than its pods have, and no rollout is simulated."
# The kinds whose manifests are needed again later.
_KEPT = ("PriorityClass", "RuntimeClass", "LimitRange", "DaemonSet", "PodDisruptionBudget")


@dataclass
class Batch:
    """What has been read, and not yet applied."""

    objects: list[tuple[Kind[Any], str, Any]] = field(default_factory=list)
    standing: list[Pod] = field(default_factory=list)
    arriving: list[Pod | Workload] = field(default_factory=list)
    kept: dict[str, dict[str, Manifest]] = field(default_factory=lambda: {x: {} for x in _KEPT})
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    # The pending pods among the errors, by `namespace/name`.
    refused: dict[str, str] = field(default_factory=dict)
    # For each workload, why it is not simulated. Empty if it is.
    causes: dict[Identity, str] = field(default_factory=dict)
    # The kinds that a server refused to list.
    unlisted: list[str] = field(default_factory=list)
    guessed_classes: set[str] = field(default_factory=set)


class ManifestLoader:
    def __init__(self, world: SimulatedCluster) -> None:
        self._world, self._serials = world, count(1)
        self.kept = {kind: Journaled[str, Manifest](world.cluster.journal) for kind in _KEPT}
        # The budgets that came without a status, and whether each has been counted yet.
        self._counted = Journaled[str, bool](world.cluster.journal)
        self.references = References(world)
        self._causes = Journaled[Identity, str](world.cluster.journal)

    @property
    def not_simulated(self) -> list[NotSimulated]:
        return [NotSimulated(*identity, cause) for identity, cause in sorted(self._causes.items())]

    def read(self, items: Iterable[Item], namespace: str = "default", at_least: int = 0) -> Batch:
        """Changes nothing. `namespace` is for the objects that name none.

        Each workload makes `at_least` so many pods, even if it has all of its own.
        """
        batch = Batch()
        now = self._world.timers.now
        reader = Reader(now, namespace, batch.warnings, batch.skipped, self._serials)
        late: dict[tuple[str, str], tuple[Item, Manifest]] = {}
        owners: list[Identity] = []
        floors: dict[Identity, int] = {}
        for item in self._expanded(items, reader, batch):
            try:
                found = reader.read(item)
                if isinstance(found, Pod):
                    batch.standing.append(found)
                    if late:
                        late.pop(("Pod", found.key), None)
                elif found is None:
                    continue
                elif isinstance(found, tuple):
                    batch.objects.append(found)
                elif item.kind == AUTOSCALERS.name:
                    floors |= {} if item.stored else floor_of(found)
                else:
                    key = self._take(item, found, batch)
                    if item.kind in WORKLOADS:
                        owners += filter(None, [controller_of(found)])
                        batch.causes[identity_of(found)] = _lack_of_template(item, found)
                    if item.kind == "Pod" or "template" in found.get("spec", ()):
                        late[item.kind, key] = item, found
            except ConfigError as error:
                self._refuse(item, error, reader, batch)
        # Pods come last, since their classes may stand anywhere.
        known = {kind: ChainMap(batch.kept[kind], self.kept[kind]) for kind in _KEPT}
        admission, origins = Admission(known), {}
        for (_, key), (item, manifest) in late.items():
            try:
                if item.kind == "Pod":
                    if not item.stored:
                        admission.admit(manifest)
                    pod = decoded(PODS, manifest)
                    (batch.standing if pod.node_name else batch.arriving).append(pod)
                else:
                    workload = Workload(manifest, at_least, stored=item.stored)
                    if floor := floors.get(identity_of(manifest)):
                        workload.scale_to(floor)
                    if item.kind == "Job" or (item.kind == "CronJob" and workload.lacking):
                        job = decoded(JOBS, manifest)
                        batch.objects.append(
                            (JOBS, key, job if item.stored else replace(job, uid=""))
                        )
                    origins[workload] = item
                    batch.arriving.append(workload)
            except ConfigError as error:
                self._refuse(item, error, reader, batch)
        if origins:
            self._check_workloads(origins, admission, reader, batch, rollouts=not at_least)
        if reader.custom:
            self._check_custom(reader.custom, owners, batch)
        batch.unlisted, batch.guessed_classes = reader.unlisted, admission.guessed
        return batch

    def _expanded(self, items: Iterable[Item], reader: Reader, batch: Batch) -> Iterator[Item]:
        """Operators' objects come last, once it is known whether they run already."""
        custom: dict[Identity, Item] = {}
        for item in items:
            if is_expanded(item):
                custom[reader.identity(item)] = item
            else:
                yield item
        running = Dependents(chain(self._world.pods(), batch.standing), (), ())
        for identity, item in custom.items():
            batch.causes[identity] = _RUNS if running.exist(identity) else ""
            try:
                yield from (
                    () if batch.causes[identity] else children_of(item, identity[1], batch.warnings)
                )
            except NotExpandedError as error:
                batch.causes[identity] = f"tenure does not simulate {error}."
            except ConfigError as error:
                batch.errors.append(line(item.origin, title(item), *error.args))
                batch.causes[identity] = batch.errors[-1]

    def _pods_after(self, batch: Batch) -> Iterator[Pod]:
        given = (each for each in (*batch.standing, *batch.arriving) if isinstance(each, Pod))
        yield from {pod.key: pod for pods in (self._world.pods(), given) for pod in pods}.values()

    def _check_custom(
        self, custom: list[CustomWorkload], owners: list[Identity], batch: Batch
    ) -> None:
        owners = owners + [owner for each in custom for owner in each.owners]
        given = {*batch.causes, *(each.identity for each in custom)}
        dependents = Dependents(self._pods_after(batch), owners, given)
        latest = {each.identity: each for each in custom}
        for identity, cause, running, _ in latest.values():
            if cause and running and dependents.exist(identity):
                batch.skipped[identity[0]] += 1
                cause = ""
            # Another group's kind may share its name with one that is read.
            batch.causes[identity] = cause or batch.causes.get(identity, "")

    def _take(self, item: Item, manifest: Manifest, batch: Batch) -> str:
        kind, meta = (
            kind_named(item.kind, item.api_version) or KINDS[item.kind],
            manifest["metadata"],
        )
        key: str = f"{meta['namespace']}/{meta['name']}" if kind.namespaced else meta["name"]
        if kind not in (PODS, JOBS) and kind in WATCHED:
            batch.objects.append((kind, key, decoded(kind, manifest)))
        if item.kind in _KEPT and (item.kind != "DaemonSet" or "template" in manifest["spec"]):
            batch.kept[item.kind][key] = manifest
        return key

    def _refuse(self, item: Item, error: ConfigError, reader: Reader, batch: Batch) -> None:
        message = line(item.origin, title(item), *error.args)
        batch.errors.append(message)
        if item.kind in WORKLOADS:
            batch.causes[reader.identity(item)] = message
        if stand_in := reader.salvage(item, message):
            if stand_in.node_name:
                batch.standing.append(stand_in)
            else:
                batch.refused[stand_in.key] = message

    def _check_workloads(
        self,
        origins: dict[Workload, Item],
        admission: Admission,
        reader: Reader,
        batch: Batch,
        *,
        rollouts: bool,
    ) -> None:
        sound, total, nodes = set(), 0, cache(partial(self._nodes_after, batch))
        for workload in claim_pods(list(origins), self._pods_after(batch)):
            identity, lacking = identity_of(workload.manifest), workload.lacking
            updated = rollouts and not workload.stored and bool(workload.living)
            if workload.suspended and not lacking and workload.kind == "Job":
                batch.causes[identity] = _SUSPENDED
            try:
                if lacking or workload.later or updated or workload.kind == "DaemonSet":
                    workload.do_without_classes(admission.known)
                    sample = workload.pod("0")
                    admission.admit(sample, f"{spec_path(workload.kind)}.template.spec")
                    pod = decoded(PODS, sample)
                    if updated and workload.outgrows(pod):
                        batch.causes[identity] = _CHANGED
                    if lacking and pod.node_name and pod.node_name not in nodes().table:
                        batch.causes[identity] = f"Its node {pod.node_name} is not in the input."
                    if workload.kind == "DaemonSet":
                        lacking = max(0, _hosts(pod, nodes()).size - len(workload.living))
                    if total + lacking > MOST_REPLICAS:
                        cause = f"the workloads would make more than {MOST_REPLICAS:,} pods"
                        raise ConfigError(_SIZED_BY.get(workload.kind, "spec.replicas"), cause)
                    total += lacking
                    sound.add(workload)
            except ConfigError as error:
                self._refuse(origins[workload], error, reader, batch)
                if workload.kind == "DaemonSet":
                    del batch.kept["DaemonSet"][f"{workload.namespace}/{workload.name}"]
        batch.arriving = [x for x in batch.arriving if isinstance(x, Pod) or x in sound]

    def _nodes_after(self, batch: Batch) -> Rows[Node]:
        """In a cluster of their own, since reading changes nothing."""
        scratch, given = Cluster(), (value for kind, _, value in batch.objects if kind is NODES)
        for node in (*self._world.cluster.nodes, *given):
            if node.name:
                scratch.put_node(node.name, node)
        return scratch.nodes.all()

    def apply(self, batch: Batch, *, updating: bool = False) -> list[Pod]:
        """Returns the pods that it leaves pending.

        A pod replaces one of its name or, when `updating`, is a new version of it.
        """
        world = self._world
        for name, manifests in batch.kept.items():
            self.kept[name].update(manifests)
        for key, manifest in batch.kept[DISRUPTION_BUDGETS.name].items():
            self._counted.pop(key, None)
            if "disruptionsAllowed" not in manifest.get("status", {}):
                self._counted[key] = False
        for identity, cause in batch.causes.items():
            self._causes.pop(identity, None)
            if cause:
                self._causes[identity] = cause
        self.references.unlisted.update(dict.fromkeys(batch.unlisted))
        self.references.guessed_classes.update(dict.fromkeys(batch.guessed_classes))
        for kind, key, value in batch.objects:
            world.put(kind, key, value)
            if kind is NAMESPACES:
                self.references.namespaces.pop(key, None)
        put = partial(self._put, updating=updating)
        for pod in batch.standing:
            put(pod)
        arrived: list[Pod] = []
        coming = {each.key for each in batch.arriving if isinstance(each, Pod)}
        # A node's daemons are there before any other pod.
        for found in sorted(batch.arriving, key=lambda x: getattr(x, "kind", "") != "DaemonSet"):
            arrived += map(put, [found] if isinstance(found, Pod) else self._made_by(found, coming))
        self.count_budgets()
        return [pod for pod in arrived if pod.uid in world.engine.queue.pods]

    def _put(self, pod: Pod, *, updating: bool = False) -> Pod:
        world = self._world
        if self._causes:
            self._causes.pop(("Pod", pod.namespace, pod.name), None)
        if (old := world.pod(pod.key)) and updating:
            lasting = ("uid", "stage", "node_name", "created_at", "scheduled_at", "started_at")
            pod = replace(pod, **{name: getattr(old, name) for name in lasting})
        elif old:
            world.remove_pod(old)
        if not (old and updating) and world.by_uid(pod.uid):
            # A copy of another pod's manifest, with a new name.
            pod = replace(pod, uid=made_up_uid("Pod", pod.key))
        if pod.namespace not in world.cluster.objects(NAMESPACES):
            world.put(NAMESPACES, pod.namespace, {NAME_LABEL: pod.namespace})
            self.references.namespaces[pod.namespace] = None
        world.put_pod(pod)
        return pod

    def _made_by(self, workload: Workload, coming: set[str]) -> Iterable[Pod]:
        """`coming` has the names of given pods, which would replace any made under them."""
        world, uid = self._world, workload.manifest["metadata"]["uid"]
        self.references.runtime_classes[uid] = workload.missing_runtime_class
        if workload.kind == "DaemonSet":
            served = {name for pod in workload.living for name in _served_by(pod)}
            return [pod for name, pod in self.daemons(workload).items() if name not in served]
        if workload.kind == "Deployment":
            kind, manifest = KINDS["ReplicaSet"], workload.replica_set
            key = f"{workload.namespace}/{manifest['metadata']['name']}"
            world.put(kind, key, decoded(kind, manifest))
        admitted = partial(self._admitted, Admission(self.kept))
        return (
            self._with_claims(admitted(manifest), workload)
            for manifest in workload.missing(lambda key: key in coming or bool(world.pod(key)))
        )

    def _with_claims(self, pod: Pod, workload: Workload) -> Pod:
        for name, demand in workload.claim_templates.items():
            self._world.controllers.make_claim(f"{pod.namespace}/{name}-{pod.name}", demand)
        return pod

    def daemons(self, daemon_set: Workload, node_name: str = "") -> dict[str, Pod]:
        """Its pod for each node that is to run one, or for just this node."""
        admitted = partial(self._admitted, Admission(self.kept))
        sample, table = admitted(daemon_set.pod("0")), self._world.cluster.nodes
        if "deletionTimestamp" in daemon_set.manifest["metadata"]:
            return {}
        nodes = table.rows([node_name]) if node_name else table.all()
        names = (x.name for x in _hosts(sample, nodes) if sample.node_name in ("", x.name))
        return {name: self._renamed(admitted(daemon_set.daemon(name))) for name in names}

    def _renamed(self, daemon: Pod) -> Pod:
        """The set `a` on the node `b-c` and the set `a-b` on the node `c` come to one name."""
        while (other := self._world.pod(daemon.key)) and other.controller != daemon.controller:
            daemon = replace(daemon, name=f"{daemon.name}-x")
        return daemon

    def _admitted(self, admission: Admission, manifest: Manifest) -> Pod:
        admission.admit(manifest)
        pod, now = decoded(PODS, manifest), self._world.timers.now
        uid, scheduled_at = made_up_uid("Pod", pod.key), now if pod.node_name else math.inf
        return replace(pod, uid=uid, created_at=now, scheduled_at=scheduled_at)

    def count_budgets(self) -> None:
        """Work out what each budget allows whose status no controller has written."""
        world = self._world
        if not (self._counted or world.notes_moves):
            return
        moved = list(world.moved.values())
        world.moved.clear()
        world.notes_moves = world.notes_moves or bool(self._counted)
        for key, counted in list(self._counted.items()):
            budget = world.cluster.objects(DISRUPTION_BUDGETS).get(key)
            near = (pod for pod in moved if budget and pod.namespace == budget.namespace)
            if budget and (not counted or any(selects(budget.selector, x.labels) for x in near)):
                manifest, self._counted[key] = self.kept[DISRUPTION_BUDGETS.name][key], True
                allowed = allowed_by(manifest, world.cluster, world.pending())
                world.put(DISRUPTION_BUDGETS, key, replace(budget, disruptions_allowed=allowed))


def _lack_of_template(item: Item, workload: Manifest) -> str:
    """A snapshot keeps only the selectors of ReplicaSets and the like, beside their pods."""
    spec = workload["spec"]
    lacks = not item.stored and "template" not in spec and spec.get("replicas") != 0
    return "It has no spec.template." * lacks


def _hosts(daemon: Pod, nodes: Rows[Node]) -> Rows[Node]:
    """Those that it selects and tolerates."""
    welcome = ~columns.repelling(nodes, daemon.spec.tolerations)
    return nodes.only(meeting(nodes, *demands(daemon)) & welcome & nodes.flags(columns.present))


def _served_by(daemon: Pod) -> set[str]:
    """Until it is bound, its affinity names its node."""
    pinned = named_nodes(daemon.spec.affinity.node_affinity.required) or set()
    return {daemon.node_name} if daemon.node_name else pinned
