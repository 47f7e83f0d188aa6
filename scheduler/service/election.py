"""Renews the Lease from a thread of its own, so that no slow step of the engine can cost it.

The loop that schedules must still show that it turns: a leader whose loop has stood still for
several times the Lease's duration stops renewing, and is replaced.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from threading import Thread
from typing import Any, TypeVar

import structlog
import uvloop

from scheduler.config.leader_election import LeaderElection
from scheduler.kube.access import Access
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.lease import Elector

T = TypeVar("T")

# In durations of the Lease. With the one that a successor waits, that is a minute by default.
_LONGEST_STALL = 3
# For the other loop's answer, unless the credentials at hand have been refused.
_GLANCE = 0.05

log = structlog.get_logger()


def _on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


class _SharedCredentials(Credentials):
    """Those that another thread's loop reloads. While that one is busy, the last ones serve."""

    def __init__(self, owner: Credentials) -> None:
        self.server, self.source, self.problem = owner.server, owner.source, ""
        self._owner, self._refused = owner, False

    async def attach(self) -> None:
        """On the owner's loop."""
        self._loop, self._access = asyncio.get_running_loop(), await self._owner.access(0)

    async def access(self, patience: float) -> Access:
        asked = _on(self._loop, self._owner.access(patience))
        await asyncio.wait([asked], timeout=patience if self._refused else _GLANCE)
        if asked.done():
            self._access, self.problem, self._refused = asked.result(), self._owner.problem, False
        return self._access

    def refused(self, access: Access) -> None:
        self._refused = True
        self._loop.call_soon_threadsafe(self._owner.refused, access)


class Election:
    """An Elector as the loop that schedules sees it. Only `fit` is called on the other thread."""

    def __init__(
        self,
        credentials: Credentials,
        settings: LeaderElection,
        identity: str,
        *,
        fit: Callable[[], bool],
        on_change: Callable[[bool], None],
        on_reply: Callable[[str, int], None],
    ) -> None:
        assert settings.lease is not None
        self._settings, self._on_change = settings, on_change
        self._credentials = _SharedCredentials(credentials)
        self._client = Client(self._credentials, on_reply=lambda *x: self._tell(on_reply, *x))
        self._elector = Elector(
            self._client,
            *settings.lease,
            identity=identity,
            lease_duration=settings.lease_duration,
            renew_deadline=settings.renew_deadline,
            retry_period=settings.retry_period,
            fit=lambda: self._turning() and fit(),
            on_change=self._changed,
        )
        # Counts the starts and ends of terms: those so far, and the start that was last acted on.
        self._changes, self._term = 0, -1
        self._turned_at, self._stuck = time.monotonic(), False

    @property
    def problem(self) -> str:
        return self._elector.problem

    def leading(self) -> bool:
        """Not in a term whose start `on_change` has yet to be told of."""
        return self._elector.leading() and self._term == self._changes

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        self._scheduling, self._electing = asyncio.get_running_loop(), uvloop.new_event_loop()
        await self._credentials.attach()
        thread = Thread(target=self._electing.run_forever, name="election", daemon=True)
        thread.start()
        await _on(self._electing, self._client.__aenter__())
        pulse = asyncio.create_task(self._pulse())
        try:
            yield
        finally:
            pulse.cancel()
            await _on(self._electing, _end_other_tasks())
            await _on(self._electing, self._client.__aexit__())
            self._electing.call_soon_threadsafe(self._electing.stop)
            thread.join()
            self._electing.close()

    async def campaign(self) -> None:
        await _on(self._electing, self._elector.campaign())

    async def run(self) -> None:
        await _on(self._electing, self._elector.run())

    async def release(self) -> None:
        """Only when no write can still land."""
        await _on(self._electing, _end_other_tasks())
        await _on(self._electing, self._elector.release())

    async def _pulse(self) -> None:
        while True:
            self._turned_at = time.monotonic()
            await asyncio.sleep(min(1, self._settings.retry_period))

    def _turning(self) -> bool:
        stalled = time.monotonic() - self._turned_at
        stuck = stalled > _LONGEST_STALL * self._settings.lease_duration
        if stuck and not self._stuck:
            log.error("the scheduling loop is stuck; leaving the Lease", seconds=round(stalled))
        self._stuck = stuck
        return not stuck

    def _tell(self, listener: Callable[..., None], *args: object) -> None:
        self._scheduling.call_soon_threadsafe(listener, *args)

    def _changed(self, leading: bool) -> None:
        self._changes += 1
        self._tell(self._act, leading, self._changes)

    def _act(self, leading: bool, change: int) -> None:
        if leading:
            self._term = change
        self._on_change(leading)


async def _end_other_tasks() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
