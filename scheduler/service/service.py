"""Puts the live scheduler together, and runs it until a signal."""

import asyncio
import math
import signal
import socket
import time
from functools import partial

import structlog

from scheduler.config.load import Config
from scheduler.engine.engine import Engine
from scheduler.engine.ledger import Backoff
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.events import Recorder
from scheduler.kube.watch import Watch
from scheduler.kube.writes import write
from scheduler.service.driver import Driver
from scheduler.service.endpoints import serving
from scheduler.service.metrics import Metrics

# Requests in flight. More only queue inside the API server.
_CONCURRENCY = 32
_WRITE_TIMEOUT = 10.0

log = structlog.get_logger()


async def serve(config: Config, credentials: Credentials, host: str, port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    engine = Engine(
        config.profiles, Backoff(config.initial_backoff, config.max_backoff), time.time()
    )
    metrics = Metrics(engine, leading=lambda: True)

    def count_reply(verb: str, code: int) -> None:
        metrics.api_requests.labels(verb, code).inc()

    def count_restart(resource: str, reason: str) -> None:
        metrics.watch_restarts.labels(resource, reason).inc()

    def problems() -> list[str]:
        return [watch.problem for watch in watches if watch.problem]

    client = Client(credentials, qps=config.qps, burst=config.burst, on_reply=count_reply)
    driver = Driver(
        engine,
        partial(write, client, server_timeout=_WRITE_TIMEOUT),
        Recorder(client, socket.gethostname()),
        metrics,
        # Under a rate limit, a write should not wait long for its turn after it was checked.
        concurrency=min(_CONCURRENCY, math.ceil(config.qps / 5) or _CONCURRENCY),
        may_schedule=lambda: not problems(),
    )
    watches = [
        Watch(client, kind, driver, partial(count_restart, kind.plural)) for kind in engine.kinds
    ]
    async with (
        client,
        serving(host, port, metrics.registry, problems),
        asyncio.TaskGroup() as group,
    ):
        log.info(
            "started",
            profiles=list(engine.profiles),
            server=credentials.server,
            credentials=credentials.source,
            listen=f"{host}:{port}",
        )
        for watch in watches:
            watch.on_fresh = driver.wake
        tasks = [group.create_task(driver.run())]
        tasks += [group.create_task(each.run()) for each in watches]
        await stop.wait()
        log.info("stopping")
        for task in tasks:
            task.cancel()
        await driver.finish(_WRITE_TIMEOUT + 1, 1)
