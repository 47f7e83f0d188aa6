"""The watches of all that the engine reads, and how a new leader brings them up to date.

A watch may lag, and the last leader's writes must all be seen before the first of ours. They ended
before the Lease was won. So a consistent read after that has a later version than any of them, and
a watch, which is in order, has shown them all once it reaches that version.
"""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import structlog

from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiError, Client
from scheduler.kube.listing import latest_version
from scheduler.kube.permissions import WRITTEN
from scheduler.kube.watch import Watch
from scheduler.kube.writes import touch
from scheduler.objects.pod import PODS, Pod
from scheduler.service.driver import Driver

# In seconds: before the pods are listed after all, and between two looks at their watch.
_PATIENCE, _LOOK = 5.0, 0.02

log = structlog.get_logger()


def _scheduler_name(pod: Pod) -> str | None:
    return None if pod.placeholder else pod.spec.scheduler_name


class Watches:
    def __init__(
        self, client: Client, engine: Engine, driver: Driver, on_restart: Callable[[str, str], None]
    ) -> None:
        self._client, self._engine, self._wake = client, engine, driver.wake
        self._watches = {
            kind: Watch(client, kind, driver, partial(on_restart, kind.plural), driver.wake)
            for kind in engine.kinds
        }
        self._tasks: dict[object, asyncio.Task[Any]] = {}
        self._catching_up = False

    @property
    def started(self) -> bool:
        return bool(self._tasks)

    @property
    def problems(self) -> list[str]:
        found = [each.problem for each in self._watches.values() if each.problem]
        return found + ["pods are catching up with the last leader"] * self._catching_up

    @property
    def fresh(self) -> bool:
        return not (self._catching_up or any(each.problem for each in self._watches.values()))

    @property
    def failing_since(self) -> float:
        return min((each.failing_since for each in self._watches.values()), default=math.inf)

    def start(self, group: asyncio.TaskGroup) -> None:
        """Or start again, on new connections. It is not `fresh` until all earlier writes show."""
        self.stop()
        self._catching_up = self._watches[PODS].fresh
        for kind, watch in self._watches.items():
            # The other kinds that tenure writes are far smaller, and a list is proof enough.
            watch.interrupted(relist=not self._catching_up if kind is PODS else kind in WRITTEN)
            self._tasks[kind] = group.create_task(watch.run())
        if self._catching_up:
            self._tasks[self] = group.create_task(self._catch_up(group))

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _catch_up(self, group: asyncio.TaskGroup) -> None:
        watch, began, touched = self._watches[PODS], time.monotonic(), False
        try:
            async with asyncio.timeout(_PATIENCE):
                version = await latest_version(self._client, PODS)
                while not watch.has_reached(version):
                    # Versions count the writes of all kinds, so a quiet watch may never get there.
                    if not touched and (pod := self._own_pod()):
                        touched = await asyncio.shield(touch(self._client, pod))
                    await asyncio.sleep(_LOOK)
            log.info("caught up from the watch", seconds=round(time.monotonic() - began, 2))
        except (ApiError, TimeoutError) as error:
            log.info("listing the pods again", cause=str(error) or "their watch showed no change")
            self._tasks[PODS].cancel()
            watch.interrupted(relist=True)
            self._tasks[PODS] = group.create_task(watch.run())
        self._catching_up = False
        self._wake()

    def _own_pod(self) -> Pod | None:
        """One that waits, if there is any, since tenure writes to those anyway."""
        engine = self._engine
        waiting = (each.pod for each in engine.queue.pods.values() if not each.pod.placeholder)
        if pod := next(waiting, None):
            return pod
        own = engine.cluster.pods.all().values(_scheduler_name).among(engine.profiles)
        return engine.cluster.pods[np.argmax(own)] if own.any() else None
