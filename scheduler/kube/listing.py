"""Reads a collection page by page."""

from collections.abc import AsyncIterator
from urllib.parse import urlencode

import msgspec
from msgspec import Raw

from scheduler.kube.client import Client
from scheduler.kube.opaque import legible
from scheduler.objects.meta import Fields


class _ListMeta(Fields, frozen=True):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class Page(Fields, frozen=True):
    metadata: _ListMeta
    items: list[Raw] | None


async def pages(
    client: Client, path: str, *, size: int = 500, patience: float = 50, **selectors: str
) -> AsyncIterator[Page]:
    """All of one consistent moment. Raises ApiError."""
    query = {"limit": str(size)} | {name: value for name, value in selectors.items() if value}
    while True:
        url = f"{path}?{urlencode(query)}"
        reply = await client.request("GET", url, timeout=patience, capped=False)
        page = msgspec.structs.replace(reply, body=legible(path, reply.body)).decoded(Page)
        yield page
        if not page.metadata.continue_token:
            return
        query["continue"] = page.metadata.continue_token


async def items(client: Client, path: str, **selectors: str) -> list[Raw]:
    found = pages(client, path, size=500, patience=50, **selectors)
    return [raw async for page in found for raw in page.items or ()]
