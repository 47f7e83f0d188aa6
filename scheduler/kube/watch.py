"""Keeps a store equal to one kind's objects: list, then watch from the list's version.

Neither streaming lists nor watches without a version are used, since both fail on an etcd that
sends no progress notifications. Bookmarks are no heartbeat there either. So each watch asks the
server to end it soon, and a connection that says nothing for longer than that is dead.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, NoReturn, Protocol, TypeVar

import msgspec
import structlog
from msgspec import Raw

from scheduler.kube.client import NO_ANSWER, ApiError, Client, Reply, quote
from scheduler.kube.listing import pages, served
from scheduler.kube.opaque import legible
from scheduler.objects.meta import Fields, Kind, identity

T = TypeVar("T")
S = TypeVar("S", bound=Sized)

_MAX_BACKOFF = 3.0
_MAX_RETRY_AFTER = 30.0
# An expired watch opens with 200 like any other, and a resumed one starts with what it missed.
_SETTLE = 0.1
# The rest of the loop gets a turn after so many objects, or bytes of them.
_OBJECTS_PER_TURN, _BYTES_PER_TURN = 100, 500_000

log = structlog.get_logger()


class Sink(Protocol):
    def keys(self, kind: Kind[Any], /) -> Iterable[str]:
        """The keys of the objects it holds."""

    def observe(self, kind: Kind[Any], key: str, value: Any | None, /) -> None:
        """The object is now `value`, or gone if that is None."""


class _Event(Fields, frozen=True):
    type: str
    object: Raw


class _Status(Fields, frozen=True):
    code: int = 500
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode


def _paced(items: Iterable[S]) -> Iterator[tuple[S, bool]]:
    """Each with whether the rest of the loop should have a turn after it."""
    count = size = 0
    for item in items:
        count, size = count + 1, size + len(item)
        if pause := count == _OBJECTS_PER_TURN or size >= _BYTES_PER_TURN:
            count = size = 0
        yield item, pause


class Watch(Generic[T]):
    def __init__(
        self,
        client: Client,
        kind: Kind[T],
        store: Sink,
        on_restart: Callable[[str], None],
        on_fresh: Callable[[], None],
        *,
        timeout: int = 25,
        page_size: int = 500,
        namespace: str = "",
        field_selector: str = "",
    ) -> None:
        self.kind = kind
        # Why the store may be out of date. Empty while it is fresh.
        self.problem = f"{kind.plural} have not been listed yet"
        # On the monotonic clock, since when it has met nothing but errors.
        self.failing_since = math.inf
        self._on_fresh = on_fresh
        self._client = client
        self._store = store
        self._on_restart = on_restart
        self._timeout = timeout
        self._page_size = page_size
        self._namespace, self._field_selector = quote(namespace), field_selector
        # Where to resume. Empty when a list is needed.
        self._version = ""
        # The kind in the API version of the last list.
        self._served = kind

    @property
    def fresh(self) -> bool:
        return not self.problem

    def interrupted(self, *, relist: bool) -> None:
        """Between two runs. A list is a consistent read."""
        self._version = "" if relist else self._version
        self.problem = self.problem or f"{self.kind.plural} are being read again"

    def has_reached(self, version: str) -> bool:
        """Whether the store has had every change up to that version of its kind."""
        own = self._version
        return own.isdecimal() and version.isdecimal() and int(own) >= int(version)

    async def run(self) -> NoReturn:
        backoff = 0.0
        while True:
            started, resuming = time.monotonic(), bool(self._version)
            try:
                if not resuming:
                    await self._list()
                await self._watch()
                backoff = 0.0
            except msgspec.DecodeError as error:
                self._version = ""
                self._failed(ApiError(Reply(500, f"the reply is malformed: {error}")))
                await asyncio.sleep(_MAX_BACKOFF)
            except ApiError as error:
                # If only the watch is not found, the kind may have moved to another version.
                if self.kind.optional and error.reply.status == 404 and not self._version:
                    await self._await_installation()
                    continue
                # Trouble after a good run, or a version that went stale in a gap, is no pattern.
                worked = self.fresh and time.monotonic() - started >= 1
                if worked or (resuming and error.reply.status == 410):
                    backoff = 0.0
                self._failed(error)
                asked = min(error.reply.retry_after, _MAX_RETRY_AFTER)
                await asyncio.sleep(max(asked, backoff * random.uniform(0.5, 1)))
                backoff = min(2 * backoff + 0.1, _MAX_BACKOFF)

    async def _await_installation(self) -> None:
        """Without its CRD there are none of the kind, which is as fresh a view as any."""
        if keys := list(self._store.keys(self.kind)):
            log.warning("the server no longer has a kind", kind=self.kind.name, dropped=len(keys))
        for key in keys:
            self._observe(key, None)
        self._freshen()
        await asyncio.sleep(_MAX_BACKOFF)

    async def _list(self) -> None:
        self._served = await served(self._client, self.kind)
        missing = set(self._store.keys(self.kind))
        async for page in pages(
            self._client,
            self._served.path(self._namespace),
            size=self._page_size,
            patience=2 * self._timeout,
            fieldSelector=self._field_selector,
        ):
            for raw, pause in _paced(page.items or ()):
                missing.discard(self._put(raw)[0])
                if pause:
                    await asyncio.sleep(0)
        for key, pause in _paced(missing):
            self._observe(key, None)
            if pause:
                await asyncio.sleep(0)
        self._version = page.metadata.resource_version

    async def _watch(self) -> None:
        """Returns when the server ends the watch in good order."""
        path = (
            f"{self._served.path(self._namespace)}?watch=true&allowWatchBookmarks=true"
            f"&timeoutSeconds={self._timeout}&resourceVersion={quote(self._version)}"
        )
        if self._field_selector:
            path += f"&fieldSelector={quote(self._field_selector)}"
        started, version = time.monotonic(), self._version
        async with self._client.stream(path, self._timeout + min(self._timeout, 3)) as chunks:
            settled = asyncio.get_running_loop().call_later(_SETTLE, self._settled)
            try:
                # A line can be many megabytes, and a chunk can end anywhere in it.
                unfinished: list[bytes] = []
                async for chunk in chunks:
                    *lines, rest = chunk.split(b"\n")
                    if lines:
                        lines[0] = b"".join((*unfinished, lines[0]))
                        unfinished.clear()
                    unfinished.append(rest)
                    for line, pause in _paced(lines):
                        self._apply(_decode_event(legible(path, line)))
                        if pause:
                            await asyncio.sleep(0)
            finally:
                settled.cancel()
        lasted = time.monotonic() - started
        if lasted < _SETTLE and self._version == version:
            raise ApiError(Reply(NO_ANSWER, "the server ended the watch at once"))
        if lasted < 0.9 * self._timeout:  # As it does to a reader that falls behind.
            self._on_restart("closed")

    def _apply(self, event: _Event) -> None:
        if event.type in ("ADDED", "MODIFIED"):
            _, self._version = self._put(event.object)
        elif event.type == "DELETED":
            key, self._version = self._identify(event.object)
            self._observe(key, None)
        elif event.type == "BOOKMARK":
            _, self._version = self._identify(event.object)
        elif event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=_Status)
            if status.code != 429:
                self._version = ""
            raise ApiError(Reply(status.code, status.message))

    def _put(self, raw: Raw) -> tuple[str, str]:
        """Stores an object, and returns its key and version."""
        try:
            decoded = self._served.decode(raw)
        except Exception:
            # What the store holds already is a better guess than nothing.
            key, version = self._identify(raw)
            log.exception("cannot read an object", kind=self.kind.name, key=key)
            return key, version
        if decoded.error:
            log.warning("cannot read an object", kind=self.kind.name, problem=decoded.error)
        self._observe(decoded.key, decoded.value)
        return decoded.key, decoded.resource_version

    def _identify(self, raw: Raw) -> tuple[str, str]:
        meta = identity(raw)
        return self.kind.key(meta), meta.resource_version

    def _observe(self, key: str, value: T | None) -> None:
        try:
            self._store.observe(self.kind, key, value)
        except Exception:
            log.exception("cannot store an object", kind=self.kind.name, key=key)

    def _settled(self) -> None:
        if self._version:
            self._freshen()

    def _freshen(self) -> None:
        if self.problem:
            self.problem, self.failing_since = "", math.inf
            self._on_fresh()

    def _failed(self, error: ApiError) -> None:
        status = error.reply.status
        if status == 410:
            self._version, reason = "", "expired"
        elif status == 404:
            self._version, reason = "", "error"
        elif status == NO_ANSWER:
            reason = "silent" if isinstance(error.__cause__, TimeoutError) else "disconnected"
        else:
            reason = "error"
        if reason != "expired":
            self.failing_since = min(self.failing_since, time.monotonic())
        advice = f"; grant list and watch on {self.kind.plural}" if status == 403 else ""
        problem = f"cannot follow {self.kind.plural}: {error}{advice}"
        if problem != self.problem:
            report = log.info if reason == "expired" else log.warning
            report("restarting a watch", reason=reason, problem=problem)
        self.problem = problem
        self._on_restart(reason)
