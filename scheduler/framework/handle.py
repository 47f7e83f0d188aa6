"""How plugins and the engine reach each other outside a cycle."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from scheduler.cluster.cache import Cache
from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.state import Cluster
from scheduler.framework.commands import Command, Result
from scheduler.framework.decision import Decision
from scheduler.framework.precedence import Precedence
from scheduler.framework.profile import Profile
from scheduler.framework.public import PermitHandle
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.reports import Notice, Reports
from scheduler.framework.timers import Timers
from scheduler.framework.unit import Unit
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

ObserverT = TypeVar("ObserverT", bound="Observer")


class Discretionary(NamedTuple):
    """For an eviction that is dropped if a dry run fails, or if it is no longer worth it."""

    still_wanted: Callable[[], bool]
    # It is reported once the first pod is deleted.
    notice: Notice


class Handle(PermitHandle, Protocol):
    """The engine as a plugin sees it. Only the engine changes a pod's state."""

    cluster: Cluster
    cache: Cache
    timers: Timers
    precedence: Precedence
    reports: Reports
    # By UID, and by scheduler name.
    queued: Mapping[str, QueuedPod]
    profiles: Mapping[str, Profile]
    # Whether decisions are only reported, and not carried out.
    dry_run: bool

    @property
    def profile(self) -> Profile:
        """The plugin's own. It is there once all plugins have been made."""

    @property
    def leading(self) -> bool: ...

    def observer(self, kind: type[ObserverT]) -> ObserverT:
        """The engine's one instance, which is made when it is first asked for."""

    def wake(self, uid: str) -> None:
        """Give a pod another turn, if it is unschedulable."""

    def wake_on(self, event: ClusterEvent) -> None:
        """Put an event of the plugin's own to the queueing hints."""

    def refresh_status(self, uid: str) -> None:
        """An observer's `shown_node` has changed for an unschedulable pod that is no nominee."""

    def reorder(self, uid: str) -> None:
        """A queued pod's unit may have moved up."""

    def reranked(self, uid: str) -> None:
        """The Precedence now says something else of a pod, which has not changed itself."""

    def amend_again(self, uid: str) -> None:
        """An observer's `amend_pod` may have changed its answer for a queued or placed pod."""

    def evict(self, pods: Sequence[Pod], cause: str, terms: Discretionary | None = None) -> None:
        """All of them, for no preemptor."""

    def put_placeholder(self, uid: str, pod: Pod | None) -> None:
        """It is queued, placed and evicted as any pod is, but nothing of that leaves the engine."""


class Observer:
    """A plugin's memory between cycles, for all profiles. Whatever it keeps is journaled."""

    def __init__(self, handle: Handle) -> None:
        self.handle, self.cluster, self.timers = handle, handle.cluster, handle.timers

    def changed(self, event: ClusterEvent) -> None: ...

    def amend_pod(self, pod: Pod) -> Pod:
        """With what other objects say of it. Nobody sees it without."""
        return pod

    def amend_node(self, node: Node) -> Node:
        return node

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        """The watch has shown any pod, or its end. The engine has yet to take that in."""

    def object_observed(self, event: ClusterEvent) -> None:
        """The watch has shown another kind. Unlike `changed`, it never tells of assumed objects."""

    def pod_uids(self) -> Iterable[str]:
        """The pods whose end it must not miss, though they are neither queued nor placed."""
        return ()

    def restore(self, queued: QueuedPod) -> None:
        """Until a pod has had a turn, what is stored on it counts."""

    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        """What to store on a pod with its status. None removes a key."""
        return {}

    def shown_node(self, queued: QueuedPod) -> str:
        """For the status of a pod that is no nominee. It binds only those who read that."""
        return ""

    def decided(self, decision: Decision) -> None: ...

    def failed(self, unit: Unit) -> None:
        """Its cycle has raised an exception."""

    def keeps_room(self, pod: Pod) -> bool:
        """Whether a pod that backs off is to stay nominated to its node."""
        return False

    def dequeued(self, uid: str) -> None:
        """The pod is bound, or has gone."""

    def started_leading(self) -> None: ...

    def stopped_leading(self) -> None: ...

    @property
    def busy(self) -> bool:
        """Whether it wants a `step` before the next cycle."""
        return False

    def step(self) -> None: ...

    def follow(self) -> bool:
        """Catch up a little with what the check of a write rests on. True if more is left.

        A standby does so too.
        """
        return False

    def before_preview(self) -> None:
        """Catch up with what a cycle rests on, though no `step` has come before it."""

    def next_command(self) -> Command | None:
        """A write of its own. It is sent when the Bindings leave a connection free."""
        return None

    def settle(self, command: Command, result: Result) -> None:
        """Every observer is told of each such write."""
