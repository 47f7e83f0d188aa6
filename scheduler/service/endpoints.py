"""`/metrics`, `/healthz` and `/readyz`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4


class ListenError(Exception):
    pass


@asynccontextmanager
async def serving(
    host: str, port: int, registry: CollectorRegistry, problems: Callable[[], list[str]]
) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def healthz(request: web.Request) -> web.Response:
        # It is served by the loop that schedules, so a loop that is stuck does not answer.
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        found = problems()
        return web.Response(status=503 if found else 200, text="\n".join(found or ["ok"]) + "\n")

    app = web.Application()
    app.add_routes(web.get(f"/{each.__name__}", each) for each in (metrics, healthz, readyz))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise ListenError(
                f"cannot listen on {host}:{port}: {error.strerror}; choose another with --listen"
            ) from error
        yield
    finally:
        await runner.cleanup()
