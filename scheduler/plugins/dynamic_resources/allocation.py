"""What is written in a claim's status, and the patches that write it."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.framework.commands import Patch
from scheduler.objects.devices import DeviceClass
from scheduler.objects.resource_claims import (
    RESOURCE_CLAIMS,
    Allocated,
    Allocation,
    AppliedConfig,
    Consumer,
    DeviceRequest,
    DeviceResult,
    ResourceClaim,
)
from scheduler.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler.plugins.dynamic_resources.inventory import Stock

# The claim's controller removes it when the devices are free again.
FINALIZER = "resource.kubernetes.io/delete-protection"


def allocation(
    claim: ResourceClaim,
    chosen: Sequence[tuple[str, DeviceRequest, Stock]],
    classes: Mapping[str, DeviceClass],
) -> Allocation:
    results = tuple(
        DeviceResult(name, *stock.id, asked.admin_access or None, asked.tolerations)
        for name, asked, stock in chosen
    )
    met = {name: asked.device_class_name for name, asked, _ in chosen}
    configs = []
    for class_name in dict.fromkeys(met.values()):
        names = tuple(name for name in met if met[name] == class_name)
        scope = names if len(names) < len(met) else ()
        configs += [AppliedConfig("FromClass", x.opaque, scope) for x in classes[class_name].config]
    known = {part for name in met for part in (name, name.partition("/")[0])}
    configs += [
        AppliedConfig("FromClaim", each.opaque, each.requests)
        for each in claim.spec.config
        if not each.requests or known.intersection(each.requests)
    ]
    return Allocation(Allocated(results, tuple(configs)), _nodes([stock for _, _, stock in chosen]))


def _nodes(stocks: list[Stock]) -> NodeSelector | None:
    """Those that reach all of the devices."""
    for stock in stocks:
        if stock.slice.node_name:
            field = Requirement("metadata.name", "In", (stock.slice.node_name,))
            return NodeSelector((NodeSelectorTerm(match_fields=(field,)),))
    # A slice's selector has just one term.
    selectors = {stock.place: stock.slice.nodes for stock in stocks}.values()
    terms = [term for each in selectors if each for term in each.node_selector_terms or ()]
    labels = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None


def _set(path: str, value: object) -> dict[str, Any]:
    return {"op": "add", "path": path, "value": msgspec.to_builtins(value)}


def protecting(claim: ResourceClaim) -> Patch:
    after = replace(claim, finalizers=(*claim.finalizers, FINALIZER))
    body = [_set("/metadata/finalizers", after.finalizers)]
    return Patch(RESOURCE_CLAIMS, claim.key, after, body, assumes=False)


def reserving(claim: ResourceClaim, given: Allocation | None, consumer: Consumer) -> Patch:
    """Allocation and reservation go in one write, so that a crash leaves both or neither."""
    after = replace(claim, allocation=given, reserved_for=(*claim.reserved_for, consumer))
    body = [_set("/status/reservedFor", after.reserved_for)]
    if claim.allocation is None:
        body.append(_set("/status/allocation", given))
    return Patch(RESOURCE_CLAIMS, claim.key, after, body, "status")


def releasing(claim: ResourceClaim, staying: tuple[Consumer, ...]) -> Patch:
    after = replace(claim, reserved_for=staying, allocation=claim.allocation if staying else None)
    body = [_set("/status/reservedFor", staying) if staying else _set("/status", {})]
    return Patch(RESOURCE_CLAIMS, claim.key, after, body, "status", assumes=False)
