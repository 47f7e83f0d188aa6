"""Where a PodGroup stands, worked out from its members."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from scheduler.objects.pod import WAITING, Pod
from scheduler.objects.pod_group import PodGroup

# For a controller to make all the pods of a run.
_SETTLING = 5.0


class Gang(NamedTuple):
    group: PodGroup
    # The members that are past Permit and not terminating, and the highest of their priorities.
    placed: tuple[Pod, ...]
    priority: float
    # How many count towards the minimum: those placed, and those that succeeded.
    standing: int
    # When it reached its minimum. Infinite until its Bindings have landed.
    started_at: float
    # A preemption has marked all of it, and deleted only some.
    doomed: bool
    # The UIDs of the members that have ended, each with whether that was in an earlier run.
    finished: dict[str, bool]
    # Until then, its pending members may turn out to be the first of a new run.
    settled_at: float

    @property
    def lacking(self) -> int:
        """How many more must start together. None once it has run, though members are lost."""
        return 0 if self.started_at < math.inf else max(0, self.group.min_member - self.standing)

    @property
    def half_bound(self) -> bool:
        return self.lacking > 0 and bool(self.placed)

    @property
    def surplus(self) -> int:
        return max(0, len(self.placed) - self.group.min_member)


class _Run(NamedTuple):
    """The latest run of a group that may hold the ended pods of earlier ones."""

    finished: dict[str, bool] = {}
    # A recorded start before this is an earlier run's.
    not_before: float = -math.inf
    settled_at: float = -math.inf


def _latest_run(group: PodGroup, members: Collection[Pod]) -> _Run:
    """It has the living members, and the ended ones that share a controller with those."""
    finished = [pod for pod in members if pod.finished]
    if not finished:
        return _Run()
    latest = [pod for pod in members if not (pod.finished or pod.terminating)]
    latest = latest or [max(members, key=lambda pod: pod.created_at)]
    owners = {pod.controller.uid for pod in latest if pod.controller}
    own = {pod.uid: pod.created_at for pod in latest}
    own |= {x.uid: x.created_at for x in finished if x.controller and x.controller.uid in owners}
    began, none_earlier = min(own.values()), {pod.uid: False for pod in finished}
    ends = {
        x.uid: max(x.finished_at, x.scheduled_at if x.node_name else x.created_at)
        for x in finished
        if x.uid not in own
    }
    before = {uid: True for uid, end in ends.items() if end <= began}
    if len(own) >= group.min_member <= len(ends):
        return _Run(none_earlier | dict.fromkeys(ends, True), not_before=began)
    if max(len(own), len(ends)) >= group.min_member:
        return _Run(none_earlier | before)
    # Too few for a run, either of them. So these replace lost members, unless more are coming.
    doubt = any(x.phase == "Succeeded" and ends.get(x.uid, began) < began for x in finished)
    return _Run(none_earlier, settled_at=max(own.values()) + _SETTLING if doubt else -math.inf)


def summarise(
    group: PodGroup,
    members: Collection[Pod],
    holding_room: Callable[[str], Pod | None],
    recorded_start: float,
) -> Gang:
    placed, times, (finished, not_before, settled_at) = [], [], _latest_run(group, members)
    recorded_start = recorded_start if recorded_start >= not_before else math.inf
    for member in members:
        if member.terminating or member.phase == "Failed" or finished.get(member.uid):
            continue
        if member.phase == "Succeeded":
            times.append(member.scheduled_at)
        elif (pod := holding_room(member.uid)) and pod.scheduled_at != WAITING:
            placed.append(pod)
    times += [pod.scheduled_at for pod in placed]
    doomed = 0 < len(placed) <= len(times) < group.min_member and all(
        pod.preempted for pod in placed
    )
    if doomed:
        # A replacement must not join those that are about to go.
        times = []
    reached = sorted(times)[group.min_member - 1] if len(times) >= group.min_member else math.inf
    return Gang(
        group,
        tuple(placed),
        max((pod.priority for pod in placed), default=-math.inf),
        len(times),
        min(reached, recorded_start) if times else math.inf,
        doomed,
        finished,
        settled_at,
    )
