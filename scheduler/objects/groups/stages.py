"""A gang's members that are made only once others are bound or run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.requests import is_extended

if TYPE_CHECKING:
    from scheduler.objects.job import Job
    from scheduler.objects.pod import Pod

_MOST_PARTS = 256


class LaterMembers(NamedTuple):
    like: "Pod"
    number: int
    # What each asks for, if they are no copies of that pod.
    amounts: dict[str, int] | None = None
    # A label by which that pod's affinity is its own affair.
    but_for: str = ""


class GangSoFar(NamedTuple):
    """A group with the members that it has had so far in this run, the oldest first."""

    group: GroupSpec
    members: "Sequence[Pod]"
    jobs: "Mapping[str, Job]"

    def parallelism(self, pod: "Pod") -> int:
        """Of its Job, or 0 if that is unknown."""
        job = self.jobs.get(f"{pod.namespace}/{pod.controller.name}") if pod.controller else None
        return job.parallelism if job else 0

    @property
    def missing(self) -> int:
        return self.group.min_member - len(self.members)

    def beyond(self, pods: "Sequence[Pod]") -> dict[str, int]:
        """What `minResources` has beyond these pods."""
        rest = {
            name: amount - sum(pod.requests.amounts.get(name, 0) for pod in pods)
            for name, amount in self.group.min_resources.items()
        }
        return {name: amount for name, amount in rest.items() if amount > 0 and name != "pods"}

    def the_rest(self, number: int, copies: "Sequence[Pod]" = ()) -> list[LaterMembers]:
        """For so many members, which have what is left of `minResources` between them."""
        rest, like = self.beyond([*self.members, *copies]), self.members[-1]
        parts = in_parts(like, rest) if number > 1 else LaterMembers(like, 1, rest)
        return [parts, LaterMembers(like, max(0, number - parts.number), {})]


def in_parts(like: "Pod", total: dict[str, int]) -> LaterMembers:
    """Of one GPU each, or else one CPU. An even share might fit no node, though the members do."""
    devices = [amount for name, amount in total.items() if is_extended(name)]
    parts = min(devices) if devices else max(1, total.get("cpu", 0) // 1000)
    parts = min(parts, _MOST_PARTS)
    return LaterMembers(like, parts, {name: amount // parts for name, amount in total.items()})
