"""Reads a live cluster once. The rest of the package imports this only when asked to."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scheduler.kube.client import ApiError, Client
from scheduler.kube.credentials import Credentials, CredentialsError, find_credentials
from scheduler.kube.discovery import installed
from scheduler.kube.listing import items, served
from scheduler.kube.permissions import Permission
from scheduler.manifests.shapes import TEMPLATES, WATCHED
from scheduler.manifests.snapshot import cut_down, forbidden
from scheduler.manifests.sources import Item, from_json
from scheduler.objects.job import JOBS
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.owners import CONTROLLERS
from scheduler.objects.pod import PODS


@dataclass
class Reading:
    items: list[Item] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def _list(client: Client, kind: Kind[Any]) -> list[Item]:
    if kind.optional and not await installed(client, kind):
        return []
    kind = await served(client, kind)
    found = await items(client, kind.path())
    return [
        item for raw in found for item in from_json(raw, "cluster", kind.name, kind.api_version)
    ]


async def list_all(client: Client) -> Reading:
    """Raises ConnectionError, or PermissionError if it may not list nodes and pods."""
    reading, kinds, fatal = Reading(), (*WATCHED, *TEMPLATES), []
    lists = (_list(client, kind) for kind in kinds)
    for kind, found in zip(
        kinds, await asyncio.gather(*lists, return_exceptions=True), strict=True
    ):
        if isinstance(found, list):
            for item in found:
                item = item._replace(stored=True)
                # Without their templates: the pods that they should have, they make themselves.
                reading.items.append(cut_down(item) if kind in (*CONTROLLERS, JOBS) else item)
        elif not isinstance(found, ApiError):
            raise found
        elif found.reply.status == 403:
            lack = f"missing permission to {Permission('list', kind.group, kind.plural)}"
            if kind in (NODES, PODS):
                fatal.append(f"{lack} in all namespaces" if kind.namespaced else lack)
            else:
                reading.warnings.append(f"{lack}; they are left out, so the answer may be wrong")
                reading.items.append(forbidden(kind))
        elif not (kind.optional and found.reply.status == 404):
            raise ConnectionError(f"cannot list {kind.plural}: {found}")
    if fatal:
        raise PermissionError("; ".join(fatal))
    return reading


def credentials_for(kubeconfig: Path | None, context: str | None) -> Credentials:
    """Raises ConnectionError, as any other failure to reach the cluster does."""
    try:
        return find_credentials(kubeconfig, context)
    except CredentialsError as error:
        raise ConnectionError(str(error)) from None


def read_cluster(kubeconfig: Path | None, context: str | None) -> Reading:
    async def read() -> Reading:
        async with Client(credentials_for(kubeconfig, context)) as client:
            return await list_all(client)

    # In a thread of its own, since the caller may be inside an event loop, as a notebook is.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: asyncio.run(read())).result()
