"""What a cycle decides about a unit. It is data: `scheduling.messages` puts it into words."""

import math
from collections.abc import Generator
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import Struct

from scheduler.cluster.reservations import Reservation
from scheduler.framework.plan import Plan
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod, Stage

if TYPE_CHECKING:
    from scheduler.framework.commands import Patch
    from scheduler.framework.points import Plugin, VictimRule

T = TypeVar("T")
# Work that pauses after each member of a large unit, so that the service can answer meanwhile.
Steps = Generator[None, None, T]


def finish(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result


class Reason(StrEnum):
    """Of the condition `PodScheduled`. Autoscalers add a node only for the first."""

    UNSCHEDULABLE = "Unschedulable"
    ERROR = "SchedulerError"
    UNSUPPORTED = "Unsupported"
    WAITING_FOR_GROUP = "WaitingForPodGroup"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    WAITING_FOR_QUOTA = "WaitingForQuota"


class LastResort(NamedTuple):
    """The last resorts that a plan takes, the worse one first."""

    breaks_budget: bool = False
    slow: bool = False


class Blocked(Enum):
    PROTECTED = auto()
    STUCK = auto()
    REFUSED = auto()
    # It could go sooner, but another pod's end may well spare it.
    COSTLY = auto()
    # It has to end by itself. Without a deadline, nobody knows when.
    RUNNING = auto()


class Blocker(NamedTuple):
    """The last victim to become evictable, where room frees first."""

    pod: Pod
    until: float
    cause: Blocked
    # What the unit would do then.
    plan: Plan
    # The rule that protects it, if one does.
    rule: "VictimRule | None" = None
    # What an earlier eviction would do, if one is possible.
    avoids: LastResort = LastResort()
    # Whether the unit waits by choice, and how often it then expects other room to free.
    saves_work: bool = False
    ends_per_hour: float = 0
    # The most pods whose ends it waits for on one node, if there is no time.
    most_awaited: int = 0

    @property
    def uncertain(self) -> bool:
        """While its Binding is in flight, a pod's toleration has no certain start."""
        return self.pod.stage is Stage.ASSUMED and self.cause is not Blocked.RUNNING

    def retry_at(self, now: float) -> float:
        return now + 1 if self.uncertain else self.until


class Promise(NamedTuple):
    # Infinite for a hold without a time.
    start: float
    node_name: str
    ends_per_hour: float = 0
    awaits_ends: bool = False
    # Once its pod is nominated, the seconds that its victims may take to go.
    grace: int | None = None

    @property
    def bound_by(self) -> float:
        return self.start + (self.grace or 0)


class DrainProgress(NamedTuple):
    """How a hold without a time is getting on."""

    # How many pods it waits for, and since when that has been no fewer.
    awaited: float = math.inf
    since: float = -math.inf
    # How often it has been given up, and the UIDs of the pods that it then waited for.
    given_up: int = 0
    passed_over: frozenset[str] = frozenset()


class PlaceInLine(NamedTuple):
    """Among the units that wait for other pods to end."""

    # A bit for the row of each node that it could use. With none, it is not in line.
    nodes: int
    # If so many units are ahead of it there, it does not plan yet. Otherwise this is 0.
    behind: int = 0
    drain: DrainProgress = DrainProgress()


class Veto(NamedTuple):
    """The nodes on which no pod's coming or going can help, so that none wakes the pod."""

    # A bit for each row. It holds only until a node is added, which may take a row over.
    rows: int = 0
    nodes_added: int = 0


class Diagnosis(Struct, frozen=True):
    """Why a unit does not start now, and what could change that."""

    # kube-scheduler's counts, or the one cause for all nodes. None if there are no nodes.
    summary: str | None = None
    node_count: int = 0
    # With none, the pods are not told yet.
    reason: Reason | None = Reason.UNSCHEDULABLE
    # What plugins add, in whole sentences.
    notes: tuple[str, ...] = ()
    # For a group: how many members fit, and the reasons that come nearest to passing.
    shortfall: tuple[int, str] | None = None
    # The plugins that objected, and the others whose events could open a way.
    rejected_by: "frozenset[Plugin]" = frozenset()
    also_woken_by: "frozenset[Plugin]" = frozenset()
    veto: Veto = Veto()
    # When time alone may change the answer.
    retry_at: float = math.inf
    # A reservation or a nominee whose room it would fit in.
    kept_out_by: Reservation | Pod | None = None
    # Writes that take back what an earlier attempt gave it.
    give_back: "tuple[Patch, ...]" = ()
    # The members for which room is kept, each naming its node.
    nominees: tuple[Pod, ...] = ()
    # Those for which it is saved up as it frees. Autoscalers would skip them if that showed.
    saving_up: tuple[Pod, ...] = ()

    # Whether evictions might help. What follows is for the PostFilters to fill in.
    resolvable: bool = False
    tried_preemption: bool = False
    searched_for_victims: bool = False
    # Why it evicts nobody, as a sentence, and those of its earlier victims that are stuck.
    no_preemption: str = ""
    stuck: tuple[Pod, ...] = ()
    blocker: Blocker | None = None
    place: PlaceInLine | None = None
    # By UID.
    promises: dict[str, Promise] | None = None


class Start(Struct, frozen=True):
    """Bind the plan's pods."""

    unit: Unit
    plan: Plan


class Unschedulable(Struct, frozen=True):
    unit: Unit
    diagnosis: Diagnosis


class Preempt(Struct, frozen=True):
    """Evict the plan's victims, or go on waiting for them to terminate."""

    unit: Unit
    diagnosis: Diagnosis
    plan: Plan


class Hold(Struct, frozen=True):
    """Reserve the room of the blocker's plan until the blocker has ended, or may be evicted."""

    unit: Unit
    diagnosis: Diagnosis
    blocker: Blocker


class Defer(Struct, frozen=True):
    """Try again then. The pods are not told, so that no autoscaler adds a node for them."""

    unit: Unit
    until: float


class Gate(Struct, frozen=True):
    """Keep the pods out of the queue until they change."""

    unit: Unit


Rejection = Unschedulable | Preempt | Hold
Decision = Start | Rejection | Defer | Gate
