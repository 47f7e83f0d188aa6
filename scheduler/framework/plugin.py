"""What a plugin is. It does no I/O, and keeps nothing that the cluster's columns could hold."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from msgspec import Meta, Struct

from scheduler.cluster.hold import Hold
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.meta import Fields, Kind, Reference
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import PODS, Pod

MAX_SCORE = 100
UNSUPPORTED = "tenure does not support"


class Args(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's entry in `pluginConfig`. `__post_init__` raises ValueError("field: cause")."""


class Remedy(NamedTuple):
    """One reason on one node, in full."""

    # The same on all nodes that fail alike, such as an amount or a taint.
    cause: str
    # What would lift the objection there.
    change: str
    # How far the node is from passing: up to 1 for a matter of degree.
    distance: float = 1
    # The hold that objects, if one does.
    hold: Hold | None = None


class Misfit(NamedTuple):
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
    def among(misfits: "Iterable[Misfit]", nodes: View) -> "Iterable[Misfit]":
        """A check whose verdicts, made for all nodes, no coming or going of pods can change."""
        return (each._replace(nodes=each.nodes[nodes.index]) for each in misfits)


# Judges nodes for one pod. Preemption calls it many times, with other pods supposed gone.
Check = Callable[[View], Iterable[Misfit]]


class UnschedulableError(Exception):
    """No node can take the pod, whoever is evicted. The text is shown to the pod's owner."""

    def __init__(self, plugin: "Plugin", message: str, *, fleeting: bool = False) -> None:
        super().__init__(message)
        self.plugin = plugin
        # For a new pod it is in the normal course of things, such as a claim yet to be made.
        self.fleeting = fleeting

    @property
    def unsupported(self) -> bool:
        """Another scheduler may well place it."""
        return UNSUPPORTED in str(self)


class PluginError(Exception):
    """A plugin from another package raised, or returned what it may not."""

    def __init__(self, plugin_name: str, method: str, cause: str) -> None:
        super().__init__(f"Plugin {plugin_name} failed in {method}: {cause}")
        self.plugin_name, self.method = plugin_name, method


class Change(NamedTuple):
    """An object came (`old` is None), changed, or went (`new` is None)."""

    kind: Kind[Any]
    old: Any
    new: Any

    @property
    def node_name(self) -> str:
        """The node on which it happened, if on any."""
        either = self.old or self.new
        if self.kind is NODES:
            return str(either.name)
        return either.node_name if self.kind in (PODS, NOMINATIONS, HOLDS) else ""


# These stand for a pod's nomination or hold in a Change: it has room, but is not there.
NOMINATIONS: Kind[Pod] = Kind("Nomination", "", "", Fields, lambda raw: NotImplemented)
HOLDS: Kind[Pod] = Kind("Hold", "", "", Fields, lambda raw: NotImplemented)


class Notice(NamedTuple):
    """A warning for the owner of an object."""

    regarding: Reference
    reason: str
    message: str

    def __str__(self) -> str:
        return f"{self.regarding.kind} {self.regarding.name}: {self.message}"


class Plugin(metaclass=ABCMeta):  # noqa: B024
    # The extension points at which a configuration may name it.
    points: ClassVar[tuple[str, ...]] = ()
    args_type: ClassVar[type[Args]] = Args
    # The args that are accepted but have no effect, each with the reason.
    idle_args: ClassVar[dict[str, str]] = {}
    # The kinds that it reads besides pods and nodes, which are then watched.
    reads: ClassVar[tuple[Kind[Any], ...]] = ()
    # Whether a change on one node can alter its verdict on that node alone.
    node_local: ClassVar[bool] = True

    def __init__(self, args: Any, cluster: Cluster) -> None:
        self.name = type(self).__name__
        self.args = args
        self.cluster = cluster

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        """For which pods the change may have lifted its objection.

        Too many only costs time; too few strands a pod. A new node wakes pods without asking.
        """
        return False

    def could_use(self, node: Node, parked: Rows[Pod]) -> Mask | bool:
        """Which pods might pass its filter on this node as it is now, if need be by evicting.

        A change on a node wakes only the pods that no filter rules out there.
        """
        return True

    def explain(self, pod: Pod, nodes: View) -> str:
        """A sentence for a pod that it rejected, given the nodes that earlier filters passed."""
        return ""

    def notices(self, change: Change) -> Iterable[Notice]:
        return ()


class Gate(Plugin):
    @abstractmethod
    def admits(self, pod: Pod) -> bool:
        """Whether the pod may be tried at all. It is asked again when the pod changes."""


class Filter(Plugin):
    # Whether it is asked again about a node that it has passed, before a write.
    rechecks: ClassVar[bool] = True

    @abstractmethod
    def filter(self, pod: Pod) -> Check | None:
        """The check for this pod, or None if it has none. May raise UnschedulableError."""


class HoldRule(Plugin):
    """The last word in every profile, since a hold binds the pods of all."""

    @abstractmethod
    def check(self, pod: Pod, starts_in: float) -> Check | None:
        """For a pod that would start in so many seconds.

        Infinity is for one that seeks a hold itself, and so has to fit beside `ahead_of`.
        """

    @abstractmethod
    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        """The holders that bind it."""

    @abstractmethod
    def hopeful(self, profile: Any, node: Node, parked: Rows[Pod], among: Mask) -> Mask:
        """As `could_use`, for some pods of one profile."""


class Scorer(Plugin):
    # Whether a node's score depends on which others are scored with it.
    relative: ClassVar[bool] = True

    @abstractmethod
    def score(self, pod: Pod, nodes: View) -> Ints | int | None:
        """From 0 to MAX_SCORE for each feasible node, one number for all, or None to abstain."""


class PreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100
    holds: bool = True
    victim_order: Literal["StartTime", "LeastWorkLost"] = "StartTime"
    strict_budgets: bool = False

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError("minCandidateNodesAbsolute: cannot be 0 while the percentage is 0")


class EvictionRule(Plugin):
    @abstractmethod
    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        """From when each pod may go, given since when it has run: a time, or -inf or inf."""


def _uid(pod: Pod) -> str:
    return pod.uid


class Preemption(EvictionRule):
    """The rule that turns preemption on. Other rules only add to what it spares."""

    args_type = PreemptionArgs
    args: PreemptionArgs

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        if change.kind is not DISRUPTION_BUDGETS:
            return False
        # A holder may be waiting only to keep a budget.
        holding = parked.values(_uid).among(self.cluster.holds)
        return self.args.strict_budgets or holding


class GangRule(Plugin):
    """Turns gangs on. Both properties are in seconds."""

    @property
    @abstractmethod
    def timeout(self) -> float:
        """For all members to pass Permit and pre-bind, unless their PodGroup says."""

    @property
    @abstractmethod
    def backoff(self) -> float:
        """After a gang did not fit."""


class Courtesy(Plugin):
    """Turns giving way to other schedulers on."""

    @property
    @abstractmethod
    def patience(self) -> float:
        """For how many seconds a scheduler that does nothing is waited for."""


def normalized(raw: Ints) -> Ints:
    most = int(raw.max())
    return raw * MAX_SCORE // most if most else raw
