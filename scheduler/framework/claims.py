"""A filter that gives a pod more than room: volumes or devices, written down before binding."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scheduler.cluster.view import View
from scheduler.framework.commands import Patch
from scheduler.framework.points import Filter, FilterFailure, NodeFilter
from scheduler.objects.meta import AssumedObject, Kind
from scheduler.objects.pod import Pod


@dataclass(frozen=True, slots=True)
class ClaimFilter:
    """A filter that also knows what the pod would be given on a node that passes."""

    check: NodeFilter
    # It gets a view of that one node.
    assume: Callable[[View], Iterable[AssumedObject]]

    def __call__(self, nodes: View) -> Iterable[FilterFailure]:
        return self.check(nodes)


class Await(NamedTuple):
    """Somebody else has to change this object."""

    kind: Kind[Any]
    key: str
    # For the pod's owner, in place of its name.
    words: str = ""


class ClaimError(Exception):
    """What was assumed cannot be had after all. The text is shown to the pod's owner."""


class ClaimPlugin(Filter):
    @abstractmethod
    def timeout(self, pod: Pod) -> float:
        """For a pod's assumed objects to come true, in seconds."""

    @abstractmethod
    def prepare(self, pod: Pod) -> Iterable[Patch | Await]:
        """What is still to happen before a placed pod can be bound. Raises ClaimError.

        It is asked again whenever an object that is assumed or awaited changes.
        """

    def gives_back_for(self, pod: Pod) -> bool:
        return False

    def give_back(self, pods: Sequence[Pod], reasons: Collection[str]) -> Iterable[Patch]:
        """Undo what earlier attempts left written, for pods that nodes refuse for these reasons."""
        return ()
