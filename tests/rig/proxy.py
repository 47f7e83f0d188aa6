"""Faults on the way to the real API server.

Rules pick requests by verb and path. The verb is the HTTP method, or WATCH; the path is a regular
expression, searched for in the path without its query. The oldest rule that matches applies, to
the first `times` requests or, if that is None, until it is released.
"""

import asyncio
import json
import re
import ssl
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus

import aiohttp
from aiohttp import web

from tests.rig.process import free_port
from tests.rig.waiting import eventually

FORWARDED_HEADERS = ("Accept", "Authorization", "Content-Type", "Retry-After", "User-Agent")
AFTER_LEAD_BYTE = re.compile(rb"(?<=[\xc2-\xf4])")


@dataclass
class Request:
    verb: str
    path: str
    query: dict
    body: object
    code: int | None = None  # None until it is answered.

    @property
    def dry_run(self):
        return "dryRun" in self.query or bool(
            isinstance(self.body, dict) and self.body.get("dryRun")
        )


@dataclass
class Rule:
    verb: str
    path: str
    times: int | None
    fault: Callable
    caught: list[Request] = field(default_factory=list)
    released: bool = False
    discarded: bool = False
    when: Callable = lambda request: True

    def matches(self, request):
        active = not self.released and len(self.caught) != self.times
        aimed = self.verb == request.verb and re.search(self.path, request.path)
        return active and aimed and self.when(request)

    def wait(self, count=1):
        """Wait until the rule has caught so many requests, and return the last."""
        eventually(lambda: len(self.caught) >= count)
        return self.caught[count - 1]

    def release(self):
        """End the rule, and forward what it holds."""
        self.released = True

    def discard(self):
        """End the rule, and lose what it holds."""
        self.discarded = self.released = True


class Proxy:
    """Stands before the API server for the length of a `with` block; clients use `kubeconfig`."""

    def __init__(self, plane, token=None):
        self._plane = plane
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.kubeconfig = plane.kubeconfig_for(token=token, server=self.url)
        self.requests = []
        self.tokens = {}  # What the API server is shown in place of a client's token.
        self._rules = []
        self._watches = {}  # The open ones, by the task that relays each.
        self._silent = set()
        self._splitting, self._lagging = False, None

    def seen(self, verb, path=""):
        return [each for each in self.requests if each.verb == verb and re.search(path, each.path)]

    def hold(self, verb, path, times=1, when=lambda request: True):
        """Keep requests back until the rule is released, even if their sender gives up."""

        async def fault(rule, incoming, request):
            while not rule.released:  # noqa: ASYNC110 (another thread sets it)
                await asyncio.sleep(0.01)
            return _hang_up(incoming) if rule.discarded else await self._forward(incoming, request)

        return self._add(Rule(verb, path, times, fault, when=when))

    def drop_reply(self, verb, path, times=1):
        """Forward requests, then close the connection instead of replying."""

        async def fault(rule, incoming, request):
            await self._forward(incoming, request)
            return _hang_up(incoming)

        return self._add(Rule(verb, path, times, fault))

    def answer(self, verb, path, code, times=1, retry_after=None):
        """Refuse requests with this status, without forwarding them."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        phrase = HTTPStatus(code).phrase

        async def fault(rule, incoming, request):
            request.code = code
            if code == 429:  # The API server's own is plain text too.
                return web.Response(status=code, headers=headers, text=phrase)
            status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}
            return web.json_response(status | {"message": phrase}, status=code, headers=headers)

        return self._add(Rule(verb, path, times, fault))

    def cut_watches(self, path=""):
        """Break the connections of the watches that are open now."""
        self._to_watches(path, _hang_up)

    def silence_watches(self, path=""):
        """Send nothing more on the watches that are open now, not even their end."""
        self._to_watches(path, lambda watch: self._silent.add(watch.task))

    @contextmanager
    def gap(self, path=""):
        """Cut watches, and let no new one through until the block ends."""
        rule = self.hold("WATCH", path, times=None)
        self.cut_watches(path)
        try:
            yield rule
        finally:
            rule.release()

    @contextmanager
    def lag(self, path):
        """Watches open as usual, but what they show is kept back until the block ends."""
        self._lagging = path
        try:
            yield
        finally:
            self._lagging = None

    def split_characters(self):
        """From now on, end a chunk of a watch inside every multi-byte character."""
        self._splitting = True

    def reset(self):
        """Forget all rules and requests, as a long run must."""
        self._rules, self.requests, self._splitting = [], [], False

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self._call(self._open())
        return self

    def __exit__(self, *_):
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _add(self, rule):
        self._rules.append(rule)
        return rule

    def _to_watches(self, path, action):
        async def apply():
            for watch in self._watches.values():
                if re.search(path, watch.path):
                    action(watch)

        self._call(apply())

    async def _open(self):
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        self._upstream = aiohttp.ClientSession(
            self._plane.url,
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
        )
        # Go clients send credentials only over TLS, so borrow the API server's certificate.
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self._plane.ca_file, self._plane.key_file)
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=identity).start()

    async def _close(self):
        await self._runner.cleanup()
        # Handlers whose client has gone are not the runner's any more.
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)
        await self._upstream.close()

    async def _handle(self, incoming):
        try:
            body = await incoming.read()
            if body and "json" in incoming.content_type:
                body = json.loads(body)
            watching = incoming.query.get("watch", "").lower() in ("1", "true")
            verb = "WATCH" if watching else incoming.method
            request = Request(verb, incoming.path, dict(incoming.query), body or None)
            self.requests.append(request)
            if rule := next((rule for rule in self._rules if rule.matches(request)), None):
                rule.caught.append(request)
                return await rule.fault(rule, incoming, request)
            return await self._forward(incoming, request)
        except (aiohttp.ClientError, ConnectionError):
            return _hang_up(incoming)

    async def _forward(self, incoming, request):
        body, headers = await incoming.read(), _headers(incoming)
        if token := self.tokens.get(headers.get("Authorization", "").removeprefix("Bearer ")):
            headers["Authorization"] = f"Bearer {token}"
        send = self._upstream.request(incoming.method, incoming.rel_url, data=body, headers=headers)
        async with send as reply:
            request.code = reply.status
            head = {"status": reply.status, "headers": _headers(reply)}
            if request.verb != "WATCH":
                return web.Response(body=await reply.read(), **head)
            return await self._relay(incoming, reply, web.StreamResponse(**head))

    async def _relay(self, incoming, reply, stream):
        task = incoming.task
        self._watches[task] = incoming
        try:
            await stream.prepare(incoming)
            async for chunk in reply.content.iter_any():
                if task in self._silent:
                    break
                while self._lagging and re.search(self._lagging, incoming.path):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                first, *rest = AFTER_LEAD_BYTE.split(chunk) if self._splitting else [chunk]
                await stream.write(first)
                for piece in rest:
                    await asyncio.sleep(0.005)  # Or the client would read the pieces as one.
                    await stream.write(piece)
            if task in self._silent:
                await asyncio.Future()
            return stream
        finally:
            del self._watches[task]


def _headers(message):
    return {name: message.headers[name] for name in FORWARDED_HEADERS if name in message.headers}


def _hang_up(incoming):
    if incoming.transport:
        incoming.transport.abort()
    return web.Response()
