from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import Counted, View
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Remedy
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

_EVERY_ADDRESS = ("", "0.0.0.0")


def _taken(pod: Pod) -> tuple[tuple[int, str, str | None], ...]:
    """Each port with its address, which is empty for all, and with None for "some address"."""
    return tuple(
        (port.host_port, port.protocol, address)
        for port in pod.spec.host_ports
        for address in ("" if port.host_ip in _EVERY_ADDRESS else port.host_ip, None)
    )


def _clashing(other: Pod, pods: Rows[Pod]) -> Mask:
    in_the_way = {
        (port.host_port, port.protocol, address)
        for port in other.spec.host_ports
        for address in ((None,) if port.host_ip in _EVERY_ADDRESS else (port.host_ip, ""))
    }
    return pods.having(_taken, in_the_way)


class NodePorts(Filter):
    points = ("preFilter", "filter")

    def filter(self, pod: Pod) -> NodeFilter | None:
        if not pod.spec.host_ports:
            return None

        clashing = Counted(self.cluster, partial(_clashing, pod))
        standing = np.bincount(clashing.rows, minlength=len(self.cluster.nodes.items))

        def check(nodes: View) -> Iterator[FilterFailure]:
            taken = standing[nodes.index] + nodes.change(clashing) > 0
            reason = "node(s) didn't have free ports for the requested pod ports"
            yield FilterFailure(reason, taken, remedy=remedy)

        def remedy(node: Node) -> Remedy:
            there = self.cluster.pods.rows(each.uid for each in self.cluster.pods_on(node.name))
            holders = ", ".join(each.key for each in there.only(clashing(there)))
            ports = ", ".join(f"{each.host_port}/{each.protocol}" for each in pod.spec.host_ports)
            return Remedy(ports, f"the host port that {holders or 'a nominated pod'} holds")

        return check

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        match event:
            case PodEvent(old, None) | NominationEvent(old, None) if old and old.spec.host_ports:
                return _clashing(old, pending)
        return False
