"""The limit: a program that decides nothing, and does only what any scheduler must.

It lists the nodes and the pending pods, and deals the pods out. It receives the watch of pods, but
does not look at it. The Events come after all the Bindings.
"""

import asyncio
import ssl
import sys
from datetime import UTC, datetime
from itertools import cycle

import aiohttp
import msgspec
import uvloop

IN_FLIGHT = 32


class Meta(msgspec.Struct, rename="camel"):
    name: str = ""
    uid: str = ""
    resource_version: str = ""


class Item(msgspec.Struct):
    metadata: Meta


class Listed(Item):
    items: list[Item]


def binding(pod, node):
    body = {"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"name": node.name}}
    return f"/api/v1/namespaces/default/pods/{pod.name}/binding", body


def event(pod, node):
    return "/apis/events.k8s.io/v1/namespaces/default/events", {
        "metadata": {"name": f"{pod.name}.1"},
        "eventTime": datetime.now(UTC).isoformat(timespec="microseconds"),
        "reportingController": "binder",
        "reportingInstance": "binder",
        "regarding": {"kind": "Pod", "namespace": "default", "name": pod.name, "uid": pod.uid},
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
        "note": f"Successfully assigned default/{pod.name} to {node.name}",
    }


async def main(url, ca_file, token):
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    # As tenure does, it asks for no more of a written Event than its metadata.
    brief = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
    options = {"connector": connector, "headers": headers, "raise_for_status": True}
    async with aiohttp.ClientSession(url, **options) as session:

        async def listed(path):
            async with session.get(path) as reply:
                return msgspec.json.decode(await reply.read(), type=Listed)

        async def post(writes, more):
            for path, body in writes:
                async with session.post(
                    path, data=msgspec.json.encode(body), headers=more
                ) as reply:
                    await reply.read()

        async def watch(version):
            async with session.get(f"/api/v1/pods?watch=1&resourceVersion={version}") as reply:
                async for _ in reply.content.iter_any():
                    pass

        nodes = await listed("/api/v1/nodes")
        pods = await listed("/api/v1/pods?fieldSelector=spec.nodeName%3D")
        places = list(zip(pods.items, cycle(nodes.items)))
        watching = asyncio.create_task(watch(pods.metadata.resource_version))
        for make, more in ((binding, {}), (event, brief)):
            writes = (make(pod.metadata, node.metadata) for pod, node in places)
            await asyncio.gather(*(post(writes, more) for _ in range(IN_FLIGHT)))
        await watching
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
