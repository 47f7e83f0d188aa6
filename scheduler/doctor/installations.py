"""Finds the tenures that are installed in a cluster, with their configuration."""

from typing import NamedTuple

import msgspec

from scheduler.config.load import Config, parse_config
from scheduler.kube.client import Client, quote
from scheduler.kube.listing import items
from scheduler.objects.meta import Fields, ObjectMeta
from scheduler.objects.pod_fields import Named

_LABEL = "app.kubernetes.io/name=tenure"
_KEY = "config.yaml"


class Installation(NamedTuple):
    config: Config
    # The namespace and name of its service account. Without one it runs as the caller.
    account: tuple[str, str] | None = None
    shadow: bool = False
    routing: bool = False


class _Volume(Fields, frozen=True):
    config_map: Named | None = None


class _Container(Fields, frozen=True):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class _PodSpec(Fields, frozen=True):
    containers: tuple[_Container, ...] = ()
    service_account_name: str = "default"
    volumes: tuple[_Volume, ...] = ()


class _Template(Fields, frozen=True):
    spec: _PodSpec


class _DeploymentSpec(Fields, frozen=True):
    template: _Template


class Deployment(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _DeploymentSpec


class _ConfigMap(Fields, frozen=True):
    data: dict[str, str] = {}


async def deployments(client: Client) -> list[Deployment]:
    found = await items(client, "/apis/apps/v1/deployments", labelSelector=_LABEL)
    return [msgspec.json.decode(raw, type=Deployment) for raw in found]


async def installation(client: Client, deployment: Deployment) -> Installation | None:
    """None if it mounts no configuration. Raises ApiError or ConfigError."""
    namespace, pod = deployment.metadata.namespace, deployment.spec.template.spec
    for name in (volume.config_map.name for volume in pod.volumes if volume.config_map):
        reply = await client.request(
            "GET", f"/api/v1/namespaces/{namespace}/configmaps/{quote(name)}"
        )
        if text := reply.decoded(_ConfigMap).data.get(_KEY):
            config = parse_config(text.encode(), f"ConfigMap {namespace}/{name}")
            shadow = any("--shadow" in each.command + each.args for each in pod.containers)
            routing = deployment.metadata.annotations.get("tenure/routing") == "true"
            return Installation(config, (namespace, pod.service_account_name), shadow, routing)
    return None
