"""Leader election on a Lease, compatible with client-go's.

No two clocks are compared. A standby takes the Lease when it has itself seen it unchanged for the
Lease's duration. A leader counts its shorter `renew_deadline` from before it sent its last renewal.
The difference between the two is the margin in which the leader's last writes must end.

A missing Lease may have been deleted under a leader that does not know yet. So it is created as
held by "unknown", and waited out like any other. Only a leader still in its term takes it at once.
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
# No replica has this identity.
_UNKNOWN = "unknown"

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
        fit: Callable[[], bool],
        on_change: Callable[[bool], None],
    ) -> None:
        self._client, self._identity = client, identity
        self._namespace, self._name, self._key = namespace, name, f"{namespace}/{name}"
        self._path = f"{leases_path(namespace)}/{name}"
        self._duration, self._deadline, self._period = lease_duration, renew_deadline, retry_period
        self._seen = Lease({})
        self._seen_at = 0.0
        # The other replica that was last logged as the leader.
        self._follows = ""
        self._leads_until = -math.inf
        self._in_term = False
        self._claiming_since = math.inf
        # Whether this replica could schedule. If not, it leaves the Lease to one that can.
        self._fit = fit
        # Why the Lease cannot be used, if it cannot.
        self.problem = "the Lease has not been read yet"
        # Told of the start and the end of each term.
        self._on_change = on_change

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
            if not (self._in_term and self._fit() and await self._claim()):
                await self._look()
        except ApiError as error:
            problem = f"cannot use the Lease {self._key}: {error}"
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
        if reply.status == 404 and not self._taken() and self._fit():
            reply = await self._create()
            if reply.status != 409:
                self._see(reply.decoded(Lease))
        elif reply.status != 404:
            self._see(reply.decoded(Lease))
        if self._held_by_another():
            self._leads_until, self._claiming_since = -math.inf, math.inf
        # Claims that land but get no answer would keep everybody out, so those pause.
        pausing = max(0, time.monotonic() - self._claiming_since) // self._duration % 3 > 0
        if self._taken():
            self._stand_by()
        elif not self._fit():
            self.problem = ""
        elif reply.ok and not (pausing and self._seen.spec.holder_identity == self._identity):
            await self._claim()

    def _held_by_another(self) -> bool:
        holder = self._seen.spec.holder_identity
        return not self.leading() if holder == _UNKNOWN else holder not in ("", self._identity)

    def _taken(self) -> bool:
        """Also if the Lease was deleted since: its holder may be about to create it again."""
        expiry = self._seen_at + self._seen.spec.lease_duration_seconds
        return self._held_by_another() and time.monotonic() < expiry

    def _stand_by(self) -> None:
        holder, seconds = self._seen.spec.holder_identity, self._seen.spec.lease_duration_seconds
        if holder != _UNKNOWN:
            self.problem = ""
            if holder != self._follows:
                log.info("standing by", lease=self._key, leader=holder)
        else:
            self.problem = (
                f"the Lease {self._key} is new; waiting {seconds} s, in case it was deleted "
                "under a leader that is still writing"
            )
            if holder != self._follows:
                log.info("waiting to lead", reason=self.problem)
        self._follows = holder

    def _see(self, lease: Lease) -> None:
        created = lease.metadata["uid"] != self._seen.metadata.get("uid")
        if created or lease.spec != self._seen.spec:
            self._seen_at = time.monotonic()
        self._seen = lease

    async def _create(self) -> Reply:
        seconds = max(math.ceil(self._duration), self._seen.spec.lease_duration_seconds)
        lease = Lease({"name": self._name}, LeaseSpec(_UNKNOWN, seconds))
        return await self._request("POST", leases_path(self._namespace), lease)

    async def _claim(self) -> bool:
        sent_at, now = time.monotonic(), datetime.now(UTC).isoformat(timespec="microseconds")
        old = self._seen
        held = old.spec.holder_identity == self._identity
        spec = LeaseSpec(
            self._identity,
            math.ceil(self._duration),
            old.spec.acquire_time if held else now,
            now,
            old.spec.lease_transitions + (not held),
        )
        self._claiming_since = min(self._claiming_since, sent_at)
        # The UID in the metadata keeps this from creating a Lease that was deleted.
        reply = await self._request("PUT", self._path, Lease(old.metadata, spec))
        # Losing a race, or a Lease that was deleted, is no trouble.
        if reply.status in (404, 409):
            return False
        self._see(reply.decoded(Lease))
        self.problem, self._claiming_since = "", math.inf
        # A term that ran out meanwhile is over, even though nobody else has led.
        self._end_term_if_over()
        self._leads_until = sent_at + self._deadline
        if not self._in_term and self.leading():
            self._in_term, self._follows = True, ""
            log.info("leading", lease=self._key, identity=self._identity)
            self._on_change(True)
        return True

    def _end_term_if_over(self) -> None:
        if self._in_term and not self.leading():
            self._in_term = False
            log.warning("lost the Lease; standing by", problem=self.problem)
            self._on_change(False)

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
