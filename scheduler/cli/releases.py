"""Keeps `tenure run` from scheduling beside an installed tenure that would not see its Lease."""

import asyncio
from contextlib import suppress

from scheduler.config.errors import ConfigError, quoted
from scheduler.config.load import Config
from scheduler.doctor.installations import deployments, installation
from scheduler.kube.client import ApiError, Client
from scheduler.kube.credentials import Credentials

_PATIENCE = 5.0


async def refuse_if_served(config: Config, credentials: Credentials) -> None:
    """Raises ConfigError. What cannot be read is passed over: scheduling needs no such right."""
    with suppress(ApiError, TimeoutError):
        async with Client(credentials, read_only=True) as client, asyncio.timeout(_PATIENCE):
            for deployment in await deployments(client):
                installed = None
                with suppress(ApiError, ConfigError):
                    installed = await installation(client, deployment)
                if installed and not installed.shadow:
                    _compare(config, installed.config, deployment.metadata.key)


def _compare(ours: Config, theirs: Config, deployment: str) -> None:
    names = {profile.scheduler_name for profile in ours.profiles}
    shared = names & {profile.scheduler_name for profile in theirs.profiles}
    lease = theirs.leader_election.lease
    if not shared or (lease and lease == ours.leader_election.lease):
        return
    mend = "Choose another name with --scheduler-name, or only watch with --shadow"
    if lease:
        mend += (
            ". To stand by for it, set leaderElection to "
            f"{{leaderElect: true, resourceNamespace: {lease[0]}, resourceName: {lease[1]}}}"
        )
    raise ConfigError(
        f"the Deployment {deployment} serves {quoted(min(shared))} too, so the two would race for "
        f"every pod. {mend}"
    )
