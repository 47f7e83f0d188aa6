"""Requests to the API server: raw JSON over aiohttp, one attempt each."""

import asyncio
import time
import urllib.parse
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from scheduler.kube.access import Access
from scheduler.kube.credentials import Credentials
from scheduler.kube.sender import HEADERS, Answer, Sender

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
# An `accept` that cuts a reply down to the object's metadata.
METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"

NO_ANSWER = 0
NOT_SENT = -1

_MESSAGE_LIMIT = 1000
_NETWORK_ERRORS = (
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    aiohttp.EofStream,
    OSError,
)
_UNLIMITED = aiohttp.ClientTimeout()
_encode = msgspec.json.Encoder().encode


def quote(name: str) -> str:
    """A name as one segment of a path, or one value of a query."""
    return urllib.parse.quote(name, safe="")


class Reply(msgspec.Struct, frozen=True, gc=False):
    """With NO_ANSWER, as with a 5xx, a write may or may not have been applied."""

    status: int
    message: str = ""
    retry_after: float = 0.0
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def decoded(self, into: type[T]) -> T:
        """Raises ApiError if the request failed, or if a proxy has answered with something else."""
        if not self.ok:
            raise ApiError(self)
        try:
            return msgspec.json.decode(self.body, type=into)
        except msgspec.DecodeError as error:
            raise ApiError(Reply(500, f"the reply is malformed: {error}")) from error


class ApiError(Exception):
    """A request failed, or a stream broke off."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply


class _Status(msgspec.Struct):
    message: str


class Client:
    def __init__(
        self,
        credentials: Credentials,
        *,
        qps: float = 0,
        burst: int = 0,
        read_only: bool = False,
        gate: Callable[[], bool] = lambda: True,
        on_reply: Callable[[str, int], None] = lambda verb, code: None,
    ) -> None:
        # Asked just before a capped write goes out. If it says no, the reply is NOT_SENT.
        self.gate = gate
        self._credentials = credentials
        self._read_only = read_only
        self._on_reply = on_reply
        self._interval = 1 / qps if qps > 0 else 0.0
        self._head_start = self._interval * max(burst - 1, 0)
        self._next_turn = float("-inf")

    async def __aenter__(self) -> Self:
        # Callers bound their concurrency. A limit here would queue the Lease behind Bindings.
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), headers=HEADERS
        )
        self._sender = Sender(connector)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 10.0,  # noqa: ASYNC109 (the server is told, too)
        capped: bool = True,
    ) -> Reply:
        """Never raises for trouble on the wire. `body` is encoded as JSON unless it is bytes."""
        if self._read_only and method != "GET":
            return Reply(NOT_SENT, "not sent: this client only reads")
        if capped and self._interval:
            await self._wait_for_turn()
        access = await self._credentials.access(timeout)
        gate = self.gate if capped else _open
        path = f"{path}{'&' if '?' in path else '?'}timeout={timeout:.3f}s"
        try:
            # Just long enough to hear the server give up.
            async with asyncio.timeout(timeout + min(timeout / 2, 1)):
                if method == "GET":
                    answer: Answer | None = await self._get(path, accept, access)
                else:
                    data = (
                        b"" if body is None else body if isinstance(body, bytes) else _encode(body)
                    )
                    head = method, path, accept, content_type
                    answer = await self._sender.send(access, *head, data, gate)
            if answer is None:
                return Reply(NOT_SENT, "not sent: this replica may not write now")
            reply = self._reply(answer, access)
        except _NETWORK_ERRORS as error:
            reply = _no_answer(error)
        self._on_reply(method, reply.status)
        return reply

    async def _get(self, path: str, accept: str, access: Access) -> Answer:
        options = _options(access, accept)
        async with self._session.get(self._url(path), timeout=_UNLIMITED, **options) as response:
            return await _answer(response)

    @asynccontextmanager
    async def stream(self, path: str, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a watch. Raises ApiError, also after `silence` seconds without one."""
        access = await self._credentials.access(silence)
        status = NO_ANSWER
        try:
            async with self._session.get(
                self._url(path),
                timeout=aiohttp.ClientTimeout(connect=silence, sock_read=silence),
                **_options(access, JSON),
            ) as response:
                status = response.status
                self._on_reply("WATCH", status)
                if status != 200:
                    raise ApiError(self._reply(await _answer(response), access))
                yield response.content.iter_any()
        except _NETWORK_ERRORS as error:
            if status == NO_ANSWER:
                self._on_reply("WATCH", status)
            raise ApiError(_no_answer(error)) from error

    async def _wait_for_turn(self) -> None:
        """A token bucket, kept as the time at which the next token is due."""
        now = time.monotonic()
        turn = max(self._next_turn, now - self._head_start)
        self._next_turn = turn + self._interval
        if turn > now:
            await asyncio.sleep(turn - now)

    def _url(self, path: str) -> URL:
        return URL(self._credentials.server + path, encoded=True)

    def _reply(self, answer: Answer, access: Access) -> Reply:
        status, reason, headers, body = answer
        if status < 300:
            return Reply(status, body=body)
        # A 429, and a 404 for a group that is not installed, come as plain text.
        message = body[:_MESSAGE_LIMIT].decode(errors="replace").strip() or reason
        with suppress(ValueError):
            message = msgspec.json.decode(body, type=_Status).message
        if status == 401:
            self._credentials.refused(access)
            message += f": {self._credentials.problem or f'check {self._credentials.source}'}"
        wait = headers.get("Retry-After", "")
        retry_after = float(wait) if wait.isdecimal() else 0.0
        return Reply(status, message[:_MESSAGE_LIMIT], retry_after, body)


def _open() -> bool:
    return True


async def _answer(response: aiohttp.ClientResponse) -> Answer:
    return Answer(response.status, response.reason or "", response.headers, await response.read())


def _options(access: Access, accept: str) -> dict[str, Any]:
    return {
        # Discovery refuses the Content-Type that some proxies put on a request without one.
        "headers": (*access.headers, ("Accept", accept), ("Content-Type", JSON)),
        "ssl": access.tls,
        "server_hostname": access.tls_server_name,
        "proxy": access.proxy,
        "allow_redirects": False,
    }


def _no_answer(error: Exception) -> Reply:
    if isinstance(error, TimeoutError):
        return Reply(NO_ANSWER, "the API server did not answer in time")
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its text holds the proxy's password.
        return Reply(NO_ANSWER, f"the proxy answered {error.status} {error.message}")
    return Reply(NO_ANSWER, (str(error) or type(error).__name__)[:_MESSAGE_LIMIT])
