"""What the scheduler must be allowed to do, and asking the API server whether it is."""

import asyncio
from collections.abc import Collection
from typing import Any, NamedTuple

from scheduler.kube.client import Client, Reply
from scheduler.objects.elastic_quota import QUOTAS
from scheduler.objects.groups import kubernetes, volcano
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.objects.meta import Fields, Kind
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES

# Besides pods. Each a verb and a subresource.
WRITTEN: dict[Kind[Any], tuple[tuple[str, str], ...]] = {
    POD_GROUPS: (("patch", ""), ("patch", "/status")),
    volcano.KIND: (("patch", ""), ("patch", "/status")),
    kubernetes.KIND: (("patch", "/status"),),
    QUOTAS: (("patch", ""), ("patch", "/status")),
    VOLUMES: (("patch", ""),),
    VOLUME_CLAIMS: (("patch", ""),),
    RESOURCE_CLAIMS: (
        *((verb, "") for verb in ("patch", "get", "update", "create")),
        *((verb, part) for verb in ("patch", "update") for part in ("/status", "/binding")),
    ),
}


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    # Empty means in every namespace, and whatever the name.
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        words = f"{self.verb} {self.resource}" + f".{self.group}" * bool(self.group)
        words += f" named {self.name}" * bool(self.name)
        return words + f" in the namespace {self.namespace}" * bool(self.namespace)


def to_watch(kinds: Collection[Kind[Any]]) -> list[Permission]:
    return [
        Permission(verb, kind.group, kind.plural) for kind in kinds for verb in ("list", "watch")
    ]


def needed(kinds: Collection[Kind[Any]], lease: tuple[str, str] | None) -> list[Permission]:
    """`lease` is its namespace and name, if there is an election."""
    permissions = [
        *to_watch(kinds),
        Permission("create", "", "pods/binding"),
        Permission("patch", "", "pods/status"),
        Permission("delete", "", "pods"),
        Permission("create", "", "pods/eviction"),
        Permission("create", "events.k8s.io", "events"),
        Permission("patch", "events.k8s.io", "events"),
    ]
    permissions += [
        Permission(verb, kind.group, kind.plural + part)
        for kind in kinds
        for verb, part in WRITTEN.get(kind, ())
    ]
    if lease:
        permissions += [
            Permission("create", "coordination.k8s.io", "leases", lease[0]),
            Permission("get", "coordination.k8s.io", "leases", *lease),
            Permission("update", "coordination.k8s.io", "leases", *lease),
        ]
    return permissions


class _Verdict(Fields, frozen=True):
    allowed: bool = False


class _Review(Fields, frozen=True):
    status: _Verdict


async def missing(
    client: Client, permissions: list[Permission], account: tuple[str, str] | None = None
) -> list[Permission]:
    """Those that the client lacks, or the service account with this namespace and name."""
    path = f"/apis/authorization.k8s.io/v1/{'' if account else 'self'}subjectaccessreviews"
    subject: dict[str, object] = {}
    if account:
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{account[0]}"]
        subject["user"] = f"system:serviceaccount:{account[0]}:{account[1]}"
        subject["groups"] = [*groups, "system:authenticated"]

    def review(permission: Permission) -> object:
        resource, _, subresource = permission.resource.partition("/")
        attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
        return {"spec": {"resourceAttributes": attributes, **subject}}

    async def ask(permission: Permission) -> Reply:
        async with connections:
            return await client.request("POST", path, review(permission), capped=False)

    # A new connection costs both sides far more than a review.
    connections = asyncio.Semaphore(4)
    replies = await asyncio.gather(*map(ask, permissions))
    return [
        permission
        for permission, reply in zip(permissions, replies, strict=True)
        if not reply.decoded(_Review).status.allowed
    ]
