"""The pods and gangs of a table's jobs, made without manifests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from scheduler.config.errors import ConfigError
from scheduler.objects.groups.pod_group import LABEL, POD_GROUPS
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.meta import Reference
from scheduler.objects.node import Node
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.placement import Toleration
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.pod_fields import Container, PodSpec, PodStatus, Resources
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.requests import Requests, pod_requests
from scheduler.simulation.load.loader import MOST_REPLICAS
from scheduler.simulation.load.references import NAME_LABEL
from scheduler.simulation.replay.arrival import Arrival
from scheduler.simulation.replay.table.job import TableJob
from scheduler.simulation.replay.timing import Timing
from scheduler.simulation.world import SimulatedCluster

_NOT_IN_A_NAME = re.compile(r"[^-a-z0-9]+")
# GPUs, millicores and bytes of memory.
_Size = tuple[int, ...]


def _valid(text: str, otherwise: str) -> str:
    return _NOT_IN_A_NAME.sub("-", text.lower())[:63].strip("-") or otherwise


class _Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}-{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def _namespaces(teams: Iterable[str]) -> dict[str, str]:
    """A team whose name is a valid namespace keeps it."""
    names = _Names()
    ordered = sorted(set(teams), key=lambda team: (_valid(team, "") != team, team))
    return {team: names.take(_valid(team, "team")) for team in ordered}


def _gpu_resource(nodes: Sequence[Node]) -> str:
    offered = Counter[str]()
    for node in nodes:
        offered.update({x: n for x, n in node.allocatable.items() if x.endswith("/gpu")})
    return max(sorted(offered), key=offered.__getitem__, default="nvidia.com/gpu")


def _members(job: _Size, nodes: Counter[_Size]) -> int:
    """The fewest nodes that hold the job in equal parts, of a size that there are enough of."""
    needs = Counter[int]()
    for node, count in nodes.items():
        asked = [(x, offered) for x, offered in zip(job, node, strict=True) if x]
        if all(offered for _, offered in asked):
            needs[max((-(-x // offered) for x, offered in asked), default=1)] += count
    enough = (n for n in sorted(needs) if n <= sum(needs[x] for x in needs if x <= n))
    return next(enough, min(needs, default=1))


def _requests(gpu: str, gpus: int, cpu: int, memory: int) -> Requests:
    amounts = (gpu, gpus, ""), ("cpu", cpu, "m"), ("memory", memory, "")
    resources = Resources({name: f"{x}{unit}" for name, x, unit in amounts if x})
    return pod_requests(PodSpec((Container(resources=resources),)), PodStatus())


def arrivals_of(
    jobs: Sequence[TableJob], world: SimulatedCluster, taken: Iterable[str]
) -> Iterator[Arrival]:
    """The first job comes now. `taken` has other pods' keys. Raises ConfigError."""
    nodes = [each for each in world.cluster.nodes if each.name]
    gpu = _gpu_resource(nodes)
    sizes = Counter(tuple(x.allocatable.get(n, 0) for n in (gpu, "cpu", "memory")) for x in nodes)
    # A table cannot say so, and the nodes that are meant for such jobs often have these taints.
    tolerations = tuple(Toleration(key, "Exists", "", "NoSchedule") for key in (gpu, "tenure/pool"))
    members = cache(lambda size: _members(size, sizes))
    requests = cache(lambda *size: _requests(gpu, *size))
    by_name = sorted(world.cluster.objects(PRIORITY_CLASSES).items(), reverse=True)
    classes = {each.value: name for name, each in by_name}
    spec = cache(
        lambda priority, limit: Spec(
            world.profile.name,
            priority,
            classes.get(priority, ""),
            deadline_seconds=limit,
            completes=True,
            tolerations=tolerations,
        )
    )
    namespaces = _namespaces(job.team or "default" for job in jobs)
    for namespace in namespaces.values():
        if namespace not in world.cluster.objects(NAMESPACES):
            world.put(NAMESPACES, namespace, {NAME_LABEL: namespace})
    keys, groups = _Names(taken), _Names(world.cluster.objects(POD_GROUPS))
    offset, total = world.timers.now - min(job.submit for job in jobs), 0
    no_labels: dict[str, str] = {}
    for job in jobs:
        size, team = (job.gpus, job.cpu, job.memory), job.team or "default"
        count, namespace = max(job.nodes, members(size)), namespaces[team]
        if (total := total + count) > MOST_REPLICAS:
            cause = f"with it, the jobs would make more than {MOST_REPLICAS:,} pods"
            raise ConfigError(f"job {job.name}", cause)
        key, created = f"{namespace}/{_valid(job.name, 'job')}", job.submit + offset
        group, labels = None, no_labels
        if count > 1:
            key = groups.take(key)
            name = key.partition("/")[2]
            reference = Reference(POD_GROUPS.api_version, POD_GROUPS.name, name, key, namespace)
            group, labels = GroupSpec(key, reference, count, created_at=created), {LABEL: name}
        for n in range(count):
            pod = Pod(
                "",
                namespace,
                keys.take(f"{key}-{n}" if group else key).partition("/")[2],
                spec(job.priority, job.limit),
                requests(*(x // count + (n < x % count) for x in size)),
                labels,
                group=key if group else "",
                created_at=created,
            )
            yield Arrival(pod, Timing(duration=job.duration), group=group, job=job.name, team=team)
