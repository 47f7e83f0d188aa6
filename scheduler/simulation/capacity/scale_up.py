"""How many nodes like a template the pending pods need. It packs first-fit, largest first."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import count, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.framework.reports import Report, Scheduled
from scheduler.manifests.workloads import Workload
from scheduler.objects.devices import RESOURCE_SLICES, ResourceSlice
from scheduler.objects.node import HOSTNAME, NODES, Node
from scheduler.objects.placement import NodeAffinity, repels
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import selects
from scheduler.objects.storage import CSI_NODES, CsiNode
from scheduler.simulation.capacity.drain import largest_first, why_unpacked
from scheduler.simulation.capacity.findings import ScaleUp, Unhelped
from scheduler.simulation.capacity.out_of_line import out_of_line
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.render.sections import listed
from scheduler.simulation.verdicts import verdicts
from scheduler.simulation.world import SimulatedCluster


def _daemon_set(pod: Pod) -> str:
    owner = pod.controller
    return f"{pod.namespace}/{owner.name}" if owner and owner.kind == "DaemonSet" else ""


def _lines(units: list[list[Pod]]) -> list[list[list[Pod]]]:
    """Puts together the gangs, or the single pods, that ask for the same."""
    lines: dict[object, list[list[Pod]]] = {}
    for unit in units:
        shape = tuple((x.namespace, x.spec, tuple(x.requests.amounts.items())) for x in unit)
        lines.setdefault(shape, []).append(unit)
    return list(lines.values())


def _drivers(node: Node, objects: Iterable[object]) -> list[CsiNode | ResourceSlice]:
    """What the node's storage and device drivers publish."""
    return [
        each
        for each in objects
        if (isinstance(each, CsiNode) and each.name == node.name)
        or (isinstance(each, ResourceSlice) and each.node_name == node.name)
    ]


class NodeTemplate(NamedTuple):
    node: Node
    # The other objects in its file, such as its ResourceSlices.
    objects: list[object]


