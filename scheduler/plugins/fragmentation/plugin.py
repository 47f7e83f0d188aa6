from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.handle import Handle
from scheduler.framework.points import MAX_SCORE, Args, Packing
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_extended
from scheduler.plugins.dynamic_resources.counts import DeviceCounts
from scheduler.plugins.dynamic_resources.inventory import is_partition
from scheduler.plugins.dynamic_resources.plugin import dynamic_resources
from scheduler.plugins.fragmentation.shapes import SeenShapes, gpus_asked
from scheduler.plugins.fragmentation.shares import WHOLE, SharedCards
from scheduler.plugins.fragmentation.stranding import PodShape, Stranding
from scheduler.plugins.node_affinity import in_pool
from scheduler.plugins.topology.racks import rack_levels
from scheduler.plugins.topology.tree import Tree

# As if this share of pods wanted a whole node, even while none has been seen.
_WHOLE_NODES = 0.01
# What breaks ties, each far smaller than the one before: a node's idle GPUs, then its rack's.
_NODE, _RACK = 1e-4, 1e-6
_MOST_CLASSES = 8


class GpuUsage(NamedTuple):
    """Of the profile's nodes that are not cordoned."""

    # An extended resource, or a DeviceClass.
    resource: str
    idle: int
    stranded: float
    free_nodes: int


def _offered_gpus(nodes: Rows[Node]) -> list[str]:
    """These count even before any pod asks for them."""
    named = (x for x in nodes.keys(columns.offered) if is_extended(x) and x.endswith("/gpu"))
    return sorted(x for x in named if nodes.ints(columns.allocatable, x).any())


def _schedulable(node: Node) -> bool:
    return columns.present(node) and not node.unschedulable


class Fragmentation(Packing):
    """Prefers the node on which the pod strands the fewest GPUs."""

    points = ("preScore", "score")

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._seen, self._counts = handle.observer(SeenShapes), handle.observer(DeviceCounts)
        self._tables: dict[str, tuple[Counter[PodShape], int, Stranding]] = {}

    def _resources(self) -> list[str]:
        return [*dict.fromkeys([*self._seen.shapes, *self.cluster.nodes.derived(_offered_gpus)])]

    def _cards(self, resource: str) -> SharedCards | None:
        return None if "/" in resource else SharedCards.of(self._counts.devices, resource)

    def _supply(self, resource: str, cards: SharedCards | None) -> tuple[Ints, Ints]:
        """For every node: its idle GPUs, and all."""
        if cards:
            idle, total = cards.per_node(cards.free), cards.per_node(cards.free * 0 + WHOLE)
            return idle.astype(np.int64), total.astype(np.int64)
        if "/" not in resource:
            return self._counts.own(resource)
        nodes = View(self.cluster)
        return nodes.free(resource), nodes.allocatable(resource)

    def _stranding(self, resource: str) -> Stranding | None:
        every, nodes = self._seen.shapes, self.cluster.nodes
        if not (shapes := every.get(resource)):
            return None
        known = self._tables.get(resource)
        if not (known and known[0] is shapes and known[1] == nodes.version):
            self._tables = {name: each for name, each in self._tables.items() if name in every}
            known = self._tables[resource] = shapes, nodes.version, Stranding(shapes, nodes.all())
        return known[2]

    def pack(self, pod: Pod, nodes: View) -> Floats | None:
        if not (resources := self._resources()):
            return None
        asked, harm = gpus_asked(self._counts.devices, pod), np.zeros(nodes.size)
        for resource in dict.fromkeys([*resources, *list(asked)[:2]]):
            harm += self._harm(resource, asked.get(resource, 0), pod, nodes)
        if pod.resource_claims:
            harm += self._begins_a_card(pod, nodes)
        least, most = harm.min(), harm.max()
        return (most - harm) * (MAX_SCORE / (most - least)) if most > least else None

    def _begins_a_card(self, pod: Pod, nodes: View) -> Mask | bool:
        """The number of a card's partitions says little, so this goes before all else."""
        plugin, every = (
            dynamic_resources(self.handle.profile),
            self._counts.devices.inventory.devices,
        )
        if not (plugin and every.all().flags(is_partition).any()):
            return False
        check = plugin.device_filter(pod, int(nodes.numbers[0]))
        return check.needs_new_card(nodes) if check else False

    def _harm(self, resource: str, gpus: int, pod: Pod, nodes: View) -> Floats:
        """In whole nodes, so that resources that come in thousands weigh no more than others."""
        everywhere, totals = self._supply(resource, cards := self._cards(resource))
        rows, largest = nodes.numbers, max(1, int(totals.max()))
        idle, total = everywhere[rows].clip(0), totals[rows]
        # Large nodes are kept longest, for the pods that fit no others.
        cpus = View(self.cluster).allocatable("cpu")
        harm = _WHOLE_NODES * (idle == total) * idle * (cpus[rows] / max(1, cpus.max()))
        if gpus:
            harm += _NODE * idle
            for place, fullness in enumerate(self._racks(everywhere, totals)):
                harm += _RACK * 1e-2**place * largest * fullness[rows]
        else:
            # Otherwise such a pod spreads as ever.
            harm += _NODE * largest * ((idle > 0) + 0.5 * (total > 0))
        if stranding := self._stranding(resource):
            asked, amounts = View(self.cluster) if cards else nodes, pod.requests.amounts
            cpu, memory = asked.free("cpu"), asked.free("memory")
            left = cpu - amounts.get("cpu", 0), memory - amounts.get("memory", 0)
            if cards:
                harm += cards.after(gpus).stranded(stranding, *left)[rows]
                harm -= cards.stranded(stranding, cpu, memory)[rows]
            else:
                harm += stranding(rows, (idle - gpus).clip(0), *left)
                harm -= stranding(rows, idle, cpu, memory)
        in_nodes: Floats = harm / largest
        return in_nodes

    def _racks(self, idle: Ints, total: Ints) -> list[Floats]:
        """From the narrowest level on, how free each node's domain is. A whole one is above 1."""
        found = []
        if levels := rack_levels(self.handle.profile):
            for domains in self.cluster.nodes.derived(Tree, levels).domains[::-1]:
                free, every = np.bincount(domains, idle), np.bincount(domains, total)
                found.append((free / max(1, every.max()) + (free == every))[domains])
        return found

    def usage(self) -> list[GpuUsage]:
        """Of the resources that any node offers."""
        nodes, found, profile = View(self.cluster), [], self.handle.profile
        nodes = nodes.only(nodes.flags(_schedulable) & in_pool(profile, nodes))
        named = (x for x in self.cluster.objects(DEVICE_CLASSES) if "gpu" in x)
        for resource in sorted({*self._resources(), *islice(named, _MOST_CLASSES)}):
            cards, every = self._cards(resource), View(self.cluster)
            idle, total = (each.clip(0) for each in self._supply(resource, cards))
            stranded, free = np.zeros(every.size), (every.free("cpu"), every.free("memory"))
            if stranding := self._stranding(resource):
                stranded = (
                    cards.stranded(stranding, *free)
                    if cards
                    else stranding(every.numbers, idle, *free)
                )
            idle, total, unit = idle[nodes.index], total[nodes.index], WHOLE if cards else 1
            whole = np.count_nonzero((idle == total) & (total > 0))
            if total.any():
                found.append(
                    GpuUsage(
                        resource,
                        int(idle.sum()) // unit,
                        round(float(stranded[nodes.index].sum()) / unit, 1),
                        int(whole),
                    )
                )
        return found
