"""The node annotation that names the controllers whose pods should go elsewhere."""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from scheduler.objects.meta import Fields, OwnerReference

ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class Avoids(NamedTuple):
    # The kind and UID of each.
    controllers: tuple[tuple[str, str], ...] = ()
    problem: str = ""


class _Signature(Fields, frozen=True):
    pod_controller: OwnerReference


class _Entry(Fields, frozen=True):
    pod_signature: _Signature


class _AvoidPods(Fields, frozen=True):
    prefer_avoid_pods: tuple[_Entry, ...] | None = None


@lru_cache(maxsize=256)
def avoids(annotation: str) -> Avoids:
    if not annotation:
        return Avoids()
    try:
        entries = msgspec.json.decode(annotation, type=_AvoidPods).prefer_avoid_pods or ()
    except (msgspec.DecodeError, RecursionError) as error:
        return Avoids(problem=f"The annotation {ANNOTATION} is ignored: {error}")
    owners = (entry.pod_signature.pod_controller for entry in entries)
    return Avoids(tuple((owner.kind, owner.uid) for owner in owners))
