"""Requests to the API server: raw JSON over aiohttp, one attempt each."""

import asyncio
import time
import urllib.parse
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
from aiohttp.connector import Connection
from yarl import URL

from scheduler.kube.access import Access
from scheduler.kube.credentials import Credentials

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
# An `accept` that cuts a reply down to the object's metadata.
METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"

NO_ANSWER = 0
NOT_SENT = -1

_MESSAGE_LIMIT = 1000
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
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


class _GateClosedError(Exception):
    pass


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
        client = self

        class GatedRequest(aiohttp.ClientRequest):
            async def send(self, conn: Connection) -> aiohttp.ClientResponse:
                # Connecting can take seconds, in which the gate may have closed.
                if not client.gate():
                    raise _GateClosedError
                return await super().send(conn)

        # Callers bound their concurrency. A limit here would queue the Lease behind Bindings.
        self._connector = aiohttp.TCPConnector(limit=0)
        self._open = self._session(aiohttp.ClientRequest)
        self._gated = self._session(GatedRequest)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.close()
        await self._gated.close()
        await self._connector.close()

    def _session(self, request_class: type[aiohttp.ClientRequest]) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            request_class=request_class,
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing large lists costs both sides more than it saves within a cluster.
            headers={"User-Agent": "tenure", "Accept-Encoding": "identity"},
        )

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
        gated = capped and method != "GET"
        try:
            if gated and not self.gate():
                raise _GateClosedError
            async with (self._gated if gated else self._open).request(
                method,
                self._url(f"{path}{'&' if '?' in path else '?'}timeout={timeout:.3f}s"),
                data=body if body is None or isinstance(body, bytes) else _encode(body),
                timeout=_deadline(timeout),
                middlewares=(_only_once,) if method in ("PUT", "DELETE") else None,
                **_options(access, ("Accept", accept), ("Content-Type", content_type)),
            ) as response:
                reply = self._reply(response, await response.read(), access)
        except _GateClosedError:
            return Reply(NOT_SENT, "not sent: this replica may not write now")
        except _NETWORK_ERRORS as error:
            reply = _no_answer(error)
        self._on_reply(method, reply.status)
        return reply

    @asynccontextmanager
    async def stream(self, path: str, silence: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a watch. Raises ApiError, also after `silence` seconds without one."""
        access = await self._credentials.access(silence)
        status = NO_ANSWER
        try:
            async with self._open.get(
                self._url(path),
                timeout=aiohttp.ClientTimeout(connect=silence, sock_read=silence),
                **_options(access, ("Accept", JSON)),
            ) as response:
                status = response.status
                self._on_reply("WATCH", status)
                if status != 200:
                    raise ApiError(self._reply(response, await response.read(), access))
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

    def _reply(self, response: aiohttp.ClientResponse, body: bytes, access: Access) -> Reply:
        if response.status < 300:
            return Reply(response.status, body=body)
        # A 429, and a 404 for a group that is not installed, come as plain text.
        message = body[:_MESSAGE_LIMIT].decode(errors="replace").strip() or response.reason or ""
        with suppress(ValueError):
            message = msgspec.json.decode(body, type=_Status).message
        if response.status == 401:
            self._credentials.refused(access)
            message += f": {self._credentials.problem or f'check {self._credentials.source}'}"
        wait = response.headers.get("Retry-After", "")
        retry_after = float(wait) if wait.isdecimal() else 0.0
        return Reply(response.status, message[:_MESSAGE_LIMIT], retry_after, body)


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a PUT or DELETE, and report the second answer."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientError(str(error) or type(error).__name__) from error


def _options(access: Access, *headers: tuple[str, str]) -> dict[str, Any]:
    return {
        "headers": access.headers + headers,
        "ssl": access.tls,
        "server_hostname": access.tls_server_name,
        "proxy": access.proxy,
        "allow_redirects": False,
    }


@lru_cache(maxsize=16)
def _deadline(timeout: float) -> aiohttp.ClientTimeout:
    """Just long enough to hear the server give up. aiohttp is kept from rounding it up."""
    return aiohttp.ClientTimeout(total=timeout + min(timeout / 2, 1), ceil_threshold=float("inf"))


def _no_answer(error: Exception) -> Reply:
    if isinstance(error, TimeoutError):
        return Reply(NO_ANSWER, "the API server did not answer in time")
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its text holds the proxy's password.
        return Reply(NO_ANSWER, f"the proxy answered {error.status} {error.message}")
    return Reply(NO_ANSWER, (str(error) or type(error).__name__)[:_MESSAGE_LIMIT])
