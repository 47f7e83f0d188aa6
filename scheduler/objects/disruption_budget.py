"""A PodDisruptionBudget."""

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta
from scheduler.objects.selectors import LabelSelector, Selector, fault


class DisruptionBudget(Struct, frozen=True, gc=False):
    namespace: str
    # Empty if absent or invalid too. Preemption then takes the budget to cover no pod.
    selector: Selector
    disruptions_allowed: int
    # Pods whose eviction the budget has counted already.
    disrupted_pods: frozenset[str]
    # Its selector is there but empty. To the Eviction API it covers its whole namespace.
    covers_all: bool = False


class _BudgetSpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _BudgetStatus(Fields, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Raw] = {}


class _BudgetFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, DisruptionBudget]:
    fields = msgspec.json.decode(raw, type=_BudgetFields)
    selector = fields.spec.selector.requirements if fields.spec.selector else ()
    return fields.metadata, DisruptionBudget(
        fields.metadata.namespace,
        () if any(map(fault, selector)) else selector,
        fields.status.disruptions_allowed,
        frozenset(fields.status.disrupted_pods),
        covers_all=fields.spec.selector is not None and not selector,
    )


DISRUPTION_BUDGETS = Kind(
    "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", _BudgetFields, _parse
)
