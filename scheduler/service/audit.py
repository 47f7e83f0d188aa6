"""Finds a missing permission before it is first needed, and notices when it is granted."""

import asyncio
from contextlib import suppress
from typing import NoReturn

import structlog

from scheduler.kube.client import ApiError, Client
from scheduler.kube.permissions import Permission, missing

_PAUSE = 3.0
_PERIOD = 300.0

log = structlog.get_logger()


class Audit:
    def __init__(self, client: Client, permissions: list[Permission]) -> None:
        self._client, self._permissions = client, permissions
        self._doubt = asyncio.Event()
        self.problem = "permissions have not been checked yet"

    def doubt(self) -> None:
        """A request was forbidden, by RBAC or perhaps only by an admission policy."""
        self._doubt.set()

    async def run(self) -> NoReturn:
        answered = False
        while True:
            self._doubt.clear()
            try:
                lacking = ", ".join(map(str, await missing(self._client, self._permissions)))
                answered, problem = True, lacking and f"missing permission to {lacking}"
            except ApiError as error:
                self._doubt.set()
                problem = self.problem if answered else f"cannot check permissions: {error}"
            if problem and problem != self.problem:
                log.warning("not ready", problem=problem)
            self.problem = problem
            await asyncio.sleep(_PAUSE)
            # A standby makes no write that could be forbidden, so it must look now and then.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._doubt.wait(), 0 if problem else _PERIOD)
