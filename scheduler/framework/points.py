"""The extension points, in the order in which a unit meets them. A plugin does no I/O."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Decision, Defer, Rejection, Start, Steps, Unschedulable
from scheduler.framework.plan import Plan
from scheduler.framework.precedence import Precedence
from scheduler.framework.unit import Unit
from scheduler.objects.meta import Kind
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

if TYPE_CHECKING:
    from scheduler.framework.handle import Handle
    from scheduler.framework.reports import Notice

MAX_SCORE = 100


class Args(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's entry in `pluginConfig`. `__post_init__` raises ValueError("field: cause")."""


class PluginError(Exception):
    """A plugin from another package raised, or returned what it may not."""

    def __init__(self, plugin_name: str, method: str, cause: str) -> None:
        super().__init__(f"Plugin {plugin_name} failed in {method}: {cause}")
        self.plugin_name, self.method = plugin_name, method


class Plugin(metaclass=ABCMeta):  # noqa: B024
    """One instance for each profile. What all profiles share belongs in an Observer."""

    # The extension points at which a configuration may name it.
    points: ClassVar[tuple[str, ...]] = ()
    args_type: ClassVar[type[Args]] = Args
    # The args that are accepted but have no effect, each with the reason.
    idle_args: ClassVar[dict[str, str]] = {}
    # The kinds that it reads besides pods and nodes, which are then watched.
    reads: ClassVar[tuple[Kind[Any], ...]] = ()
    # Whether an event on one node can alter its verdict on that node alone.
    node_local: ClassVar[bool] = True
    # Whether its hints can tell pods apart by their labels.
    reads_labels: ClassVar[bool] = False
    # In place of priority alone.
    precedence: ClassVar[type[Precedence] | None] = None

    def __init__(self, args: Any, handle: "Handle") -> None:
        self.name = type(self).__name__
        self.args, self.handle, self.cluster = args, handle, handle.cluster

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        """For which unschedulable pods the event may have lifted its objection.

        Too many only costs time; too few strands a pod. A new node wakes pods without asking.
        """
        return False

    def notices(self, event: ClusterEvent) -> Iterable["Notice"]:
        return ()


class PreEnqueue(Plugin):
    @abstractmethod
    def pre_enqueue(self, pod: Pod) -> bool:
        """Whether the pod may be tried at all. It is asked again when the pod changes."""


class Admit(Plugin):
    @abstractmethod
    def admit(self, unit: Unit) -> Unit | Unschedulable | Defer:
        """The unit with all that must be decided with it, or why it cannot be tried."""

    def unit_hint(
        self, events: Sequence[ClusterEvent], woken: Rows[Pod], first: Callable[[Ints], int]
    ) -> Rows[Pod]:
        """Of the pods that the events may help, those whose whole unit they may help.

        Only the one that goes `first`, of the rows that are left, has to be judged.
        """
        return woken


class NodeSet(NamedTuple):
    nodes: Mask
    # The UIDs of the members that must keep to them.
    members: Container[str]
    # No plan in this set or a later one can start sooner.
    earliest: float
    # It is worth a trial even if an earlier set has worked, for its victims' sake.
    may_be_cheaper: bool = False
    # By UID, the nodes that members take if they fit. Those members go first, in this order.
    chosen: Mapping[str, str] = {}


class Shortfall(NamedTuple):
    """Why a unit cannot fit, as a count has shown."""

    # It refuses the nodes that a member would fit on its own.
    filter: "Filter"
    fitting: int
    words: str


class NodeSets(Plugin):
    @abstractmethod
    def may_fit(self, unit: Unit, *, evicting: bool) -> bool:
        """False only if no plan exists. It is much quicker than looking for one."""

    @abstractmethod
    def shortfall(self, unit: Unit) -> Shortfall | None:
        """For a unit that cannot fit. Without one, its members are placed to find out why."""

    @abstractmethod
    def concerns(self, pod: Pod) -> bool:
        """Whether it has sets even for a unit of this pod alone."""

    @abstractmethod
    def node_sets(
        self, unit: Unit, tried: Sequence[Plan], evicts_at: float | None
    ) -> Iterator[NodeSet]:
        """The sets to try before all nodes. `tried` gains each one's plan, even a partial one."""


class Remedy(NamedTuple):
    """One reason on one node, in full."""

    # The same on all nodes that fail alike, such as an amount or a taint.
    cause: str
    # What would lift the objection there.
    change: str
    # How far the node is from passing: up to 1 for a matter of degree.
    distance: float = 1
    # The reservation that objects, if one does.
    reservation: Reservation | None = None


class FilterFailure(NamedTuple):
    """The nodes that fail for one reason. A node may fail for several of one plugin's."""

    reason: str
    nodes: Mask
    # Where no eviction could help.
    unresolvable: Mask | bool = False
    # kube-scheduler finds this one in PreFilter, so it goes before every filter's reason.
    early: bool = False
    remedy: Callable[[Node], Remedy] | None = None
    # An error of the pod's. If one of these nodes gets as far as this filter, no node passes.
    fatal: bool = False
    # These nodes were not judged, for lack of time. Another attempt will get further.
    unfinished: bool = False

    @staticmethod
    def among(failures: "Iterable[FilterFailure]", nodes: View) -> "Iterable[FilterFailure]":
        """A filter whose verdicts, made for all nodes, no coming or going of pods can change."""
        return (each._replace(nodes=each.nodes[nodes.index]) for each in failures)


