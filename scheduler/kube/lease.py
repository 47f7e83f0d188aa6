"""Leader election on a Lease, compatible with client-go's.

No two clocks are compared. A standby takes the Lease when it has itself seen it unchanged for the
Lease's duration. A leader counts its shorter `renew_deadline` from before it sent its last renewal.
The difference between the two is the margin in which the leader's last writes must end.
"""

import asyncio
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec
import structlog

from scheduler.kube.client import Client, Reply
from scheduler.objects.meta import Fields

# A standby looks at least this often, so that a released Lease is soon taken.
_LONGEST_LOOK = 0.5

log = structlog.get_logger()


class LeaseSpec(Fields, frozen=True, omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(Fields, frozen=True):
    # Kept whole, so that an update drops nobody's labels.
    metadata: dict[str, Any]
    spec: LeaseSpec = LeaseSpec()


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


class Elector:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str,
        *,
        lease_duration: float,
        renew_deadline: float,
        retry_period: float,
    ) -> None:
        self._client, self._identity = client, identity
        self._namespace, self._name = namespace, name
        self._path = f"{leases_path(namespace)}/{name}"
        self._duration, self._deadline, self._period = lease_duration, renew_deadline, retry_period
        self._seen: Lease | None = None
        self._seen_at = 0.0
        self._leads_until = -math.inf
        self._in_term = False
        # Why the Lease cannot be read or written, if it cannot.
        self.problem = "the Lease has not been read yet"
        # Told of the start and the end of each term.
        self.on_change: Callable[[bool], None] = lambda leading: None

    def leading(self) -> bool:
        """Right at every moment, also just after the process was paused."""
        return time.monotonic() < self._leads_until

    async def run(self) -> NoReturn:
        while True:
            if self._in_term:
                await asyncio.sleep(min(self._period, self._leads_until - time.monotonic()))
            else:
                await asyncio.sleep(min(self._period, _LONGEST_LOOK))
            await self.campaign()

    async def campaign(self) -> None:
        """Try once to renew or to take the Lease."""
        self._end_term_if_over()
        patience = self._leads_until - time.monotonic() if self._in_term else self._deadline / 2
        try:
            # Half the time left, so that one silent connection does not cost the term.
            async with asyncio.timeout(max(patience / 2, min(patience, 1))):
                await self._try()
        except TimeoutError:
            self._failed(Reply(0, "the API server did not answer in time"))
        self._end_term_if_over()

    async def _try(self) -> None:
        if self._in_term and await self._claim():
            return
        reply = await self._client.request("GET", self._path, capped=False)
        if reply.ok:
            self._see(msgspec.json.decode(reply.body, type=Lease))
        elif reply.status != 404:
            self._failed(reply)
            return
        holder = self._seen.spec.holder_identity if self._seen else ""
        if self._seen and holder not in ("", self._identity):
            self._leads_until = -math.inf
            # Also if the Lease was deleted: its holder may not know yet.
            if time.monotonic() < self._seen_at + self._seen.spec.lease_duration_seconds:
                self.problem = ""
                return
        await self._claim(create=not reply.ok)

    def _see(self, lease: Lease) -> None:
        if self._seen is None or lease.spec != self._seen.spec:
            self._seen_at = time.monotonic()
        self._seen = lease

    async def _claim(self, *, create: bool = False) -> bool:
        sent_at, now = time.monotonic(), datetime.now(UTC).isoformat(timespec="microseconds")
        old = self._seen if self._seen and not create else Lease({"name": self._name})
        held = old.spec.holder_identity == self._identity
        spec = LeaseSpec(
            self._identity,
            math.ceil(self._duration),
            old.spec.acquire_time if held else now,
            now,
            old.spec.lease_transitions + (not held and not create),
        )
        method, path = ("POST", leases_path(self._namespace)) if create else ("PUT", self._path)
        reply = await self._client.request(method, path, Lease(old.metadata, spec), capped=False)
        if not reply.ok:
            # Losing a race, or a Lease that was deleted, is no trouble.
            if reply.status != 409 and (create or reply.status != 404):
                self._failed(reply)
            return False
        self._see(msgspec.json.decode(reply.body, type=Lease))
        self.problem = ""
        # A term that ran out meanwhile is over, even though nobody else has led.
        self._end_term_if_over()
        self._leads_until = sent_at + self._deadline
        if not self._in_term and self.leading():
            self._in_term = True
            log.info("leading", lease=f"{self._namespace}/{self._name}", identity=self._identity)
            self.on_change(True)
        return True

    def _end_term_if_over(self) -> None:
        if self._in_term and not self.leading():
            self._in_term = False
            log.warning("lost the Lease; standing by", problem=self.problem)
            self.on_change(False)

    def _failed(self, reply: Reply) -> None:
        problem = f"cannot use the Lease {self._namespace}/{self._name}: {reply.message}"
        if problem != self.problem:
            log.warning("cannot use the Lease", problem=problem)
        self.problem = problem

    async def release(self) -> None:
        """After `run` was cancelled, and only when no write can still land."""
        if not self.leading():
            return
        self._leads_until = -math.inf
        # A renewal that was cancelled may have landed, so the version is read again.
        reply = await self._client.request("GET", self._path, timeout=1, capped=False)
        lease = msgspec.json.decode(reply.body, type=Lease) if reply.ok else None
        if lease and lease.spec.holder_identity == self._identity:
            free = Lease(lease.metadata, msgspec.structs.replace(lease.spec, holder_identity=""))
            reply = await self._client.request("PUT", self._path, free, timeout=1, capped=False)
            log.info("released the Lease" if reply.ok else "could not release the Lease")
