"""`tenure simulate`: place what is pending, then drain, then scale up, then scale down."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from scheduler.config.errors import ConfigError, unknown
from scheduler.config.load import Config
from scheduler.framework.reports import Notice, Preempted, Rejected, Report, Scheduled
from scheduler.manifests.sources import Item, from_paths
from scheduler.objects.groups.pod_group import HOW_TO_JOIN, POD_GROUPS
from scheduler.objects.meta import rfc3339
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod
from scheduler.simulation.capacity.drain import Drainer, unowned
from scheduler.simulation.capacity.findings import (
    Amounts,
    Drain,
    EvictedPod,
    Findings,
    Gpus,
    IdleGpus,
    NodeLoad,
    PodFate,
    Usage,
    Utilization,
)
from scheduler.simulation.capacity.out_of_line import out_of_line
from scheduler.simulation.capacity.packing import idle_gpus, racks
from scheduler.simulation.capacity.scale_down import scale_down
from scheduler.simulation.capacity.scale_up import NodeAdder, NodeTemplate
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.load.references import Dependence, assumptions
from scheduler.simulation.render.sections import counted, listed
from scheduler.simulation.world import SimulatedCluster

_Loads = dict[str, tuple[Amounts, Amounts]]


class Simulator:
    def __init__(self, config: Config, now: float, progress: Callable[[str], object]) -> None:
        # It says where pods end up, and not when, so no victim takes time to go.
        self.world = SimulatedCluster(config, now, self._hear, instant_grace=math.inf)
        self._progress = progress
        self.loader = ManifestLoader(self.world)
        self.findings = Findings(rfc3339(now), [], [], [], [])
        self._refused: dict[str, str] = {}
        self._decided = 0
        self._missing: list[Dependence] = []

    def _hear(self, report: Report) -> None:
        match report:
            case Scheduled() | Rejected() if not self.world.cluster.journal.depth:
                self._decided += 1
                self._progress(f"{self._decided:,} decisions made")
            case Preempted(victim, preemptor):
                evicted = EvictedPod(victim.namespace, victim.name, victim.node_name, preemptor.key)
                self.findings.evictions.append(evicted)
                self._missing += self.loader.references.of_disruption(victim, preemptor)
            case Notice():
                self.findings.warnings.append(str(report))

    def load(
        self, items: Iterable[Item], namespace: str = "default", at_least: int = 0
    ) -> list[Pod]:
        """Returns the pods that it leaves pending."""
        self._progress("reading")
        batch, findings = self.loader.read(items, namespace, at_least), self.findings
        findings.errors += batch.errors
        findings.warnings += batch.warnings
        findings.skipped = dict(sorted((Counter(findings.skipped) + batch.skipped).items()))
        self._refused |= batch.refused
        arrived = self.loader.apply(batch)
        findings.not_simulated = self.loader.not_simulated
        self.world.quotas()
        self.world.hear_reports()
        return arrived

    def template(self, path: Path) -> NodeTemplate:
        batch = self.loader.read(from_paths([path]))
        nodes: list[Node] = [value for kind, _, value in batch.objects if kind is NODES]
        if batch.errors:
            raise ConfigError(batch.errors[0])
        if len(nodes) != 1:
            raise ConfigError(str(path), f"has {len(nodes)} Nodes; a template is one")
        self.findings.warnings += batch.warnings
        return NodeTemplate(nodes[0], [value for _, _, value in batch.objects])

    def run(self, drains: Sequence[str], template: NodeTemplate | None, shrink: bool) -> Findings:
        world, findings, drainer = self.world, self.findings, Drainer(self.world, self.loader)
        world.engine.catch_up()
        drains, before = list(dict.fromkeys(drains)), self._loads()
        gpus_before, racks_before = idle_gpus(world), racks(world)
        for name in drains:
            if name not in before:
                raise ConfigError("--drain", unknown("node", name, before, advice=""))
            drainer.cordon(name)
        if lost := sorted({pod.node_name for pod in world.cluster.pods} - before.keys()):
            findings.warnings.append(
                f"pods stand on nodes that are not in the input: {listed(lost)}"
            )
        for key, group in world.cluster.objects(POD_GROUPS).items():
            if not (group.status.phase or key in world.cluster.groups.members):
                findings.warnings.append(f"No pod has joined the PodGroup {key}. {HOW_TO_JOIN}")
        asked = {pod.key: pod for pod in world.pending()}
        world.run()
        self.loader.count_budgets()
        leaving = {name: drainer.movable(name) for name in drains}
        for name, pods in leaving.items():
            objections = [*drainer.spend_budgets(pods), *drainer.protections(pods)]
            findings.drains.append(Drain(name, [], objections, unowned(pods)))
            asked = {pod.key: pod for pod in pods} | asked
            drainer.close(name)
        disrupted = [pod for pods in leaving.values() for pod in pods]
        drainer.recreate(disrupted)
        with out_of_line(world, disrupted):
            world.run()
        for drain in findings.drains:
            keys = {pod.key for pod in leaving[drain.node]}
            if victims := sum(each.preemptor in keys for each in findings.evictions):
                drain.notes.insert(0, f"They preempt {counted(victims, 'pod')}: see Evicted.")
        if template:
            adder = NodeAdder(world, self.loader, template)
            findings.scale_up = adder.scale_up(self._progress)
            findings.warnings += sorted(adder.warnings)
        messages = {pod.key: world.message(pod) for pod in world.pending()}
        for drain in findings.drains:
            drain.stranded = [pod.key for pod in leaving[drain.node] if pod.key in messages]
        if shrink:
            stuck = {each.node for each in findings.drains if each.stranded or each.objections}
            findings.scale_down, moved = scale_down(world, drainer, asked, stuck, self._progress)
            disrupted += moved
        self._tell_assumptions(list(asked.values()), disrupted, before)
        self._tell_fates(asked, messages)
        self._tell_loads(before, drains, racks_before | racks(world))
        self._tell_gpus(gpus_before)
        findings.quotas = world.quotas()
        return findings

    def _tell_assumptions(self, asked: list[Pod], disrupted: list[Pod], before: _Loads) -> None:
        references, cluster = self.loader.references, self.world.cluster
        # With the DaemonSets' pods, which nobody asked about.
        on_new_nodes = [
            pod for x in cluster.node_names() if x not in before for pod in cluster.pods_on(x)
        ]
        found = self._missing + references.of_placement(asked + disrupted + on_new_nodes)
        found += [each for pod in disrupted for each in references.of_disruption(pod)]
        found += [(x, pod.key) for x in references.all_of("DaemonSet") for pod in on_new_nodes]
        self.findings.assumptions = assumptions(found)

    def _tell_fates(self, asked: dict[str, Pod], messages: dict[str, str]) -> None:
        evicted = {f"{x.namespace}/{x.name}": x for x in self.findings.evictions}
        for key, pod in asked.items():
            node = now.node_name if (now := self.world.pod(key)) else ""
            if node:
                message = f"Successfully assigned {key} to {node}"
            elif key in evicted:
                message = f"It was placed, and then evicted for {evicted[key].preemptor}."
            elif key in messages:
                message = messages[key]
            else:
                # A DaemonSet's pod, which went with its node.
                continue
            fate = PodFate(pod.namespace, pod.name, node or None, message, pod.node_name or None)
            self.findings.pods.append(fate)
        for key, error in self._refused.items():
            namespace, _, name = key.partition("/")
            self.findings.pods.append(PodFate(namespace, name, None, error))

    def _loads(self) -> _Loads:
        """What each node offers, and what is asked of it."""
        cluster = self.world.cluster
        return {
            node.name: (node.allocatable, dict(sorted(load.requested.items())))
            for node, load in zip(cluster.nodes, cluster.loads, strict=True)
            if node.name
        }

    def _tell_loads(self, before: _Loads, drains: Sequence[str], rack_of: dict[str, str]) -> None:
        after, nothing = self._loads(), (Amounts(), Amounts())
        for name, (allocatable, _) in sorted((after | before).items()):
            was, now = (each.get(name, nothing)[1] for each in (before, after))
            load = NodeLoad(name, "kept", allocatable, was, now, rack_of.get(name))
            if name in drains:
                load.state = "drained"
            elif name not in before or name not in after:
                load.state = "removed" if name in before else "added"
            self.findings.nodes.append(load)
        staying = {name: load for name, load in after.items() if name not in drains}
        asked = {name for _, requested in (*before.values(), *after.values()) for name in requested}
        devices = {x for offered, _ in (before | after).values() for x in offered if "/" in x}
        for resource in dict.fromkeys(("cpu", "memory", "pods", *sorted(asked | devices))):
            usages = (_usage(loads, resource) for loads in (before, staying))
            self.findings.utilization.append(Utilization(resource, *usages))

    def _tell_gpus(self, before: dict[str, IdleGpus]) -> None:
        after = idle_gpus(self.world)
        self.findings.gpus = [
            Gpus(resource, *(each.get(resource, IdleGpus()) for each in (before, after)))
            for resource in sorted(before | after)
        ]


def _usage(loads: _Loads, resource: str) -> Usage:
    return Usage(*(sum(load[side].get(resource, 0) for load in loads.values()) for side in (1, 0)))
