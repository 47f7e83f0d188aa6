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

import structlog
from msgspec.structs import replace

from scheduler.kube.client import ApiError, Client, Reply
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
        # The other replica that was last logged as the leader.
        self._follows = ""
        self._leads_until = -math.inf
        self._in_term = False
        self._claiming_since = math.inf
        # Whether this replica could schedule. If not, it leaves the Lease to one that can.
        self.fit: Callable[[], bool] = lambda: True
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
        try:
            if not (self._in_term and self.fit() and await self._claim()):
                await self._look()
        except ApiError as error:
            problem = f"cannot use the Lease {self._namespace}/{self._name}: {error}"
            if problem != self.problem:
                log.warning("cannot use the Lease", problem=problem)
            self.problem = problem
        self._end_term_if_over()

    async def _request(self, method: str, path: str, body: Lease | None = None) -> Reply:
        left = self._leads_until - time.monotonic() if self._in_term else self._deadline
        # Half the time left, so that one silent connection does not cost the term.
        patience = max(left / 2, 0.1)
        return await self._client.request(method, path, body, timeout=patience, capped=False)

    async def _look(self) -> None:
        reply = await self._request("GET", self._path)
        if reply.status != 404:
            self._see(reply.decoded(Lease))
        holder = self._seen.spec.holder_identity if self._seen else ""
        now, taken = time.monotonic(), False
        if self._seen and holder not in ("", self._identity):
            self._leads_until, self._claiming_since = -math.inf, math.inf
            # Also if the Lease was deleted: its holder may not know yet.
            taken = now < self._seen_at + self._seen.spec.lease_duration_seconds
        if taken and holder != self._follows:
            self._follows = holder
            log.info("standing by", lease=f"{self._namespace}/{self._name}", leader=holder)
        # Claims that land but get no answer would keep everybody out, so those pause.
        pausing = max(0, now - self._claiming_since) // self._duration % 3 > 0
        if taken or not self.fit():
            self.problem = ""
        elif not (pausing and holder == self._identity):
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
        self._claiming_since = min(self._claiming_since, sent_at)
        reply = await self._request(method, path, Lease(old.metadata, spec))
        # Losing a race, or a Lease that was deleted, is no trouble.
        if reply.status == 409 or (reply.status == 404 and not create):
            return False
        self._see(reply.decoded(Lease))
        self.problem, self._claiming_since = "", math.inf
        # A term that ran out meanwhile is over, even though nobody else has led.
        self._end_term_if_over()
        self._leads_until = sent_at + self._deadline
        if not self._in_term and self.leading():
            self._in_term, self._follows = True, ""
            log.info("leading", lease=f"{self._namespace}/{self._name}", identity=self._identity)
            self.on_change(True)
        return True

    def _end_term_if_over(self) -> None:
        if self._in_term and not self.leading():
            self._in_term = False
            log.warning("lost the Lease; standing by", problem=self.problem)
            self.on_change(False)

    async def release(self) -> None:
        """After `run` was cancelled, and only when no write can still land."""
        ours = self._in_term or self._claiming_since < math.inf
        self._leads_until = -math.inf
        # A claim that was cancelled may have landed, or may land between these two requests.
        for _ in range(2 * ours):
            try:
                reply = await self._client.request("GET", self._path, timeout=1, capped=False)
                lease = reply.decoded(Lease)
                if lease.spec.holder_identity == self._identity:
                    free = Lease(lease.metadata, replace(lease.spec, holder_identity=""))
                    reply = await self._client.request(
                        "PUT", self._path, free, timeout=1, capped=False
                    )
                    reply.decoded(Lease)
                    log.info("released the Lease")
                return
            except ApiError as error:
                log.warning("could not release the Lease", problem=str(error))
                if error.reply.status != 409:
                    return
