"""The writes that the engine asks for, and the ways in which one can end."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from scheduler.framework.booking import Patch
from scheduler.framework.extension import Reject
from scheduler.framework.plugin import PluginError
from scheduler.framework.stages import Stages
from scheduler.objects.pod import Pod
from scheduler.objects.pod_group import GroupStatus, PodGroup


class Bind(Struct, frozen=True):
    pod: Pod
    node_name: str


class DryRunBind(Struct, frozen=True):
    """Ask whether admission would refuse the Binding."""

    pod: Pod
    node_name: str


class SetStatus(Struct, frozen=True):
    """Set `PodScheduled=False` and the nomination, if the pod is still at its resourceVersion."""

    pod: Pod
    reason: str
    message: str
    nominated_node_name: str
    preemptions_in_vain: int = 0


class MarkVictim(Struct, frozen=True):
    """Give the pod the condition `DisruptionTarget`."""

    pod: Pod
    preemptor: Pod
    # Why it goes, if that is not for the preemptor's sake.
    cause: str = ""


class UnmarkVictim(Struct, frozen=True):
    """Take that condition back, if the pod is still at its resourceVersion."""

    pod: Pod


class DeleteVictim(Struct, frozen=True):
    pod: Pod
    preemptor: Pod
    dry_run: bool = False
    # Through the Eviction API, so that the server itself refuses to violate a budget.
    within_budget: bool = False
    cause: str = ""


class SetGroupStatus(Struct, frozen=True):
    group: PodGroup
    status: GroupStatus


Command = (
    Bind
    | DryRunBind
    | SetStatus
    | MarkVictim
    | UnmarkVictim
    | DeleteVictim
    | SetGroupStatus
    | Patch
)


class Outcome(Enum):
    DONE = auto()
    # The pod is gone, or is not as the command supposed. The watch will show how.
    STALE = auto()
    # Not applied, and the same would be refused again.
    REFUSED = auto()
    # Not applied, but it may be later.
    DEFERRED = auto()
    # It may have been applied, or may yet be.
    UNKNOWN = auto()


class Result(NamedTuple):
    outcome: Outcome
    message: str = ""
    retry_after: float = 0.0
    error: Exception | None = None


class Call(Struct, frozen=True, eq=False):
    """A plugin's method that may block."""

    pod: Pod
    plugin: Stages
    method: str
    args: tuple[object, ...]

    def run(self) -> Result:
        try:
            verdict = self.plugin.call(self.method, *self.args)
        except PluginError as error:
            return Result(Outcome.REFUSED, error=error)
        refused = isinstance(verdict, Reject)
        return Result(Outcome.REFUSED, verdict.reason) if refused else Result(Outcome.DONE)
