"""How many nodes like a template the pending pods need. It packs first-fit, largest first."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import count

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.manifests.workloads import Workload
from scheduler.objects.node import NODES, Node
from scheduler.objects.placement import NodeAffinity, repels
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import selects
from scheduler.simulation.core import Core
from scheduler.simulation.findings import ScaleUp, Unhelped
from scheduler.simulation.intake import Intake
from scheduler.simulation.moving import largest_first
from scheduler.simulation.verdicts import verdicts

_HOSTNAME = "kubernetes.io/hostname"


def _daemon_set(pod: Pod) -> str:
    owner = pod.controller
    return f"{pod.namespace}/{owner.name}" if owner and owner.kind == "DaemonSet" else ""


class Grower:
    def __init__(self, core: Core, intake: Intake, template: Node) -> None:
        self._core, self._intake, self._template = core, intake, template
        known = intake.kept["DaemonSet"]
        self._daemon_sets = [Workload(known[key]) for key in sorted(known)]
        # For a DaemonSet that is not in the input, one of its pods has to do as the template.
        owned = {key: pod for pod in core.cluster.pods if (key := _daemon_set(pod))}
        self._samples = [pod for key, pod in sorted(owned.items()) if key not in known]

    def scale_up(self, progress: Callable[[str], object]) -> ScaleUp:
        """Adds them to the simulation."""
        core, added = self._core, 0
        waiting = core.pending()
        for pod in waiting:
            core.remove_pod(pod)
        for pod in largest_first(waiting, self._template):
            core.put_pod(pod)
        core.run()
        while needed := self._grow(added):
            added += needed
            progress(f"adding node {added:,}")
        with core.what_if():
            name, daemons = self._add_node(added)
            unhelped = [
                Unhelped(pod.namespace, pod.name, self._reasons(pod, name))
                for pod in sorted(core.pending(), key=columns.name)
            ]
        for pod in waiting:
            if pod.uid in core.engine.queue.entries:
                core.remove_pod(pod)
                core.put_pod(pod)
        core.run()
        return ScaleUp(self._template.name, added, daemons, unhelped)

    def _reasons(self, pod: Pod, node_name: str) -> list[str]:
        (verdict,) = verdicts(self._core.profile_of(pod), pod, node_name)
        return list(verdict.reasons) or [self._core.message(pod)]

    def _grow(self, added: int) -> int:
        """Add the fewest nodes that let some pod start. A gang may need many at once."""
        core, helps = self._core, partial(self._helps, added)
        if helps(1, keep=True):
            return 1
        gangs = (core.cluster.gang(pod.group) for pod in core.pending())
        most = max((gang.lacking for gang in gangs if gang), default=0)
        most = min(most, len(core.engine.queue.entries))
        if most < 2 or not helps(most):
            return 0
        needed = bisect_left(range(most), True, lo=2, key=helps)
        return needed * helps(needed, keep=True)

    def _helps(self, added: int, number: int, *, keep: bool = False) -> bool:
        core, before = self._core, len(self._core.engine.queue.entries)
        core.engine.fork()
        for i in range(number):
            self._add_node(added + i)
        core.run()
        helped = len(core.engine.queue.entries) < before
        if helped and keep:
            core.cluster.journal.commit()
        else:
            core.engine.revert()
        return helped

    def _add_node(self, added: int) -> tuple[str, list[str]]:
        """Returns its name, and the DaemonSets that run there."""
        core, template = self._core, self._template
        names = (f"{template.name}-{n}" for n in count(added + 1))
        name = next(each for each in names if each not in core.cluster.nodes)
        labels = template.labels | {_HOSTNAME: name}
        node = replace(template, name=name, labels=labels, unschedulable=False)
        core.put(NODES, name, node)
        daemons = [pod for x in self._daemon_sets for pod in self._intake.daemons(x, name).values()]
        daemons += [
            _unpinned(pod, name)
            for pod in self._samples
            if selects(pod.spec.node_selector, labels)
            and not repels(node.taints, pod.spec.tolerations)
        ]
        running = []
        for pod in daemons:
            if verdicts(core.profile_of(pod), pod, name)[0]:
                core.put_pod(replace(pod, node_name=name, scheduled_at=core.clock.now))
                running.append(_daemon_set(pod))
        return name, sorted(running)


def _unpinned(daemon: Pod, node_name: str) -> Pod:
    affinity = replace(daemon.spec.affinity, node_affinity=NodeAffinity())
    name, spec = f"{daemon.name}-{node_name}", replace(daemon.spec, affinity=affinity)
    return replace(daemon, uid=f"{daemon.uid}-{node_name}", name=name, spec=spec, node_name="")
