"""A live cluster, and the configuration of each tenure in it, as the user may read them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from scheduler.config.errors import ConfigError
from scheduler.config.load import Config, load_config
from scheduler.doctor.installations import deployments, installation
from scheduler.framework.profile import ProfileConfig
from scheduler.kube.client import ApiError, Client
from scheduler.plugins.node_affinity import NodeAffinityArgs
from scheduler.simulation.load.live import Reading, credentials_for, list_all


@dataclass
class Survey(Reading):
    namespace: str = "default"
    configs: list[Config] = field(default_factory=list)
    # Why a configuration could not be read, if one could not.
    config_error: str = ""

    @property
    def config(self) -> Config | None:
        """One with the profiles of all. Its first judges the pods of other schedulers too."""
        if not self.configs:
            return None
        profiles = [profile for each in self.configs for profile in each.profiles]
        if _keeps_to_a_pool(profiles[0]):
            profiles.insert(0, replace(load_config().profiles[0], scheduler_name="(defaults)"))
        return replace(self.configs[0], profiles=tuple(profiles))


def _keeps_to_a_pool(profile: ProfileConfig) -> bool:
    every = profile.args.values()
    return any(isinstance(x, NodeAffinityArgs) and x.added_affinity.required for x in every)


@contextmanager
def _warning(found: Survey, need: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, ConfigError) as error:
        forbidden = isinstance(error, ApiError) and error.reply.status == 403
        cause = f"missing permission to {need}" if forbidden else str(error)
        found.warnings.append(f"tenure's configuration is not used ({cause}); --config gives one")
        found.config_error = f"It would change nothing ({cause}). --config gives one."


async def _find_configs(client: Client, found: Survey) -> None:
    with _warning(found, "list deployments.apps in all namespaces"):
        for deployment in await deployments(client):
            with _warning(
                found, f"get configmaps in the namespace {deployment.metadata.namespace}"
            ):
                if (installed := await installation(client, deployment)) and not installed.shadow:
                    found.configs.append(installed.config)


def survey(kubeconfig: Path | None, context: str | None, *, want_config: bool) -> Survey:
    """Raises ConnectionError or PermissionError."""

    async def read() -> Survey:
        credentials = credentials_for(kubeconfig, context)
        async with Client(credentials) as client:
            reading = await list_all(client)
            found = Survey(reading.items, reading.warnings, credentials.namespace)
            if want_config:
                await _find_configs(client, found)
            return found

    return asyncio.run(read())
