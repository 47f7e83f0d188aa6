"""Finds a resource by a name as kubectl takes it: `rs`, `Job`, `statefulsets.apps`."""

import asyncio
from typing import Any, NamedTuple

from scheduler.kube.client import Client, quote
from scheduler.objects.meta import Fields, Kind, api_root


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str, name: str) -> str:
        scope = f"/namespaces/{quote(namespace)}" * self.namespaced
        return f"{api_root(self.api_version)}{scope}/{self.plural}/{quote(name)}"


class _Version(Fields, frozen=True):
    group_version: str


class _Group(Fields, frozen=True):
    preferred_version: _Version


class _Groups(Fields, frozen=True):
    groups: tuple[_Group, ...]


class _Resource(Fields, frozen=True):
    name: str
    kind: str
    namespaced: bool
    short_names: tuple[str, ...] = ()


class _Resources(Fields, frozen=True):
    resources: tuple[_Resource, ...]


async def installed(client: Client, kind: Kind[Any]) -> bool:
    """Without its CRD, a list could be forbidden rather than not found. Raises ApiError."""
    for version in kind.versions:
        reply = await client.request("GET", api_root(version))
        resources = reply.decoded(_Resources).resources if reply.status != 404 else ()
        if any(each.name == kind.plural for each in resources):
            return True
    return False


async def find_resource(client: Client, text: str) -> Resource | None:
    """The first match in the server's order, in which its own groups come before a CRD's."""
    name, _, group = text.lower().partition(".")
    groups = (await client.request("GET", "/apis")).decoded(_Groups).groups
    versions = ["v1", *(each.preferred_version.group_version for each in groups)]
    versions = [each for each in versions if not group or each.startswith(f"{group}/")]
    replies = await asyncio.gather(*(client.request("GET", api_root(each)) for each in versions))
    for version, reply in zip(versions, replies, strict=True):
        # An aggregated API that is down must not hide the others.
        for each in reply.decoded(_Resources).resources if reply.ok else ():
            if "/" not in each.name and name in (each.name, each.kind.lower(), *each.short_names):
                return Resource(version, each.kind, each.name, each.namespaced)
    return None
