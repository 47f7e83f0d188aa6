"""A hold as it is stored on its pod, so that it outlasts a restart."""

import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec.structs import replace

from scheduler.framework.decision import DrainProgress, Promise
from scheduler.objects.meta import Fields, Rfc3339, rfc3339
from scheduler.objects.pod import DRAIN, HOLD, Pod
from scheduler.preemption.candidates import LONGEST_GRACE

# Format 1 had no annotation, only this end of the pod's message.
_FORMAT_1 = re.compile(r"It starts by (\S+) on (\S+), plus its victims' grace period\.$")
_MOST_PASSED_OVER = 256


class _StoredHold(Fields, frozen=True, omit_defaults=True):
    node: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    starts_by: Rfc3339 | None = None
    ends_per_hour: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None
    awaits_ends: bool = False
    grace_seconds: Annotated[int, msgspec.Meta(ge=0, le=LONGEST_GRACE)] | None = None


def encoded(promise: Promise) -> str:
    start = rfc3339(promise.start) if promise.start < math.inf else None
    terms = promise.ends_per_hour or None, promise.awaits_ends, promise.grace
    return msgspec.json.encode(_StoredHold(promise.node_name, start, *terms)).decode()


def migrated(message: str) -> str | None:
    """The annotation for a hold of format 1."""
    found = _FORMAT_1.search(message[-500:])
    return found and msgspec.json.encode(_StoredHold(found[2], found[1])).decode()


def stored_promise(pod: Pod) -> Promise | None:
    # Without a condition, the annotation came with a copy of another pod's manifest.
    if condition := pod.scheduled_condition:
        text = (pod.scheduler_annotations or {}).get(HOLD) or migrated(condition.message)
        with suppress(ValueError, RecursionError):
            hold = msgspec.json.decode(text or "", type=_StoredHold)
            if hold.starts_by:
                start = datetime.fromisoformat(hold.starts_by).timestamp()
                terms = hold.ends_per_hour or 0, hold.awaits_ends, hold.grace_seconds
                promise = Promise(start, hold.node, *terms)
                # Raises if that is past the last date.
                rfc3339(promise.bound_by)
                return promise
            if hold.awaits_ends:
                return Promise(math.inf, hold.node, awaits_ends=True)
    return None


class _StoredDrain(Fields, frozen=True, omit_defaults=True):
    awaited: Annotated[int, msgspec.Meta(ge=0, le=2**31)] | None = None
    since: Rfc3339 | None = None
    given_up: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0
    passed_over: Annotated[tuple[str, ...], msgspec.Meta(max_length=_MOST_PASSED_OVER)] = ()


def encoded_drain(drain: DrainProgress) -> str | None:
    if drain == DrainProgress():
        return None
    passed_over = tuple(sorted(drain.passed_over)[:_MOST_PASSED_OVER])
    stored = _StoredDrain(given_up=drain.given_up, passed_over=passed_over)
    if drain.awaited < math.inf:
        stored = replace(stored, awaited=int(drain.awaited), since=rfc3339(drain.since))
    return msgspec.json.encode(stored).decode()


def stored_drain(pod: Pod) -> DrainProgress | None:
    if pod.scheduled_condition and (text := (pod.scheduler_annotations or {}).get(DRAIN)):
        with suppress(ValueError, RecursionError):
            stored = msgspec.json.decode(text, type=_StoredDrain)
            drain = DrainProgress(
                given_up=stored.given_up, passed_over=frozenset(stored.passed_over)
            )
            if stored.since is None or stored.awaited is None:
                return drain
            since = datetime.fromisoformat(stored.since).timestamp()
            return drain._replace(awaited=stored.awaited, since=since)
    return None
