"""A filter that gives a pod more than room: volumes or devices, written down before binding."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from scheduler.cluster.view import View
from scheduler.framework.plugin import Check, Filter, Misfit
from scheduler.objects.meta import Booking, Kind
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod


@dataclass(frozen=True, slots=True)
class BookingCheck:
    """A check that also knows what the pod would be given on a node that passes."""

    check: Check
    book: Callable[[Node], Iterable[Booking]]

    def __call__(self, nodes: View) -> Iterable[Misfit]:
        return self.check(nodes)


class Patch(Struct, frozen=True, eq=False):
    """A write that lands only on the version of an object that it was made for."""

    kind: Kind[Any]
    key: str
    # The object afterwards, but still with that resourceVersion.
    value: Any
    # A dict is a merge patch, and a list a JSON patch. The precondition is added to either.
    body: dict[str, Any] | list[dict[str, Any]]
    subresource: str = ""
    # It gives something out, which is spoken for as long as the patch may land.
    books: bool = True
    # What it means if this has to be written a second time.
    undone: str = ""


class Await(NamedTuple):
    """Somebody else has to change this object."""

    kind: Kind[Any]
    key: str


class BookingError(Exception):
    """What was booked cannot be had after all. The text is shown to the pod's owner."""


class Booker(Filter):
    @property
    @abstractmethod
    def timeout(self) -> float:
        """For a pod's bookings to come true, in seconds."""

    @abstractmethod
    def prepare(self, pod: Pod) -> Iterable[Patch | Await]:
        """What is still to happen before a placed pod can be bound. Raises BookingError.

        It is asked again whenever an object that is booked or awaited changes.
        """

    def give_back(self, pods: Sequence[Pod], reasons: Collection[str]) -> Iterable[Patch]:
        """Undo what earlier attempts left written, for pods that nodes refuse for these reasons."""
        return ()
