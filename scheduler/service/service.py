"""Puts the live scheduler together, and runs it until a signal."""

import asyncio
import math
import signal
import socket
import time
import uuid
from contextlib import nullcontext
from functools import partial

import structlog

from scheduler.config.load import Config
from scheduler.engine.engine import Engine
from scheduler.engine.shadow import ShadowEngine
from scheduler.framework.timers import Backoff
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.events import Recorder
from scheduler.kube.permissions import needed
from scheduler.kube.writes import write
from scheduler.service.audit import Audit
from scheduler.service.driver import Driver
from scheduler.service.election import Election
from scheduler.service.endpoints import serving
from scheduler.service.memory import keep_releasing
from scheduler.service.metrics import Metrics, labelled
from scheduler.service.reporter import Reporter
from scheduler.service.shadow import ShadowReporter
from scheduler.service.watches import Watches

# Requests in flight. More only queue inside the API server.
_CONCURRENCY = 32
_WRITE_TIMEOUT = 5.0
# At shutdown. A successor waits for this.
_LAST_EVENTS = 0.5

log = structlog.get_logger()


class Service:
    def __init__(self, config: Config, credentials: Credentials, *, shadow: bool = False) -> None:
        election, host = config.leader_election, socket.gethostname()
        backoff = Backoff(config.initial_backoff, config.max_backoff)
        engine = self._engine = (
            ShadowEngine(config.profiles, backoff, time.time(), self._fresh)
            if shadow
            else Engine(config.profiles, backoff, time.time())
        )
        self._shadow = shadow
        # A shadow counts as a standby: the pending pods are another scheduler's to report.
        self._metrics = Metrics(
            engine, lambda: not shadow and self._leading(), election.resource_name
        )
        self._metrics.ready.set_function(lambda: not self._problems())
        client = Client(
            credentials,
            qps=config.qps,
            burst=config.burst,
            read_only=shadow,
            gate=self._leading,
            on_reply=self._count_reply,
        )
        self._client, self._credentials = client, credentials
        self._elector = None
        self._write_timeout = _WRITE_TIMEOUT
        if election.lease and not shadow:
            self._elector = Election(
                credentials,
                election,
                f"{host}_{uuid.uuid4()}",
                fit=lambda: (
                    time.monotonic() < self._watches.failing_since + election.lease_duration
                ),
                on_change=self._change_role,
                on_reply=self._count_reply,
            )
            # The server drops a write of ours before a successor can have taken over.
            margin = election.lease_duration - election.renew_deadline
            self._write_timeout = min(_WRITE_TIMEOUT, 0.8 * margin)
            engine.stand_by()
        # Asking for a permission is a POST. A watch that lacks one says so itself.
        self._audit = Audit(client, [] if shadow else needed(engine.kinds, election.lease))
        recorder = Recorder(client, host)
        self._driver = Driver(
            engine,
            partial(write, client, server_timeout=self._write_timeout),
            recorder,
            self._metrics,
            ShadowReporter(self._metrics, engine.profiles)
            if shadow
            else Reporter(self._metrics, recorder.record, next(iter(engine.profiles))),
            # Under a rate limit, a write should not wait long for its turn after it was checked.
            concurrency=min(_CONCURRENCY, math.ceil(config.qps / 5) or _CONCURRENCY),
            fresh=self._fresh,
            leading=self._leading,
        )
        self._watches: Watches = Watches(client, engine, self._driver, self._count_restart)
        self._group, self._stop = asyncio.TaskGroup(), asyncio.Event()

    def _leading(self) -> bool:
        return self._elector is None or self._elector.leading()

    def _fresh(self) -> bool:
        return self._watches.fresh

    def _problems(self) -> list[str]:
        own = [part.problem for part in (self._audit, self._elector) if part and part.problem]
        return own + self._watches.problems

    def _count_reply(self, verb: str, code: int) -> None:
        labelled(self._metrics.api_requests, verb, code).inc()
        if code == 403:
            self._audit.doubt()

    def _count_restart(self, resource: str, reason: str) -> None:
        self._metrics.watch_restarts.labels(resource, reason).inc()

    def _change_role(self, leading: bool) -> None:
        self._driver.wake()
        # Watches that began during a shutdown would never be ended.
        if leading and not self._stop.is_set():
            self._engine.lead()
            self._watches.start(self._group)
        else:
            self._engine.stand_by()

    async def run(self, host: str, port: int) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        endpoints = serving(host, port, self._metrics.registry, self._problems)
        election = self._elector.started() if self._elector else nullcontext()
        async with self._client, endpoints, election, self._group as group:
            log.info(
                "started",
                profiles=list(self._engine.profiles),
                shadow=self._shadow,
                server=self._credentials.server,
                credentials=self._credentials.source,
                listen=f"{host}:{port}",
            )
            sampling = self._metrics.idle_for_holds.run(
                lambda: not self._shadow and self._leading()
            )
            jobs = self._driver.run(), self._audit.run(), keep_releasing(), sampling
            tasks = [group.create_task(job) for job in jobs]
            electing = group.create_task(self._elect())
            await self._stop.wait()
            log.info("stopping")
            tasks[0].cancel()
            await self._driver.finish_writes()
            await self._driver.finish_events(_LAST_EVENTS)
            for task in (*tasks, electing):
                task.cancel()
            self._watches.stop()
            await self._resign()

    async def _elect(self) -> None:
        # First, so that a replica that leads from its start lists the cluster only once.
        if self._elector:
            await self._elector.campaign()
        if not self._watches.started:
            self._watches.start(self._group)
        if self._elector:
            await self._elector.run()

    async def _resign(self) -> None:
        if self._elector is None:
            return
        unanswered_for = time.monotonic() - self._driver.unanswered_at
        if self._engine.in_doubt or unanswered_for < self._write_timeout:
            log.warning("leaving the Lease to expire, since a write may yet land")
        else:
            await self._elector.release()
