"""What is written in a claim's status, and the patches that write it."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec
from msgspec.structs import replace

from scheduler.framework.commands import Patch
from scheduler.objects.devices import DeviceClass
from scheduler.objects.quantity import quantity
from scheduler.objects.resource_claims import (
    FINALIZER,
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
from scheduler.plugins.dynamic_resources.inventory import Stock, is_shareable


def _quantity(billionths: int) -> str:
    return f"{billionths}n" if billionths % 10**9 else quantity("memory", billionths // 10**9)


def _result(claim: ResourceClaim, name: str, asked: DeviceRequest, stock: Stock) -> DeviceResult:
    device = stock.device
    conditions = device.binding_conditions, device.binding_failure_conditions
    result = DeviceResult(
        name, *stock.id, asked.admin_access or None, asked.tolerations, *conditions
    )
    if asked.admin_access or not is_shareable(stock):
        return result
    return replace(
        result,
        share_id=str(uuid5(NAMESPACE_OID, " ".join([claim.uid, claim.key, name, *stock.id]))),
        consumed_capacity={k: _quantity(v) for k, v in device.consumed(asked.amounts) or ()},
    )


def allocation(
    claim: ResourceClaim,
    chosen: Sequence[tuple[str, DeviceRequest, Stock]],
    classes: Mapping[str, DeviceClass],
    node_name: str,
) -> Allocation:
    results = tuple(_result(claim, *each) for each in chosen)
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
    nodes = _nodes([stock for _, _, stock in chosen], node_name)
    return Allocation(Allocated(results, tuple(configs)), nodes)


def _nodes(stocks: list[Stock], node_name: str) -> NodeSelector | None:
    """Those that reach all of the devices."""
    if any(stock.device.node_name or stock.device.binds_to_node for stock in stocks):
        field = Requirement("metadata.name", "In", (node_name,))
        return NodeSelector((NodeSelectorTerm(match_fields=(field,)),))
    # A device's selector has just one term.
    selectors = {stock.place: stock.device.nodes for stock in stocks}.values()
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
    after = after if staying else replace(after, conditions=())
    body = [_set("/status/reservedFor", staying) if staying else _set("/status", {})]
    return Patch(RESOURCE_CLAIMS, claim.key, after, body, "status", assumes=False)
