"""A live cluster, and the configuration of each tenure in it, as the user may read them."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.config.errors import ConfigError
from scheduler.config.load import Config
from scheduler.doctor.installations import deployments, installation
from scheduler.kube.client import ApiError, Client
from scheduler.kube.credentials import CredentialsError, find_credentials
from scheduler.simulation.live import Reading, list_all


@dataclass
class Survey(Reading):
    namespace: str = "default"
    configs: list[Config] = field(default_factory=list)

    @property
    def scheduler_names(self) -> list[str]:
        return [profile.scheduler_name for each in self.configs for profile in each.profiles]

    def config_for(self, scheduler_name: str) -> Config | None:
        """That of the tenure which serves this name, or else of the first."""
        serving = (
            each
            for each in self.configs
            if any(profile.scheduler_name == scheduler_name for profile in each.profiles)
        )
        return next(serving, next(iter(self.configs), None))


async def _find_configs(client: Client, found: Survey) -> None:
    need = "list deployments.apps in all namespaces"
    try:
        for deployment in await deployments(client):
            need = f"get configmaps in the namespace {deployment.metadata.namespace}"
            if (installed := await installation(client, deployment)) and not installed.shadow:
                found.configs.append(installed.config)
    except (ApiError, ConfigError) as error:
        forbidden = isinstance(error, ApiError) and error.reply.status == 403
        cause = f"missing permission to {need}" if forbidden else str(error)
        found.warnings.append(f"tenure's configuration is not used ({cause}); --config gives one")


def survey(kubeconfig: Path | None, context: str | None, *, want_config: bool) -> Survey:
    """Raises ConnectionError or PermissionError."""

    async def read() -> Survey:
        credentials = find_credentials(kubeconfig, context)
        async with Client(credentials) as client:
            reading = await list_all(client)
            found = Survey(reading.items, reading.warnings, credentials.namespace)
            if want_config:
                await _find_configs(client, found)
            return found

    try:
        return asyncio.run(read())
    except CredentialsError as error:
        raise ConnectionError(str(error)) from None
