"""The interface for plugins from other packages. `scheduler.plugin` is its public name.

It can never change, so it shows nothing of the columns, the queue or the commands.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Protocol, final

from scheduler.cluster.state import Cluster
from scheduler.framework import points
from scheduler.objects import node, pod


@final
class Pod:
    """A pod, read-only."""

    __slots__ = ("_attempt", "_pod")

    def __init__(self, inner: pod.Pod, attempt: int | None = None) -> None:
        # By the attempt, a late answer about one node is kept from passing for another.
        self._pod, self._attempt = inner, attempt

    def __repr__(self) -> str:
        return f"<Pod {self._pod.key}>"

    def __eq__(self, other: object) -> bool:
        """All versions of one pod are equal."""
        return isinstance(other, Pod) and other.uid == self.uid

    def __hash__(self) -> int:
        return hash(self.uid)

    @property
    def name(self) -> str:
        return self._pod.name

    @property
    def namespace(self) -> str:
        return self._pod.namespace

    @property
    def uid(self) -> str:
        return self._pod.uid

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._pod.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._pod.annotations or {})

    @property
    def priority(self) -> int:
        return self._pod.priority

    @property
    def requests(self) -> Mapping[str, int]:
        """In millicores for `cpu`, and else in whole units such as bytes. `pods` is 1."""
        return MappingProxyType(self._pod.requests.amounts)


@final
class Node:
    """A node, read-only."""

    __slots__ = ("_node", "_requested")

    def __init__(self, cluster: Cluster, name: str) -> None:
        load = cluster.loads.get(name)
        self._node = cluster.node(name) or node.Node(name)
        self._requested = load.requested if load else {}

    def __repr__(self) -> str:
        return f"<Node {self._node.name}>"

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._node.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._node.annotations or {})

    @property
    def allocatable(self) -> Mapping[str, int]:
        return MappingProxyType(self._node.allocatable)

    @property
    def requested(self) -> Mapping[str, int]:
        """The sum of its pods' requests. A resource that none asks for is absent."""
        return MappingProxyType(self._requested.copy())


@final
@dataclass(frozen=True)
class Reject:
    """The pod may not have this node. Its owner is shown the reason."""

    reason: str


@final
@dataclass(frozen=True)
class Wait:
    """Hold the pod's room until this plugin allows or rejects it, for 15 minutes at most."""

    seconds: float


@final
@dataclass(frozen=True)
class WaitingPod:
    pod: Pod
    node_name: str
    # The names of the plugins that have yet to allow it.
    waiting_for: frozenset[str]


class PermitHandle(Protocol):
    """The scheduler, as a plugin may reach it from any thread."""

    def now(self) -> float: ...
    def waiting_pods(self) -> list[WaitingPod]: ...
    def answer(
        self, uid: str, attempt: int | None, plugin_name: str, verdict: Reject | None
    ) -> None: ...
    def retry(self, plugin_name: str) -> None: ...


class Plugin:
    """Subclass it, and define the extension points that you need. None is required.

    tenure makes one instance for each profile that enables it. Its methods are called on the
    scheduler's own thread, and must return quickly, but for `pre_bind` and `post_bind`.
    """

    # The type of the plugin's entry in `pluginConfig`.
    Args: ClassVar[type[points.Args]] = points.Args
    args: Any
    # Named so as not to clash with a subclass's own attributes.
    _tenure_host: PermitHandle
    _tenure_name: str

    def start(self) -> None:
        """Called once, on every replica, when `args` is set."""

    def pre_enqueue(self, pod: Pod) -> bool:
        """Whether the pod may be tried yet. If not, asked when it changes, and after `retry`."""
        return True

    def filter(self, pod: Pod, node: Node) -> Reject | None:
        """Nobody is preempted on a node that this rejects."""
        return None

    def score(self, pod: Pod, node: Node) -> int:
        """From 0 to 100, for each node that passed every filter. Higher is better."""
        return 0

    def exempt_until(self, victim: Pod, preemptor: Pod) -> float | None:
        """The Unix time before which the victim may not be evicted for this preemptor."""
        return None

    def reserve(self, pod: Pod, node: Node) -> Reject | None:
        """The node is chosen, and the pod holds its room."""
        return None

    def unreserve(self, pod: Pod, node: Node) -> None:
        """Undo `reserve`, since the pod will not be bound there after all."""

    def permit(self, pod: Pod, node: Node) -> Wait | Reject | None:
        """None allows it."""
        return None

    def waiting_pod_changed(self, pod: Pod) -> None:
        """A pod that waits for this plugin has been updated."""

    def pre_bind(self, pod: Pod, node: Node) -> Reject | None:
        """The last step before the Binding. It runs on a thread of its own, and may block."""
        return None

    def post_bind(self, pod: Pod, node: Node) -> None:
        """The pod is bound. It runs on a thread of its own, and may block."""

    @final
    @property
    def now(self) -> float:
        """The scheduler's Unix time, which in a test is virtual."""
        return self._tenure_host.now()

    @final
    def waiting_pods(self) -> list[WaitingPod]:
        """The pods of this profile that wait at Permit, for whichever plugins."""
        return self._tenure_host.waiting_pods()

    @final
    def allow(self, pod: Pod) -> None:
        """End a pod's wait for this plugin. It is bound when no other plugin's is left."""
        self._tenure_host.answer(pod.uid, pod._attempt, self._tenure_name, None)

    @final
    def reject(self, pod: Pod, reason: str) -> None:
        """Send a waiting pod back to the queue."""
        self._tenure_host.answer(pod.uid, pod._attempt, self._tenure_name, Reject(reason))

    @final
    def retry(self) -> None:
        """Something outside the cluster has changed: try the pods that this plugin held up."""
        self._tenure_host.retry(self._tenure_name)