# Judges nodes for one pod. Preemption calls it many times, with other pods supposed gone.
NodeFilter = Callable[[View], Iterable[FilterFailure]]


class UnschedulableError(Exception):
    """No node can take the pod, whoever is evicted. The text is shown to the pod's owner."""

    def __init__(self, plugin: Plugin, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.plugin = plugin
        # For a new pod it is in the normal course of things, such as a claim yet to be made.
        self.transient = transient


class UnsupportedError(UnschedulableError):
    """Another scheduler may well place the pod."""

    def __init__(self, plugin: Plugin, what: str) -> None:
        super().__init__(plugin, f"tenure does not support {what}")


class Filter(Plugin):
    # Whether it is asked again about a node that it has passed, before a write.
    rechecks: ClassVar[bool] = True
    # Whether its verdict follows from the pod's spec and the node alone.
    static: ClassVar[bool] = False

    @abstractmethod
    def filter(self, pod: Pod) -> NodeFilter | None:
        """None if it has nothing against this pod. May raise UnschedulableError."""

    def needs(self, pod: Pod) -> list[tuple[str, int]]:
        """The resources of which it wants a node to have so much."""
        return []

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask | bool:
        """Which pods might pass on this node as it is now, if need be by evicting.

        An event on a node wakes only the pods that no filter rules out there.
        """
        return True

    def explain(self, pod: Pod, nodes: View) -> str:
        """A sentence for a pod that it rejected, given the nodes that earlier filters passed."""
        return ""


class Starts(Enum):
    """When a pod would start, which decides whose reserved room it may use."""

    NOW = auto()
    AFTER_VICTIMS = auto()
    # It seeks a reservation itself, and so has to fit beside all that bind it.
    LATER = auto()


class ReservationFilter(Plugin):
    """Keeps pods out of reserved room. It has the last word, after the other filters."""

    @abstractmethod
    def filter(self, pod: Pod, starts: Starts) -> NodeFilter | None: ...

    @abstractmethod
    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        """The pods whose reserved resources it must leave free."""

    @abstractmethod
    def node_hint(self, node: Node, pending: Rows[Pod], woken: Mask) -> Mask:
        """As a filter's, for the pods that no filter has ruled out."""


class Score(Plugin):
    # Whether a node's score depends on which others are scored with it.
    relative: ClassVar[bool] = True

    @abstractmethod
    def score(self, pod: Pod, nodes: View) -> Ints | int | None:
        """From 0 to MAX_SCORE for each feasible node, one number for all, or None to abstain."""

    def is_default(self, pod: Pod) -> bool:
        """Whether its score is only a default's, which neither the pod nor the profile asks for."""
        return False


class Packing(Plugin):
    """A score that overrules the default ones. Where it speaks, those only break its ties."""

    @abstractmethod
    def pack(self, pod: Pod, nodes: View) -> Floats | None:
        """From 0 to MAX_SCORE for each feasible node, or None to abstain."""


def normalized(raw: Ints) -> Ints:
    most = int(raw.max())
    return raw * MAX_SCORE // most if most else raw


class PostFilter(Plugin):
    @abstractmethod
    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        """For a unit that does not fit. Each gets what the one before has made of it."""


class VictimRule(Plugin):
    @abstractmethod
    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        """From when each pod may go, given since when it has run: a time, or -inf or inf."""

    @property
    def in_use(self) -> bool:
        """Whether the cluster asks for toleration. Victims are then chosen by the work lost."""
        return False

    def exempts(self, victims: Rows[Pod], preemptor: Pod) -> bool:
        """Whether the protection of any of them says that such a preemptor never waits."""
        return False

    def tolerates_for(self, victims: Rows[Pod], preemptor: Pod) -> Floats:
        """How long each may keep such a preemptor waiting, in seconds."""
        return np.zeros(victims.size)

    def protection(self, pod: Pod, span: str) -> str:
        """What ends the sentence "The pod is protected by". `span` says until when."""
        return f"plugin {self.name} {span}"


class PreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100
    holds: bool = True
    victim_order: Literal["StartTime", "LeastWorkLost"] | None = None
    max_wait_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 600
    strict_budgets: bool = False

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError("minCandidateNodesAbsolute: cannot be 0 while the percentage is 0")


class Review(Plugin):
    @abstractmethod
    def review(self, start: Start) -> Steps[Start | Defer]:
        """The last look at a plan that fits: it keeps it, changes it or puts it off."""

    @abstractmethod
    def still_approves(self, assignments: Sequence[Pod]) -> bool:
        """Asked again before a write that takes the room."""


class BindingCyclePlugin(Plugin):
    """Takes part at Reserve, Permit, PreBind or PostBind."""

    @abstractmethod
    def call(self, method: str, *args: object) -> Any:
        """A method of `public.Plugin`. Raises PluginError."""