class NodeAdder:
    def __init__(
        self, world: SimulatedCluster, loader: ManifestLoader, template: NodeTemplate
    ) -> None:
        self._world, self._loader, self._template = world, loader, template.node
        # The template may be a copy of a node whose drivers are in the cluster.
        objects = world.cluster.objects
        there = [*objects(CSI_NODES).values(), *objects(RESOURCE_SLICES).values()]
        self._drivers = _drivers(template.node, template.objects) or _drivers(template.node, there)
        self._added = self._placed = 0
        self.warnings: set[str] = set()
        # By UID, the pods that join the queue once that one is placed.
        self._followers: dict[str, list[Pod]] = {}
        known = loader.kept["DaemonSet"]
        self._daemon_sets = [Workload(known[key]) for key in sorted(known)]
        # For a DaemonSet that is not in the input, one of its pods has to do as the template.
        owned = {key: pod for pod in world.cluster.pods if (key := _daemon_set(pod))}
        self._samples = [pod for key, pod in sorted(owned.items()) if key not in known]

    def scale_up(self, progress: Callable[[str], object]) -> ScaleUp:
        """Adds them to the simulation."""
        world = self._world
        waiting = world.pending()
        for pod in waiting:
            world.remove_pod(pod)
        with world.reporting_to(self._hear), out_of_line(world, waiting):
            self._pack_all(waiting, progress)
        with world.what_if():
            name, daemons = self._add_node(self._added)
            unhelped = [
                Unhelped(pod.namespace, pod.name, self._reasons(pod, name))
                for pod in waiting
                if pod.uid in world.engine.queue.pods
            ]
        for pod in waiting:
            if pod.uid in world.engine.queue.pods:
                world.remove_pod(pod)
                world.put_pod(pod)
        world.run()
        guessed = sorted(set(daemons) & set(map(_daemon_set, self._samples)))
        note = (
            "These DaemonSets are not in the input, so one pod stands for each, without its "
            f"node affinity: {listed(guessed)}."
        )
        notes = [note] * bool(guessed and self._added)
        return ScaleUp(self._template.name, self._added, daemons, unhelped, notes)

    def _pack_all(self, waiting: list[Pod], progress: Callable[[str], object]) -> None:
        pods, gangs = largest_first(waiting, self._template), dict[str, list[Pod]]()
        for pod in pods:
            gangs.setdefault(pod.group, []).append(pod)
        singles = [[pod] for pod in gangs.pop("", ())]
        # Gangs first, so that single pods fill the gaps that they leave.
        for units in (list(gangs.values()), singles):
            # Only the first of each line is queued, or each new node would cost a cycle for all.
            for line in _lines(units):
                self._followers |= {ahead[0].uid: unit for ahead, unit in pairwise(line)}
                self._queue(line[0])
            self._pack(progress)
        # One that was stuck behind another may differ from it in its labels.
        self._queue(pods)
        self._pack(progress)

    def _queue(self, pods: list[Pod]) -> None:
        for pod in pods:
            if self._world.by_uid(pod.uid) is None:
                self._world.put_pod(pod)

    def _hear(self, report: Report) -> None:
        if isinstance(report, Scheduled):
            self._placed += 1
            self._queue(self._followers.get(report.pod.uid, []))

    def _pack(self, progress: Callable[[str], object]) -> None:
        self._world.run()
        while needed := self._grow():
            self._added += needed
            progress(f"adding node {self._added:,}")

    def _reasons(self, pod: Pod, node_name: str) -> list[str]:
        (verdict,) = verdicts(self._world.profile_of(pod), pod, node_name)
        return list(verdict.reasons) or [why_unpacked(self._world, pod)]

    def _grow(self) -> int:
        """Add the fewest nodes that let some pod start. A gang may need many at once."""
        world, helps = self._world, self._helps
        if helps(1, keep=True):
            return 1
        gangs = (world.cluster.groups.gang(pod.group) for pod in world.pending())
        most = max((gang.lacking for gang in gangs if gang), default=0)
        most = min(most, len(world.engine.queue.pods))
        if most < 2 or not helps(most):
            return 0
        needed = bisect_left(range(most), True, lo=2, key=helps)
        return needed * helps(needed, keep=True)

    def _helps(self, number: int, *, keep: bool = False) -> bool:
        world, before = self._world, self._placed
        world.engine.fork()
        for i in range(number):
            self._add_node(self._added + i)
        world.run()
        helped = self._placed > before
        if helped and keep:
            world.cluster.journal.commit()
        else:
            world.engine.revert()
        return helped

    def _add_node(self, added: int) -> tuple[str, list[str]]:
        """Returns its name, and the DaemonSets that run there."""
        world, template = self._world, self._template
        names = (f"{template.name}-{n}" for n in count(added + 1))
        name = next(each for each in names if each not in world.cluster.nodes)
        labels = {key: name if x == template.name else x for key, x in template.labels.items()}
        labels[HOSTNAME] = name
        # The template may be a copy of a node that is cordoned or unwell.
        taints = tuple(x for x in template.taints if not x.key.startswith("node.kubernetes.io/"))
        node = replace(template, name=name, labels=labels, taints=taints, unschedulable=False)
        world.put(NODES, name, node)
        for each in self._drivers:
            if isinstance(each, CsiNode):
                world.put(CSI_NODES, name, replace(each, name=name))
            else:
                own = {"name": f"{name}-{each.name}", "pool": f"{name}-{each.pool}"}
                devices = tuple(replace(x, node_name=name) for x in each.devices)
                copy = replace(each, node_name=name, devices=devices, **own)
                world.put(RESOURCE_SLICES, copy.name, copy)
        daemons = [pod for x in self._daemon_sets for pod in self._loader.daemons(x, name).values()]
        daemons += [
            _unpinned(pod, name)
            for pod in self._samples
            if selects(pod.spec.node_selector, labels)
            and not repels(node.taints, pod.spec.tolerations)
        ]
        running = []
        for pod in daemons:
            if verdict := verdicts(world.profile_of(pod), pod, name)[0]:
                world.put_pod(pod.bound_to(name, world.timers.now))
                running.append(_daemon_set(pod))
            else:
                why = ", ".join(verdict.reasons)
                self.warnings.add(f"DaemonSet {_daemon_set(pod)} does not fit a new node: {why}")
        return name, sorted(running)


def _unpinned(daemon: Pod, node_name: str) -> Pod:
    affinity = replace(daemon.spec.affinity, node_affinity=NodeAffinity())
    name, spec = f"{daemon.name}-{node_name}", replace(daemon.spec, affinity=affinity)
    return replace(daemon, uid=f"{daemon.uid}-{node_name}", name=name, spec=spec, node_name="")
