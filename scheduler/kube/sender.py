"""Sends writes over aiohttp's connections and parser, but past its sessions.

A session spends three times the CPU on a small request, for redirects, cookies and the like. It
would also repeat a PUT or DELETE whose connection breaks, and report the second answer.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import aiohttp
from yarl import URL

from scheduler.kube.access import Access

# Compressing large lists costs both sides more than it saves within a cluster.
HEADERS = {"User-Agent": "tenure", "Accept-Encoding": "identity"}
_UNLIMITED = aiohttp.ClientTimeout()


class Answer(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class _Route:
    """All that the requests with one Access have in common."""

    def __init__(self, access: Access) -> None:
        self.access, url = access, URL(access.server, encoded=True)
        self.request = aiohttp.ClientRequest(
            "GET",
            url,
            headers=(*HEADERS.items(), *access.headers),
            skip_auto_headers=["Accept"],
            loop=asyncio.get_running_loop(),
            ssl=access.tls,
            server_hostname=access.tls_server_name,
            proxy=URL(access.proxy) if access.proxy else None,
        )
        # Without TLS there is no tunnel, and the proxy reads the request.
        forwarded = access.proxy and url.scheme == "http"
        self.prefix = (str(url.with_user(None)) if forwarded else url.raw_path).rstrip("/")

    @cached_property
    def headers(self) -> str:
        """Connecting adds a proxy's password to them."""
        return "".join(_line(f"{name}: {value}") for name, value in self.request.headers.items())


def _line(text: str) -> str:
    if "\r" in text or "\n" in text:
        raise ValueError("a path or a header holds a line break")
    return f"{text}\r\n"


class Sender:
    def __init__(self, connector: aiohttp.BaseConnector) -> None:
        self._connector = connector
        self._route: _Route | None = None

    async def send(
        self,
        access: Access,
        method: str,
        path: str,
        accept: str,
        content_type: str,
        body: bytes,
        gate: Callable[[], bool],
    ) -> Answer | None:
        """None if the gate is closed. It is asked again after connecting, which takes time."""
        if not gate():
            return None
        if (route := self._route) is None or route.access is not access:
            route = self._route = _Route(access)
        connection = await self._connector.connect(route.request, [], _UNLIMITED)
        try:
            protocol, transport = connection.protocol, connection.transport
            if protocol is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            if not gate():
                return None
            head = (
                f"{_line(f'{method} {route.prefix}{path} HTTP/1.1')}{route.headers}"
                f"Accept: {accept}\r\nContent-Type: {content_type}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n"
            )
            protocol.set_response_params(read_until_eof=True)
            transport.write(head.encode() + body)
            message, payload = await protocol.read()
            while message.code < 200:
                message, payload = await protocol.read()
            return Answer(message.code, message.reason, message.headers, await payload.read())
        except BaseException:
            # Its answer may yet come, and must not be taken for the next request's.
            connection.close()
            raise
        finally:
            connection.release()
