"""Events wait here, with repeats folded into a series, until they get a turn on the wire."""

import asyncio
import re
import time
from collections import OrderedDict
from collections.abc import Coroutine
from functools import lru_cache
from typing import Any

import structlog
from msgspec import Struct

from scheduler.kube.client import MERGE_PATCH, METADATA_ONLY, NO_ANSWER, NOT_SENT, Client, Reply
from scheduler.objects.meta import Reference, rfc3339

_ATTEMPTS = 4
_MAX_PAUSE = 10.0
_NOTE_BYTES = 1024
_FIELD_BYTES = 128
_SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_is_subdomain = re.compile(_SUBDOMAIN).fullmatch

log = structlog.get_logger()


class _Event(Struct, frozen=True, gc=False):
    """All that must be equal in a repeat. The server lets none of it change."""

    regarding: Reference
    related: Reference | None
    controller: str
    type: str
    reason: str
    action: str
    note: str


class _Series(Struct, gc=False):
    # In nanoseconds and unique, since it also names the Event.
    first: int
    last: float
    queued_at: float
    count: int = 0
    created: bool = False


class Recorder:
    def __init__(
        self, client: Client, instance: str, *, capacity: int = 50_000, memory: int = 4096
    ) -> None:
        # Events lost, because the queue was full or the server did not take them.
        self.dropped = 0
        self._client = client
        self._instance = _cut(instance, _FIELD_BYTES) or "tenure"
        self._capacity = capacity
        self._memory = memory
        self._waiting: OrderedDict[_Event, _Series] = OrderedDict()
        self._taken: OrderedDict[_Event, _Series] = OrderedDict()
        self._latest = 0
        self._quiet_until = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def oldest(self) -> float | None:
        """When the Event that has waited longest was recorded."""
        return next(iter(self._waiting.values())).queued_at if self._waiting else None

    def record(
        self,
        regarding: Reference,
        *,
        controller: str,
        type: str,  # noqa: A002 (the API's word)
        reason: str,
        action: str,
        note: str,
        related: Reference | None = None,
    ) -> None:
        now = time.time()
        note = _cut(note, _NOTE_BYTES)
        event = _Event(regarding, related, controller, type, reason, action, note)
        if (series := self._waiting.get(event)) is None:
            if len(self._waiting) >= self._capacity:
                self.dropped += 1
                return
            self._latest = max(self._latest + 1, int(now * 1e9))
            series = self._taken.pop(event, None) or _Series(self._latest, now, now)
            series.queued_at = now
            self._waiting[event] = series
        series.count += 1
        series.last = now

    def take(self) -> Coroutine[Any, Any, None]:
        """Removes the oldest Event now, and returns the coroutine that writes it."""
        event, series = self._waiting.popitem(last=False)
        self._taken[event] = series
        if len(self._taken) > self._memory:
            self._taken.popitem(last=False)
        return self._write(event, series)

    async def _write(self, event: _Event, series: _Series) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            reply = await self._send(event, series)
            if reply.ok:
                return
            passing = reply.status in (NO_ANSWER, 401, 429) or reply.status >= 500
            if not passing or attempt == _ATTEMPTS:
                break
            await asyncio.sleep(min(max(reply.retry_after, 0.1 * 2**attempt), _MAX_PAUSE))
        self.dropped += 1
        # Whatever loses one Event tends to lose thousands.
        if reply.status != NOT_SENT and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            log.warning("cannot write an Event", problem=reply.message, dropped=self.dropped)

    async def _send(self, event: _Event, series: _Series) -> Reply:
        """Every attempt uses the same name, so none can make a duplicate."""
        path = f"/apis/events.k8s.io/v1/namespaces/{event.regarding.namespace or 'default'}/events"
        name = _name(event.regarding, series.first)
        if not series.created:
            body = self._body(event, series, name)
            reply = await self._client.request("POST", path, body, accept=METADATA_ONLY)
            series.created = reply.ok or reply.status == 409
            if reply.status != 409:
                return reply
        if series.count == 1:  # An earlier attempt landed, and only its reply was lost.
            return Reply(200)
        reply = await self._client.request(
            "PATCH",
            f"{path}/{name}",
            _repeats(series),
            content_type=MERGE_PATCH,
            accept=METADATA_ONLY,
        )
        if reply.status == 404:  # The server keeps an Event for an hour.
            body = self._body(event, series, name)
            return await self._client.request("POST", path, body, accept=METADATA_ONLY)
        return reply

    def _body(self, event: _Event, series: _Series, name: str) -> dict[str, object]:
        return {
            "metadata": {"name": name},
            "eventTime": _micro_time(series.first / 1e9),
            "reportingController": _qualified(event.controller),
            "reportingInstance": self._instance,
            "regarding": event.regarding,
            "related": event.related,
            "type": event.type,
            "reason": _cut(event.reason, _FIELD_BYTES),
            "action": _cut(event.action, _FIELD_BYTES),
            "note": event.note,
            **_repeats(series),
        }


def _repeats(series: _Series) -> dict[str, object]:
    if series.count == 1:
        return {}
    return {"series": {"count": series.count, "lastObservedTime": _micro_time(series.last)}}


def _micro_time(moment: float) -> str:
    return f"{_second(int(moment))}.{int(moment % 1 * 1e6):06}Z"


@lru_cache(maxsize=64)
def _second(moment: int) -> str:
    return rfc3339(moment).removesuffix("Z")


def _cut(text: str, limit: int) -> str:
    """The server counts bytes, and refuses what is too long."""
    if len(text) <= limit and text.isascii():
        return text
    data = text.encode(errors="replace")
    return (data if len(data) <= limit else data[: limit - 4] + b" ...").decode(errors="ignore")


def _name(regarding: Reference, suffix: int) -> str:
    """A DNS subdomain of at most 253 characters, which not every object's name is."""
    stem = regarding.name[:236].rstrip(".-")
    return f"{stem if _is_subdomain(stem) else regarding.kind.lower()}.{suffix:x}"


@lru_cache(maxsize=64)
def _qualified(controller: str) -> str:
    """A scheduler may have any name, but an Event's controller must have a qualified one."""
    prefix, _, name = controller.rpartition("/")
    name = re.sub(r"[^-\w.]", "-", name, flags=re.ASCII)[:63].strip("-_.") or "tenure"
    return f"{prefix}/{name}" if len(prefix) <= 253 and _is_subdomain(prefix) else name
