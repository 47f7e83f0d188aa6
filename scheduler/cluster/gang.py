"""Where a PodGroup stands, worked out from its members."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from scheduler.objects.pod import WAITING, Pod
from scheduler.objects.pod_group import PodGroup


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


def _finished(group: PodGroup, members: Collection[Pod]) -> dict[str, bool]:
    """A member that has ended is of this run if it shares a controller with it, or lived in it."""
    finished = [pod for pod in members if pod.finished]
    if not finished:
        return {}
    latest = [pod for pod in members if not (pod.finished or pod.terminating)]
    latest = latest or [max(members, key=lambda pod: pod.created_at)]
    owners = {pod.controller.uid for pod in latest if pod.controller}
    own = latest + [pod for pod in finished if pod.controller and pod.controller.uid in owners]
    began, uids = min(pod.created_at for pod in own), {pod.uid for pod in own}
    ends = {
        x.uid: max(x.finished_at, x.scheduled_at if x.node_name else x.created_at) for x in finished
    }
    others = {uid: end for uid, end in ends.items() if uid not in uids}
    if len(latest) < group.min_member > len(finished) and not any(x.controller for x in members):
        # Too few for a run, either of them. So these bare pods replace the ones that are missing.
        others = {}
    # Times are whole seconds. Enough pods for a gang that had ended by its first are a gang's.
    whole = sum(end <= began for end in others.values()) >= group.min_member
    return dict.fromkeys(ends, False) | {
        uid: end <= began if whole else end < began for uid, end in others.items()
    }


def summarise(
    group: PodGroup,
    members: Collection[Pod],
    holding_room: Callable[[str], Pod | None],
    recorded_start: float,
) -> Gang:
    placed, times, finished = [], [], _finished(group, members)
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
    )
