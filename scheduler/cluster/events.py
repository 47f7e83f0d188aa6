"""What can change in a cluster."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from scheduler.objects.meta import Kind
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

T = TypeVar("T")


class ClusterEvent(Struct, frozen=True):
    @property
    def node_name(self) -> str:
        """The node on which it happened, if on any."""
        return ""

    def of(self, kind: Kind[T]) -> "ObjectEvent[T] | None":
        """Itself, if it is about an object of this kind."""
        return self if isinstance(self, ObjectEvent) and self.kind is kind else None

    def concerns(self, *kinds: Kind[Any]) -> bool:
        return isinstance(self, ObjectEvent) and self.kind in kinds


class Update(ClusterEvent, Generic[T], frozen=True):
    """Something came (`old` is None), changed, or went (`new` is None)."""

    old: T | None
    new: T | None

    @property
    def latest(self) -> T:
        found = self.old if self.new is None else self.new
        assert found is not None
        return found


class ObjectEvent(Update[T], frozen=True):
    """Of any kind but pods and nodes."""

    kind: Kind[T]


class NodeEvent(Update[Node], frozen=True):
    @property
    def node_name(self) -> str:
        return self.latest.name

    @property
    def relabelled(self) -> bool:
        return bool(self.old and self.new and self.old.labels != self.new.labels)


class _PodUpdate(Update[Pod], frozen=True):
    """Both versions name the same node: a move is two events."""

    @property
    def node_name(self) -> str:
        return self.latest.node_name


class PodEvent(_PodUpdate, frozen=True):
    """Of a pod that holds room: waiting, assumed or bound."""


class NominationEvent(_PodUpdate, frozen=True):
    """Of a pending pod's nomination."""


class ReservationEvent(_PodUpdate, frozen=True):
    """Of the room that is reserved for a pending pod."""


class RankEvent(ClusterEvent, frozen=True):
    """A pod that holds or reserves room has come to outrank others, or has ceased to."""

    pod: Pod
    raised: bool

    @property
    def node_name(self) -> str:
        return self.pod.node_name


def only_frees_room(event: ClusterEvent) -> bool:
    """A pod that comes, or is labelled anew, could also draw others to its domain."""
    if not isinstance(event, _PodUpdate):
        return False
    return event.old is not None and event.old.labels == event.latest.labels
