from collections.abc import Iterator

import numpy as np

from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.plugin import NOMINATIONS, Change, Check, Filter, Misfit, Remedy
from scheduler.objects.node import Node
from scheduler.objects.placement import HostPort
from scheduler.objects.pod import PODS, Pod

_EVERY_ADDRESS = ("", "0.0.0.0")


def _host_ports(pod: Pod) -> tuple[HostPort, ...]:
    return pod.spec.host_ports


def _clashing(pods: Rows[Pod], other: Pod) -> Mask:
    return pods.values(_host_ports).where(
        lambda ports: any(
            (a.host_port, a.protocol) == (b.host_port, b.protocol)
            and (
                a.host_ip == b.host_ip or a.host_ip in _EVERY_ADDRESS or b.host_ip in _EVERY_ADDRESS
            )
            for a in ports
            for b in other.spec.host_ports
        )
    )


class NodePorts(Filter):
    points = ("preFilter", "filter")

    def filter(self, pod: Pod) -> Check | None:
        if not pod.spec.host_ports:
            return None

        def clashing(pods: Rows[Pod]) -> Mask:
            return _clashing(pods, pod)

        standing = np.bincount(
            self.cluster.rows_of(clashing), minlength=len(self.cluster.nodes.items)
        )

        def check(nodes: View) -> Iterator[Misfit]:
            taken = standing[nodes.index] + nodes.change(clashing) > 0
            reason = "node(s) didn't have free ports for the requested pod ports"
            yield Misfit(reason, taken, remedy=remedy)

        def remedy(node: Node) -> Remedy:
            there = self.cluster.pods.rows(each.uid for each in self.cluster.pods_on(node.name))
            holders = ", ".join(each.key for each in there.only(clashing(there)))
            ports = ", ".join(f"{each.host_port}/{each.protocol}" for each in pod.spec.host_ports)
            return Remedy(ports, f"the host port that {holders or 'a nominated pod'} holds")

        return check

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind in (PODS, NOMINATIONS) and old and not new and old.spec.host_ports:
            return _clashing(parked, old)
        return False
