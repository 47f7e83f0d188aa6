"""Keeps a pod from the very devices that a holder needs, where their numbers do not tell."""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Mask
from scheduler.cluster.view import View
from scheduler.framework.points import Starts, UnschedulableError
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import ResourceClaim
from scheduler.plugins.dynamic_resources.device_filter import DeviceFilter
from scheduler.plugins.dynamic_resources.plugin import DynamicResources
from scheduler.plugins.dynamic_resources.pod_claims import may_have_devices
from scheduler.plugins.holds.ends import ends_by_itself, ends_of
from scheduler.plugins.holds.forecast import Forecast

# For so many holds the devices are looked at. The rest assume the worst.
_MOST_TRIED = 128


def short_of_devices(
    plugin: DynamicResources, pod: Pod, starts: Starts, forecasts: Iterable[Forecast]
) -> Iterator[Forecast]:
    """Those whose holders would lack devices if the pod were on their node by then."""
    cluster, tried = plugin.cluster, 0
    checks: dict[tuple[str, ...], DeviceFilter | None] = {}
    for forecast in forecasts:
        node = cluster.node(forecast.hold.pod.node_name)
        coming = [each for each in forecast.coming if each.uid != pod.uid]
        if node is None or plugin.counts.suffice([pod, *coming], node):
            continue
        if (tried := tried + 1) > _MOST_TRIED:
            yield forecast
            continue
        if node.counted not in checks:
            try:
                checks[node.counted] = plugin.device_filter(pod, cluster.nodes.row(node.name))
            except UnschedulableError:
                return
        gone = filter(cluster.pods.__contains__, forecast.evictable | forecast.ended)
        there, check = View.of(cluster, node.name), checks[node.counted]
        enough = check.leaves_enough(there, coming, cluster.pods.rows(gone)) if check else True
        # Which devices a preemptor would get is not known until it has chosen its victims.
        if enough is False or (enough is None and starts is Starts.AFTER_VICTIMS):
            yield forecast


def short_of_network_devices(
    plugin: DynamicResources, pod: Pod, forecasts: Iterable[Forecast]
) -> Iterator[tuple[Forecast, Mask]]:
    """Holders with the nodes from which it would take a network device that they need."""
    cluster, claims = plugin.cluster, list[ResourceClaim]()
    try:
        check = plugin.device_filter(pod, 0)
    except UnschedulableError:
        return
    every = cluster.pods.all()
    ends = np.where(every.flags(may_have_devices), ends_of(every, cluster.now()), np.nan)
    for forecast in sorted(forecasts, key=lambda each: each.hold.rank):
        hold = forecast.hold
        # Wherever they run. A holder without a time may be waiting for any that ends by itself.
        gone = ends <= hold.start if hold.timed else every.flags(ends_by_itself)
        gone = gone | every.values(columns.uid).among(forecast.evictable)
        if check and (own := check.network_claims(hold.pod, every.only(gone), claims)):
            claims += own
            yield forecast, check.lacking_beside(claims)
