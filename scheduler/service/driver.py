"""Gives the engine its turns on the event loop, and its writes their turns on the wire.

A pod is decided only when a Binding could leave at once, so decisions are never stale by more
than one round trip. Pod statuses get the connections that are left, and Events come last.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any

from scheduler.engine.engine import Engine
from scheduler.engine.operations.binding_cycle import LONGEST_WAIT
from scheduler.framework.commands import Call, Command, Result, WriteOutcome
from scheduler.framework.reports import Fault
from scheduler.kube.events import Recorder
from scheduler.objects.meta import Kind
from scheduler.scheduling import messages
from scheduler.service.metrics import Metrics
from scheduler.service.reporter import Reporter
from scheduler.service.slow import SlowLog

# Watches, replies and probes get the loop back this often.
_SLICE = 0.005
# Timers are set no further ahead, since the wall clock can jump.
_LONGEST_SLEEP = 1.0
# Events that have waited this long, or are this many, no longer give way to Bindings.
_EVENT_PATIENCE = 20.0
_EVENT_BACKLOG = 20_000

_MOST_CALLS = 256
_WARM_FOR = 10.0

_Lane = set[asyncio.Task[None]]


def _from_thread(
    loop: asyncio.AbstractEventLoop, function: Callable[..., None], *args: object
) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(function, *args)


class Driver:
    def __init__(
        self,
        engine: Engine,
        write: Callable[[Command], Awaitable[Result]],
        recorder: Recorder,
        metrics: Metrics,
        reporter: Reporter,
        *,
        concurrency: int,
        fresh: Callable[[], bool],
        leading: Callable[[], bool],
    ) -> None:
        self._engine, self._write, self._recorder, self._metrics = engine, write, recorder, metrics
        self._reporter = reporter
        self._concurrency, self._fresh, self._leading = concurrency, fresh, leading
        self._urgent: _Lane = set()
        self._statuses: _Lane = set()
        self._events: _Lane = set()
        self._calls: _Lane = set()
        self._thought = 0.0
        self._slow = SlowLog()
        self._work = asyncio.Event()
        self._dropped = 0
        self._warm_until = self.unanswered_at = -math.inf

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        return self._engine.keys(kind)

    def observe(self, kind: Kind[Any], key: str, value: Any) -> None:
        self.wake()
        started = time.perf_counter()
        self._engine.observe(kind, key, value)
        self._slow.observed(kind, key, value, time.perf_counter() - started)

    def wake(self) -> None:
        if not self._work.is_set():
            self._engine.advance(time.time())
            self._work.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._engine.inbox.subscribe(partial(_from_thread, loop, self._work.set))
        while True:
            self._work.clear()
            self._engine.advance(time.time())
            fresh = self._fresh()
            allowed = fresh and self._leading()
            unfinished = allowed and self._schedule()
            self._report(0)
            if allowed:
                self._send_events()
                while len(self._calls) < _MOST_CALLS and (call := self._engine.next_call()):
                    self._start(self._calls, self._call(call))
            else:
                self._engine.interrupt()
                unfinished = fresh and self._follow()
            if unfinished:
                await asyncio.sleep(0)
                continue
            delay = min(self._engine.timers.deadline - time.time(), _LONGEST_SLEEP)
            timer = loop.call_later(math.ceil(delay * 1000) / 1000, self._work.set)
            await self._work.wait()
            timer.cancel()

    def _follow(self) -> bool:
        """A standby's work. It says whether there is more to do at once."""
        if self._engine.follow():
            return True
        if time.monotonic() >= self._warm_until:
            self._engine.warm_up()
            self._warm_until = time.monotonic() + _WARM_FOR
        return False

    def _schedule(self) -> bool:
        """Work for one slice of time, and say whether there is more to do at once."""
        engine, now = self._engine, time.perf_counter()
        end = now + _SLICE
        while len(self._urgent) < self._concurrency and now < end:
            if command := engine.next_command(urgent=True):
                self._start(self._urgent, self._carry_out(command))
            elif engine.busy:
                started = time.perf_counter()
                decided = engine.step()
                now = time.perf_counter()
                self._thought += now - started
                self._slow.stepped(engine.deciding, now - started)
                if decided:
                    self._metrics.algorithm_duration.observe(self._thought)
                    self._report(self._thought)
                if not engine.in_cycle:
                    self._thought = 0
            else:
                break
        # While pods await their turn, the other writes only keep moving.
        spare = 1 if engine.busy else max(1, self._concurrency - len(self._urgent))
        while len(self._statuses) < spare and (command := engine.next_command(urgent=False)):
            self._start(self._statuses, self._carry_out(command))
        return now >= end

    def _report(self, took: float) -> None:
        while self._engine.reports:
            try:
                self._reporter.tell(self._engine.reports.popleft(), took)
            except Exception as error:
                self._reporter.tell(Fault(error), 0)

    def _send_events(self, *, hurry: bool = False) -> None:
        recorder = self._recorder
        if recorder.dropped > self._dropped:
            self._metrics.events_dropped.inc(recorder.dropped - self._dropped)
            self._dropped = recorder.dropped
        if (oldest := recorder.oldest) is None:
            return
        if hurry or len(recorder) > _EVENT_BACKLOG or time.time() - oldest > _EVENT_PATIENCE:
            spare = self._concurrency
        elif self._engine.busy:
            return
        else:
            spare = self._concurrency - len(self._urgent) - len(self._statuses)
        while len(self._events) < spare and len(recorder):
            self._start(self._events, recorder.take())

    def _start(self, lane: _Lane, write: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            lane.discard(task)
            self._work.set()

        task = asyncio.create_task(write)
        lane.add(task)
        task.add_done_callback(finished)

    async def _carry_out(self, command: Command) -> None:
        try:
            result = await self._write(command)
        except Exception as error:
            # It may have been sent all the same.
            self._reporter.tell(Fault(error), 0)
            result = Result(WriteOutcome.UNKNOWN, messages.failure(error))
        if result.outcome is WriteOutcome.UNKNOWN:
            self.unanswered_at = time.monotonic()
        self.wake()
        self._engine.settle(command, result)

    async def _call(self, call: Call) -> None:
        loop = asyncio.get_running_loop()
        answer: asyncio.Queue[Result] = asyncio.Queue()
        # A daemon, and no pool's: a call that hangs must not keep the process from ending.
        Thread(
            target=lambda: _from_thread(loop, answer.put_nowait, call.run()), daemon=True
        ).start()
        with suppress(TimeoutError):
            result = await asyncio.wait_for(answer.get(), LONGEST_WAIT)
            self.wake()
            self._engine.settle(call, result)

    async def finish_writes(self) -> None:
        """After `run` was cancelled. Each write ends by its own time-out."""
        self._engine.interrupt()
        if writes := self._urgent | self._statuses:
            await asyncio.wait(writes)
        self._report(0)

    async def finish_events(self, patience: float) -> None:
        end = time.monotonic() + patience
        while (len(self._recorder) or self._events) and (left := end - time.monotonic()) > 0:
            self._send_events(hurry=True)
            await asyncio.wait(self._events, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        for task in self._events:
            task.cancel()
