"""Reads a collection page by page."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import urlencode

import msgspec
from msgspec import Raw

from scheduler.kube.client import ApiError, Client, Reply
from scheduler.kube.discovery import installed
from scheduler.kube.opaque import legible
from scheduler.objects.meta import Fields, Kind, T


class _ListMeta(Fields, frozen=True):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class Page(Fields, frozen=True):
    metadata: _ListMeta
    items: list[Raw] | None


async def served(client: Client, kind: Kind[T]) -> Kind[T]:
    """The kind in the newest version that the server has, or else its oldest. Raises ApiError."""
    *newer, oldest = kind.versions.values()
    for each in newer:
        reply = await client.request("GET", f"{each.path()}?limit=1", capped=False)
        if reply.ok:
            return each
        if reply.status != 404:
            raise ApiError(reply)
    return oldest


async def pages(
    client: Client, path: str, *, size: int = 500, patience: float = 50, **selectors: str
) -> AsyncIterator[Page]:
    """All of one consistent moment. Raises ApiError."""
    query = {"limit": str(size)} | {name: value for name, value in selectors.items() if value}

    def fetch() -> asyncio.Task[Reply]:
        url = f"{path}?{urlencode(query)}"
        return asyncio.create_task(client.request("GET", url, timeout=patience, capped=False))

    fetching = fetch()
    try:
        while True:
            reply = await fetching
            # Hundreds of claims of a megabyte each take seconds.
            body = await asyncio.to_thread(legible, path, reply.body)
            page = msgspec.structs.replace(reply, body=body).decoded(Page)
            if token := page.metadata.continue_token:
                # The server makes the next page while the caller reads this one.
                query["continue"] = token
                fetching = fetch()
            yield page
            if not token:
                return
    finally:
        fetching.cancel()


async def latest_version(client: Client, kind: Kind[T]) -> str:
    """From a consistent read, so no write that has ended has a later one. Raises ApiError."""
    reply = await client.request("GET", f"{kind.path()}?limit=1", capped=False)
    return reply.decoded(Page).metadata.resource_version


async def items(client: Client, path: str, **selectors: str) -> list[Raw]:
    found = pages(client, path, size=500, patience=50, **selectors)
    return [raw async for page in found for raw in page.items or ()]


def escaped(value: str) -> str:
    """For a field selector."""
    return value.translate({ord(each): f"\\{each}" for each in "\\,="})


async def served_items(client: Client, kind: Kind[T]) -> list[T]:
    """All that can be read."""
    if kind.optional and not await installed(client, kind):
        return []
    kind = await served(client, kind)
    found = (kind.decode(raw).value for raw in await items(client, kind.path()))
    return [each for each in found if each is not None]
