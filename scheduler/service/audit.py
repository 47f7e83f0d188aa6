"""Finds a missing permission before it is first needed, and notices when it is granted."""

import asyncio
from typing import NoReturn

import structlog

from scheduler.kube.client import Client, StreamError
from scheduler.kube.permissions import Permission, missing

_PAUSE = 3.0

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
        while True:
            self._doubt.clear()
            try:
                lacking = ", ".join(map(str, await missing(self._client, self._permissions)))
            except StreamError:
                self._doubt.set()
            else:
                problem = lacking and f"missing permission to {lacking}"
                if problem and problem != self.problem:
                    log.warning("permissions are missing", problem=problem)
                self.problem = problem
            await asyncio.sleep(_PAUSE)
            if not self.problem:
                await self._doubt.wait()
