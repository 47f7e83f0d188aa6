"""Which pods on one node must end before some others have room there, by resources alone."""

from collections.abc import Iterable

from scheduler.cluster.state import Load
from scheduler.objects.pod import Pod


def in_the_way(load: Load, coming: Iterable[Pod], leaving: Iterable[Pod]) -> list[Pod] | None:
    """Few of those that are `leaving`, or None if all of them would not do."""
    lacking: dict[str, int] = {}
    for pod in coming:
        for name in pod.requests.amounts.keys() & load.allocatable.keys():
            over = lacking.get(name, load.requested.get(name, 0) - load.allocatable[name])
            lacking[name] = over + pod.requests.amounts[name]
    leaving, found = list(leaving), []
    while lacking := {name: amount for name, amount in sorted(lacking.items()) if amount > 0}:
        name = max(lacking, key=lambda name: lacking[name] / (load.allocatable[name] or 1))
        amounts = [pod.requests.amounts.get(name, 0) for pod in leaving]
        if sum(amounts) < lacking[name]:
            return None
        found.append(leaving.pop(amounts.index(max(amounts))))
        lacking = {x: left - found[-1].requests.amounts.get(x, 0) for x, left in lacking.items()}
    return found
