"""Which pods on one node must end before some others have room there, by resources alone."""

from collections import Counter
from collections.abc import Iterable

from scheduler.cluster.state import Load
from scheduler.objects.pod import Pod


def in_the_way(load: Load, coming: Iterable[Pod], leaving: Iterable[Pod]) -> list[Pod] | None:
    """Few of those that are `leaving`, or None if all of them would not do."""
    lacking = Counter[str]()
    for pod in coming:
        lacking.update(pod.requests.amounts)
    for name in list(lacking):
        free = load.allocatable.get(name, lacking[name]) - load.requested.get(name, 0)
        lacking[name] -= free
    lacking, leaving, found = +lacking, list(leaving), []
    while lacking:
        name = max(lacking, key=lambda name: lacking[name] / (load.allocatable[name] or 1))
        largest = max(leaving, key=lambda pod: pod.requests.amounts.get(name, 0), default=None)
        if not (largest and largest.requests.amounts.get(name)):
            return None
        leaving = [pod for pod in leaving if pod is not largest]
        found.append(largest)
        lacking -= Counter(largest.requests.amounts)
    return found
