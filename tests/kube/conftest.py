"""The code under test runs on a loop in another thread, so that tests read as plain stories."""

import asyncio
import threading
from contextlib import AsyncExitStack

import pytest
import uvloop

from scheduler.kube.client import Client
from scheduler.kube.credentials import find_credentials
from tests.rig import Proxy


class Wire:
    def __init__(self):
        self.loop = uvloop.new_event_loop()
        self.replies = []
        self._clients = AsyncExitStack()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def run(self, coroutine):
        return self.start(coroutine).result(30)

    def client(self, kubeconfig, **options):
        credentials = find_credentials(kubeconfig, None)
        client = Client(credentials, on_reply=lambda *reply: self.replies.append(reply), **options)
        return self.run(self._clients.enter_async_context(client))

    async def close(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._clients.aclose()


@pytest.fixture
def wire():
    wire = Wire()
    thread = threading.Thread(target=wire.loop.run_forever)
    thread.start()
    yield wire
    wire.run(wire.close())
    wire.loop.call_soon_threadsafe(wire.loop.stop)
    thread.join()
    wire.loop.close()


@pytest.fixture
def proxy(control_plane, api):
    """As the admin: these tests make requests that the scheduler never does."""
    with Proxy(control_plane) as proxy:
        yield proxy


@pytest.fixture
def client(proxy, wire):
    return wire.client(proxy.kubeconfig)


@pytest.fixture(autouse=True)
def no_ambient_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.setattr("scheduler.kube.credentials.SERVICE_ACCOUNT", tmp_path / "account")
    for name in ("KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
