"""Finds credentials, and keeps them current while tokens and certificates rotate."""

import asyncio
import math
import os
import time
from dataclasses import replace
from pathlib import Path

import structlog
from kubernetes.client import Configuration
from kubernetes.config.incluster_config import InClusterConfigLoader

from scheduler.kube.access import Access, read_access
from scheduler.kube.kubeconfig import Kubeconfig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RELOAD_PERIOD = 60.0
# A server that refuses everything must not keep an exec plugin running.
RELOAD_PAUSE = 1.0

log = structlog.get_logger()


class CredentialsError(Exception):
    """One line that names the file, the cause and what to do."""


class _InCluster:
    def __str__(self) -> str:
        return f"the service account in {SERVICE_ACCOUNT}"

    def load(self, refused: bool) -> Access:
        loaded = Configuration()
        token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
        InClusterConfigLoader(str(token), str(authority)).load_and_set(loaded)
        namespace = SERVICE_ACCOUNT / "namespace"
        return read_access(
            loaded, namespace.read_text().strip() if namespace.exists() else "default"
        )


class Credentials:
    def __init__(self, origin: Kubeconfig | _InCluster) -> None:
        self._origin = origin
        self._access = self._load(refused=False)
        self._due = time.monotonic() + RELOAD_PERIOD
        self._reloaded_at = -math.inf
        self._reloading: asyncio.Task[None] | None = None
        self._refused = False
        self.server = self._access.server
        self.namespace = self._access.namespace
        self.source = str(origin)
        # Why the last reload failed, if it did.
        self.problem = ""

    async def access(self, patience: float) -> Access:
        """Reloads in the background. Only after a refusal is that worth waiting for."""
        if self._refused or time.monotonic() >= self._due:
            if self._reloading is None or self._reloading.done():
                self._reloading = asyncio.create_task(self._reload())
            if self._refused:
                await asyncio.wait([self._reloading], timeout=patience)
        return self._access

    def refused(self, access: Access) -> None:
        """The server answered 401 to a request made with `access`."""
        self._refused |= access == self._access

    async def _reload(self) -> None:
        await asyncio.sleep(max(0, self._reloaded_at + RELOAD_PAUSE - time.monotonic()))
        refused = self._refused
        try:
            access = await asyncio.to_thread(self._load, refused)
            if access.server != self.server:
                raise CredentialsError(f"{self.source}: the server has changed; restart to use it")
        except CredentialsError as error:
            self.problem = str(error)
            log.warning("keeping the old credentials", problem=self.problem)
        else:
            # Connections are pooled by TLS context: keep them unless a certificate is new.
            if access.tls_digest == self._access.tls_digest:
                access = replace(access, tls=self._access.tls)
            self._access, self.problem = access, ""
        if refused:  # One that came during a routine reload still needs its own.
            self._refused = False
        self._reloaded_at = time.monotonic()
        self._due = self._reloaded_at + RELOAD_PERIOD

    def _load(self, refused: bool) -> Access:
        try:
            return self._origin.load(refused)
        except Exception as error:  # The loaders raise whatever a malformed file leads them to.
            cause = str(error)
            if isinstance(error, OSError) and error.filename:
                cause = f"cannot read {error.filename}: {error.strerror}; check the path"
            raise CredentialsError(f"{self._origin}: {' '.join(cause.split())}") from error


def find_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """The first of: the given file, KUBECONFIG, the pod's service account, ~/.kube/config."""
    if kubeconfig:
        return Credentials(Kubeconfig([kubeconfig], context))

    if listed := os.environ.get("KUBECONFIG"):
        paths = [Path(each).expanduser() for each in listed.split(os.pathsep) if each]
        # Falling back to other credentials could schedule pods in the wrong cluster.
        if not (found := [path for path in paths if path.exists()]):
            raise CredentialsError(f"KUBECONFIG={listed}: no such file; correct it or unset it")
        return Credentials(Kubeconfig(found, context))

    in_pod = bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    if in_pod and not context and (SERVICE_ACCOUNT / "token").exists():
        return Credentials(_InCluster())

    # Unlike Path.home(), this does not raise for a container's user who has no home.
    home = Path(os.path.expanduser("~/.kube/config"))  # noqa: PTH111
    if home.exists():
        return Credentials(Kubeconfig([home], context))
    advice = (
        "set automountServiceAccountToken: true" if in_pod and not context else "set KUBECONFIG"
    )
    raise CredentialsError(
        f"no credentials: {home} does not exist and no service account is in use; "
        f"pass --kubeconfig or {advice}"
    )
