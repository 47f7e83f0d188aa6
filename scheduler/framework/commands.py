"""The writes that the engine asks for, and the ways in which one can end."""

import math
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct

from scheduler.framework.points import BindingCyclePlugin, PluginError
from scheduler.framework.public import Reject
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod


class Command(Struct, frozen=True):
    """A plugin may define its own, which `kube.writes` must then know how to send."""


class PodCommand(Command, frozen=True):
    pod: Pod


class Bind(PodCommand, frozen=True):
    node_name: str


class DryRunBind(PodCommand, frozen=True):
    """Ask whether admission would refuse the Binding."""

    node_name: str


class SetStatus(PodCommand, frozen=True):
    """Set `PodScheduled=False` and the nomination, if the pod is still at its resourceVersion."""

    # If it is empty, the condition stays as it is.
    reason: str
    message: str
    nominated_node_name: str
    # None removes a key.
    annotations: dict[str, str | None] = {}


class MarkVictim(PodCommand, frozen=True):
    """Give the pod the condition `DisruptionTarget`."""

    preemptor: Pod
    # Why it goes, if that is not for the preemptor's sake.
    cause: str = ""
    # How many of its group go, if it is in one.
    members: int = 0


class UnmarkVictim(PodCommand, frozen=True):
    """Take that condition back, if the pod is still at its resourceVersion."""


class DeleteVictim(PodCommand, frozen=True):
    preemptor: Pod
    dry_run: bool = False
    # Through the Eviction API, so that the server itself refuses to violate a budget.
    within_budget: bool = False
    cause: str = ""
    grounds: str = ""
    # From when its work is lost.
    unsaved_since: float = math.inf


class RecordGangStart(PodCommand, frozen=True):
    started_at: float


class Patch(Command, frozen=True, eq=False):
    """A write that lands only on the version of an object that it was made for."""

    kind: Kind[Any]
    key: str
    # The object afterwards, but still with that resourceVersion. Without one, `body` creates it.
    value: Any
    # A dict is a merge patch, and a list a JSON patch. The precondition is added to either.
    body: dict[str, Any] | list[dict[str, Any]]
    subresource: str = ""
    # It gives something out, which is spoken for as long as the patch may land.
    assumes: bool = True
    # What it means if this has to be written a second time.
    undone: str = ""


class WriteOutcome(Enum):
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
    outcome: WriteOutcome
    message: str = ""
    retry_after: float = 0.0
    error: Exception | None = None


class Call(Struct, frozen=True, eq=False):
    """A plugin's method that may block."""

    pod: Pod
    plugin: BindingCyclePlugin
    method: str
    args: tuple[object, ...]

    def run(self) -> Result:
        try:
            verdict = self.plugin.call(self.method, *self.args)
        except PluginError as error:
            return Result(WriteOutcome.REFUSED, error=error)
        refused = isinstance(verdict, Reject)
        return (
            Result(WriteOutcome.REFUSED, verdict.reason) if refused else Result(WriteOutcome.DONE)
        )
