"""What `tenure explain` finds. Its JSON is public."""

from typing import Literal

from msgspec import Struct

from scheduler.simulation.load.gaps import Assumption, NotSimulated

Answer = Literal["fits", "preempts", "waits", "never", "gated", "bound"]
MOST_COPIES = 10_000
NEVER = "Never, as the cluster stands."


class _Part(Struct, rename="camel"):
    pass


class NodeVerdict(_Part):
    name: str
    fits: bool
    reasons: list[str]
    score: int | None
    scores: dict[str, int]


class Objection(_Part):
    reason: str
    detail: str
    # The nearest to fitting first.
    nodes: list[str]


class Miss(_Part):
    node: str
    changes: list[str]


class Victim(_Part):
    namespace: str
    name: str
    node: str
    priority: int
    # A time, "never", or None if it can go now.
    evictable_from: str | None


class HeldRoom(_Part):
    namespace: str
    name: str
    node: str
    priority: int
    # None if no time is promised.
    until: str | None


class JobAhead(_Part):
    namespace: str
    # As `tenure queue` has it.
    name: str
    pods: int
    priority: int
    starts_by: str | None


class Domain(_Part):
    label: str
    name: str
    # For so many of the gang's members at most, with nobody evicted.
    room: int
    needed: int


class Explanation(_Part):
    namespace: str
    name: str
    answer: Answer = "never"
    summary: str = NEVER
    node: str | None = None
    starts_at: str | None = None
    # What the scheduler writes in the pod's status.
    message: str = ""
    gang: str | None = None
    copies: int | None = None
    # Its ElasticQuota, and whether it is within that one's guarantee.
    quota: str | None = None
    guaranteed: bool = False
    notes: list[str] = []
    # The roomiest first.
    domains: list[Domain] = []
    causes: list[Objection] = []
    nearest: list[Miss] = []
    victims: list[Victim] = []
    # Those of earlier pods, which bind this one.
    holds: list[HeldRoom] = []
    # Those that want the same nodes, in the order of the queue.
    ahead: list[JobAhead] = []
    nodes: list[NodeVerdict] = []
    not_simulated: list[NotSimulated] = []
    assumptions: list[Assumption] = []
