"""What a plugin is. It does no I/O, and keeps nothing that the cluster's columns could hold."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.objects.meta import Kind, Reference
from scheduler.objects.pod import Pod

MAX_SCORE = 100


class Args(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's entry in `pluginConfig`. `__post_init__` raises ValueError("field: cause")."""


class Misfit(NamedTuple):
    """The nodes that fail for one reason. A node may fail for several of one plugin's."""

    reason: str
    nodes: Mask
    # Where no eviction could help.
    unresolvable: Mask | bool = False
    # kube-scheduler finds this one in PreFilter, so it goes before every filter's reason.
    early: bool = False


# Judges nodes for one pod. Preemption calls it many times, with other pods supposed gone.
Check = Callable[[View], Iterable[Misfit]]


class UnschedulableError(Exception):
    """No node can take the pod, whoever is evicted. The text is shown to the pod's owner."""


class Change(NamedTuple):
    """An object came (`old` is None), changed, or went (`new` is None)."""

    kind: Kind[Any]
    old: Any
    new: Any


# Stands for a pod's nomination in a Change, since its room is held but it is not there.
NOMINATIONS: Kind[Pod] = Kind("Nomination", "", "", parse=lambda raw: NotImplemented)


class Notice(NamedTuple):
    """A warning for the owner of an object."""

    regarding: Reference
    reason: str
    message: str


class Plugin:
    # The extension points at which a configuration may name it.
    points: ClassVar[tuple[str, ...]] = ()
    args_type: ClassVar[type[Args]] = Args
    # The kinds that it reads besides pods and nodes, which are then watched.
    reads: ClassVar[tuple[Kind[Any], ...]] = ()

    def __init__(self, args: Any, cluster: Cluster) -> None:
        self.name = type(self).__name__
        self.args = args
        self.cluster = cluster

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        """Which pods, of those that it rejected, the change may have helped.

        It is asked after the change, and again while the woken pods take their turns, so it
        should look at the cluster as it now is. Too many only costs time; too few strands a pod.
        """
        return False

    def notices(self, change: Change) -> Iterable[Notice]:
        return ()


@runtime_checkable
class Gate(Protocol):
    name: str

    def admits(self, pod: Pod) -> bool:
        """Whether the pod may be tried at all. It is asked again when the pod changes."""


@runtime_checkable
class Filter(Protocol):
    name: str

    def filter(self, pod: Pod) -> Check | None:
        """The check for this pod, or None if it has none. May raise UnschedulableError."""


@runtime_checkable
class Scorer(Protocol):
    name: str

    def score(self, pod: Pod, nodes: View) -> Ints | int | None:
        """From 0 to MAX_SCORE for each feasible node, one number for all, or None to abstain."""


@runtime_checkable
class EvictionRule(Protocol):
    """Turns preemption on, and says whom it may take."""

    name: str
    args: Any

    def evictable_from(self, victims: Rows[Pod], preemptor: Pod, now: float) -> Floats:
        """From when each pod of lower priority may go: a time, or -inf or inf."""


def normalized(raw: Ints) -> Ints:
    most = int(raw.max())
    return raw * MAX_SCORE // most if most else raw
