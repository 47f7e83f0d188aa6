"""What `tenure simulate` finds. Encoded as it stands, this is its JSON output."""

from typing import Literal

import msgspec
from msgspec import Struct

from scheduler.plugins.quota.summary import QuotaSummary
from scheduler.simulation.load.gaps import Assumption, NotSimulated

Amounts = dict[str, int]


class _Part(Struct, rename="camel"):
    pass


class PodFate(_Part):
    namespace: str
    name: str
    node: str | None
    message: str
    # The node that a drain took it from.
    source: str | None = msgspec.field(default=None, name="from")


class EvictedPod(_Part):
    namespace: str
    name: str
    node: str
    preemptor: str


class Usage(_Part):
    requested: int
    allocatable: int


class Utilization(_Part):
    resource: str
    before: Usage
    after: Usage


class IdleGpus(_Part):
    idle: int = 0
    stranded: float = 0
    free_nodes: int = 0


class Gpus(_Part):
    resource: str
    before: IdleGpus
    after: IdleGpus


class NodeLoad(_Part):
    name: str
    state: Literal["kept", "drained", "removed", "added"]
    allocatable: Amounts
    before: Amounts
    after: Amounts
    rack: str | None = None


class Drain(_Part):
    node: str
    # Its pods that fit nowhere else, as `namespace/name`.
    stranded: list[str]
    objections: list[str]
    notes: list[str]


class Unhelped(_Part):
    namespace: str
    name: str
    reasons: list[str]


class ScaleUp(_Part):
    template: str
    node_count: int
    daemon_sets: list[str]
    unhelped: list[Unhelped]
    notes: list[str]


class Move(_Part):
    namespace: str
    name: str
    source: str = msgspec.field(name="from")
    node: str


class KeptNode(_Part):
    name: str
    reason: str


class ScaleDown(_Part):
    nodes: list[str]
    moves: list[Move]
    kept: list[KeptNode]
    notes: list[str]


class Findings(_Part):
    now: str
    pods: list[PodFate]
    evictions: list[EvictedPod]
    utilization: list[Utilization]
    nodes: list[NodeLoad]
    gpus: list[Gpus] = []
    quotas: list[QuotaSummary] = []
    drains: list[Drain] = []
    scale_up: ScaleUp | None = None
    scale_down: ScaleDown | None = None
    not_simulated: list[NotSimulated] = []
    assumptions: list[Assumption] = []
    # By kind, the objects that do not matter to scheduling.
    skipped: dict[str, int] = {}
    warnings: list[str] = []
    errors: list[str] = []
