"""The members of each group, and where it stands as worked out from them."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.journal import Journal
from scheduler.cluster.table import Rows, Table
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.groups.topology import TopologyRequest
from scheduler.objects.meta import Reference
from scheduler.objects.pod import Pod, Spec, Stage

# For a controller to make all the pods of a run.
_SETTLING = 5.0


class Progress(NamedTuple):
    """What a run has reached, which its members no longer show once they are deleted."""

    started_at: float = math.inf
    succeeded: int = 0


class Gang(NamedTuple):
    group: GroupSpec
    # The members that are past Permit and not terminating, and that of the highest priority.
    placed: tuple[Pod, ...]
    highest: Pod | None
    # How many count towards the minimum: those placed, and those that succeeded.
    standing: int
    succeeded: int
    # When it reached its minimum. Infinite until its Bindings have landed.
    started_at: float
    # A preemption has marked all of it, and deleted only some.
    doomed: bool
    # The UIDs of the members that have ended, each with whether that was in an earlier run.
    finished: dict[str, bool]
    # Until then, its pending members may turn out to be the first of a new run.
    settled_at: float
    # The latest that any placed member reports, since often only one of them does.
    checkpointed_at: float
    # By role, how many of those that it lacks must have that.
    lacking_roles: dict[str, int]
    # Only with its placeholders does it have its minimum.
    staged: bool = False

    @property
    def progress(self) -> Progress:
        """A start that rests on placeholders is not one to keep."""
        real = not any(pod.placeholder for pod in self.placed)
        return Progress(self.started_at if real else math.inf, self.succeeded)

    @property
    def spare(self) -> int:
        """How many members it could lose singly."""
        return 0 if self.group.goes_whole else max(0, len(self.placed) - self.group.min_member)

    @property
    def lacking(self) -> int:
        """How many more must start together."""
        return max(0, self.group.min_member - self.standing)

    @property
    def incomplete(self) -> bool:
        """It holds room, and is below its minimum."""
        return self.lacking > 0 and bool(self.placed)

    @property
    def half_bound(self) -> bool:
        """It has never been whole."""
        return self.incomplete and self.started_at == math.inf

    @property
    def unprotected(self) -> bool:
        """Its toleration has yet to begin."""
        return self.half_bound or self.staged

    @property
    def broken(self) -> bool:
        """It has been whole. It may be losing the rest too, or have been scaled down."""
        return self.incomplete and self.started_at < math.inf


# Stands in a table for the gang of a pod that has none.
NO_GANG = Gang(
    GroupSpec("", Reference("", "", "", ""), 0),
    *((), None, 0, 0, math.inf, False, {}, -math.inf, -math.inf, {}),
)


class _Run(NamedTuple):
    """The latest run of a group that may hold the ended pods of earlier ones."""

    finished: dict[str, bool] = {}
    # A recorded start before this is an earlier run's.
    not_before: float = -math.inf
    settled_at: float = -math.inf


def _latest_run(group: GroupSpec, members: Collection[Pod]) -> _Run:
    """It has the living members, and the ended ones that share a controller with those."""
    finished = [pod for pod in members if pod.finished]
    if not finished:
        return _Run()
    latest = list(filter(_living, members))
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


def counting(members: Iterable[Pod], finished: Mapping[str, bool]) -> list[Pod]:
    """Those that are towards the minimum, or will be once they are placed."""
    return [x for x in members if not (x.terminating or x.phase == "Failed" or finished.get(x.uid))]


def _lacking_roles(group: GroupSpec, standing: Iterable[Pod]) -> dict[str, int]:
    if not group.role_minimums:
        return {}
    return Counter(group.role_minimums) - Counter(pod.role for pod in standing)


def _summarise(
    group: GroupSpec,
    members: Collection[Pod],
    holding_room: Callable[[str], Pod | None],
    recorded: Progress,
) -> Gang:
    placed, done, (finished, not_before, settled_at) = [], [], _latest_run(group, members)
    members = counting(members, finished)
    for member in members:
        if member.phase == "Succeeded":
            done.append(member)
        elif (pod := holding_room(member.uid)) and pod.stage is not Stage.WAITING:
            placed.append(pod)
    later = sum(pod.placeholder for pod in members)
    staged = later > 0 and len(members) - later < group.min_member
    if later:
        # They may stand for more than its minimum, as for a Spark driver's executors.
        least = min(len(members) - later, group.min_member) + later
        group = replace(group, min_member=max(group.min_member, least))
    if not ((done or placed) and not_before <= recorded.started_at < math.inf):
        recorded = Progress()
    succeeded, roles = max(len(done), recorded.succeeded), _lacking_roles(group, [*done, *placed])
    standing = succeeded + len(placed)
    times = [] if roles else [pod.scheduled_at for pod in (*done, *placed)]
    reached = sorted(times)[group.min_member - 1] if len(times) >= group.min_member else math.inf
    gang = Gang(
        group,
        tuple(placed),
        max(placed, key=lambda pod: pod.priority, default=None),
        min(standing, group.min_member - sum(roles.values())) if roles else standing,
        succeeded,
        min(reached, recorded.started_at),
        False,
        finished,
        settled_at,
        max((pod.checkpointed_at for pod in placed), default=-math.inf),
        roles,
        staged,
    )
    # The marks of format 1 do not say how many there were.
    left_over = (x.preempted and not 0 < x.preempted_members <= len(placed) for x in placed)
    if gang.incomplete and all(left_over):
        # A replacement must not join those that are about to go.
        return gang._replace(standing=0, started_at=math.inf, doomed=True)
    return gang


class Roster(NamedTuple):
    """The living members in brief, placed or not."""

    lowest: Pod
    oldest: Pod
    # One of each spec.
    kinds: dict[Spec, Pod]
    topologies: frozenset[TopologyRequest | None]

    @classmethod
    def of(cls, living: Collection[Pod]) -> "Roster":
        kinds = {pod.spec: pod for pod in living}
        return cls(
            min(living, key=lambda pod: pod.priority),
            min(living, key=lambda pod: (pod.created_at, pod.uid)),
            kinds,
            frozenset(spec.topology for spec in kinds),
        )


def _living(pod: Pod) -> bool:
    return not (pod.finished or pod.terminating)


def evicted_with(pod: Pod) -> str:
    """Its group. But a member that is going anyway, or has not started, takes nobody with it."""
    return "" if pod.terminating or pod.stage is Stage.WAITING else pod.group


def is_gang(gang: Gang) -> bool:
    return gang is not NO_GANG


class Groups:
    def __init__(
        self,
        journal: Journal,
        specs: Mapping[str, GroupSpec],
        holding_room: Callable[[str], Pod | None],
    ) -> None:
        self._journal, self._specs, self._holding_room = journal, specs, holding_room
        # By group and by UID, the pods as the watch shows them, pending and finished ones too.
        self.members: dict[str, dict[str, Pod]] = {}
        self.by_uid: dict[str, Pod] = {}
        self._progress: dict[str, Progress] = {}
        self._gangs: dict[str, Gang] = {}
        self._rosters: dict[str, Roster] = {}
        # A row for each group that has pods on nodes, how many it has, and the rows to renew.
        self._table: Table[Gang] = Table()
        self._table.put("", NO_GANG)
        self.on_nodes, self._outdated = Counter[str](), set[str]()

    def gang(self, key: str) -> Gang | None:
        if key not in self._gangs and (group := self._specs.get(key)) and group.min_member:
            self._gangs[key] = self.gang_under(group)
        return self._gangs.get(key)

    def gang_under(self, group: GroupSpec) -> Gang:
        members = self.members.get(group.key, {}).values()
        starts = [pod.gang_started_at for pod in members if _living(pod)]
        stored = Progress(min([group.status.started_at, *starts]), group.status.succeeded)
        return _summarise(group, members, self._holding_room, self._progress.get(group.key, stored))

    def roster(self, key: str) -> Roster | None:
        unknown = self.members.get(key, {}) if key not in self._rosters else {}
        if living := list(filter(_living, unknown.values())):
            self._rosters[key] = Roster.of(living)
        return self._rosters.get(key)

    def outdate(self, key: str) -> None:
        self._gangs.pop(key, None)
        if key in self.on_nodes:
            self._outdated.add(key)

    def count_on_nodes(self, key: str, change: int) -> None:
        if key not in self.on_nodes:
            self._table.put(key, NO_GANG)
        self.on_nodes[key] += change
        if not self.on_nodes[key]:
            del self.on_nodes[key]
            self._table.put(key, None)
            self._outdated.discard(key)
        self.outdate(key)

    def _row(self, pod: Pod) -> int:
        return self._table.row(evicted_with(pod))

    def table(self) -> Table[Gang]:
        """Of the groups that have pods on nodes."""
        while self._outdated:
            key = self._outdated.pop()
            self._table.put(key, self.gang(key) or NO_GANG)
        return self._table

    def of(self, pods: Rows[Pod]) -> Rows[Gang]:
        """For each of the cluster's standing pods, the gang that it is `evicted_with`."""
        return Rows(self.table(), pods.ints(self._row))

    def put_member(self, uid: str, pod: Pod | None) -> None:
        old = self.by_uid.pop(uid, None)
        self._journal.record(self.put_member, uid, old)
        for each in filter(None, (old, pod)):
            self._rosters.pop(each.group, None)
        if pod:
            self.by_uid[uid] = self.members.setdefault(pod.group, {})[uid] = pod
            known = self._gangs.get(pod.group)
            # Beside members that have ended, a pending one may begin a new run.
            if pod.node_name or pod.placeholder or not _living(pod) or (known and known.finished):
                self.outdate(pod.group)
        if old and not (pod and pod.group == old.group):
            del self.members[old.group][uid]
            self.outdate(old.group)
            if not self.members[old.group]:
                del self.members[old.group]

    def put_progress(self, key: str, progress: Progress | None) -> None:
        """What is known of a gang's run, in place of what its status says."""
        self._journal.record(self.put_progress, key, self._progress.pop(key, None))
        self.outdate(key)
        if progress is not None:
            self._progress[key] = progress
