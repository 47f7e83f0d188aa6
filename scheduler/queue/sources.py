"""The pending pods of a snapshot or of a cluster. Only pods are read."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from scheduler.config.errors import line
from scheduler.kube.client import ApiError, Client, quote
from scheduler.kube.credentials import Credentials
from scheduler.kube.listing import pages
from scheduler.kube.watch import Watch
from scheduler.manifests.sources import from_paths
from scheduler.objects.meta import Kind
from scheduler.objects.pod import PODS, Pod

_PENDING = "spec.nodeName=,status.phase=Pending"
# Between two showings, in seconds, and at least so many times what the last one took.
_PAUSE, _PAUSE_FACTOR = 1, 4


class UnreadableError(Exception):
    """Not an OSError, which a closed pipe raises too."""


def from_files(paths: Iterable[Path], errors: list[str]) -> list[Pod]:
    """A pod replaces an earlier one of its name."""
    pods = {}
    for item in from_paths(paths):
        if item.fault and item.kind in ("", "List", PODS.name):
            errors.append(line(item.origin, *item.fault))
        elif item.kind == PODS.name:
            try:
                _, pod = PODS.parse(item.raw)
            except (ValueError, RecursionError) as error:
                errors.append(line(item.origin, str(error)))
            else:
                pod = replace(pod, namespace=pod.namespace or "default")
                pods[pod.key] = pod if pod.uid else replace(pod, uid=pod.key)
    return list(pods.values())


async def from_cluster(
    credentials: Credentials, namespace: str | None, selector: str = _PENDING
) -> list[Pod]:
    """Raises UnreadableError."""
    path, found = PODS.path(quote(namespace or "")), list[Pod]()
    try:
        async with Client(credentials, read_only=True) as client:
            async for page in pages(client, path, size=2000, fieldSelector=selector):
                found += filter(None, (PODS.decode(raw).value for raw in page.items or ()))
    except ApiError as error:
        raise UnreadableError(f"cannot list pods: {error}") from None
    return found


class _Store:
    def __init__(self) -> None:
        self.pods, self.changed = dict[str, Pod](), True

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        return self.pods

    def observe(self, kind: Kind[Any], key: str, value: Pod | None) -> None:
        self.changed = True
        if value:
            self.pods[key] = value
        else:
            self.pods.pop(key, None)


async def follow(
    credentials: Credentials,
    namespace: str | None,
    show: Callable[[Collection[Pod], bool, str], None],
) -> None:
    """Shows the pods again and again, with whether they have changed and why they may be stale.

    Raises UnreadableError if it cannot begin. Later trouble is waited out.
    """
    store, begun = _Store(), asyncio.Event()
    async with Client(credentials, read_only=True) as client:
        watch = Watch(
            client,
            PODS,
            store,
            lambda _: begun.set(),
            begun.set,
            namespace=namespace or "",
            field_selector=_PENDING,
        )
        watching = asyncio.create_task(watch.run())
        watching.add_done_callback(lambda _: begun.set())
        try:
            await begun.wait()
            if watch.problem and not watching.done():
                raise UnreadableError(watch.problem)
            while not watching.done():
                started, changed, store.changed = time.monotonic(), store.changed, False
                show(store.pods.values(), changed, watch.problem)
                await asyncio.sleep(max(_PAUSE, _PAUSE_FACTOR * (time.monotonic() - started)))
            await watching
        finally:
            watching.cancel()
