"""What tenure does not support in claims. A pod that needs it stays Pending, and is told."""

from collections.abc import Iterator, Mapping, Sequence

from scheduler.objects.devices import DeviceClass
from scheduler.objects.resource_claims import ResourceClaim
from scheduler.plugins.dynamic_resources.verdicts import MOST_EXPRESSIONS

# Each attempt does work for each of these that cannot be put off to the next. The API server
# bounds none of them for a pod.
MOST_CLAIMS = 256
# As many as one claim can have.
_MOST_OPTIONS = 256
_MOST_CONDITIONS = 1024
# The limit in the API reference, which 1.34 does not enforce.
_MOST_TOLERATIONS = 16


def unsupported_fields(claim: ResourceClaim) -> Iterator[str]:
    """The fields in use that are of a later version."""
    if claim.allocation:
        return
    for each in claim.spec.constraints:
        if not (each.match_attribute or each.distinct_attribute):
            yield "constraints[]"
    for request in claim.spec.requests or ():
        if not request.options:
            yield "requests[] without exactly or firstAvailable"
        for asked in request.options.values():
            used = {
                f"tolerations beyond {_MOST_TOLERATIONS}": asked.tolerations[_MOST_TOLERATIONS:],
                "derivedAttributes": asked.derived_attributes,
                "allocationMode": asked.allocation_mode not in ("ExactCount", "All"),
                "selectors without cel": not all(each.cel.expression for each in asked.selectors),
            }
            yield from (f"requests[].{name}" for name, value in used.items() if value)


def excess(lacking: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass]) -> str:
    """What a pod's unallocated claims have too much of, if anything."""
    requests = [request for claim in lacking for request in claim.spec.requests or ()]
    if sum(len(each.first_available) or 1 for each in requests) > _MOST_OPTIONS:
        return f"more than {_MOST_OPTIONS} device requests and alternatives"
    options = [asked for request in requests for asked in request.options.values()]
    named = filter(None, map(classes.get, {asked.device_class_name for asked in options}))
    selectors = [x for asked in options for x in asked.selectors]
    selectors += [x for each in named for x in each.selectors]
    # Each attempt would push out the verdicts of the last, and so never finish.
    if len({each.cel.expression for each in selectors}) > MOST_EXPRESSIONS:
        return f"more than {MOST_EXPRESSIONS} different selectors"
    if len(selectors) + sum(len(claim.spec.constraints) for claim in lacking) > _MOST_CONDITIONS:
        return f"more than {_MOST_CONDITIONS} selectors and constraints"
    return ""
