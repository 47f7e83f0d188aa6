"""Test a plugin on a virtual clock, with no cluster. docs/plugins.md is the guide."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, final

from scheduler.config import schema
from scheduler.config.errors import ConfigError
from scheduler.config.load import parse_config
from scheduler.framework import public
from scheduler.framework.points import PluginError
from scheduler.framework.public import Plugin
from scheduler.framework.reports import Failed, Preempted, Report
from scheduler.manifests.shapes import KINDS
from scheduler.manifests.sources import from_objects
from scheduler.objects.pod import Pod
from scheduler.plugins.external import External
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.world import SimulatedCluster

__all__ = ["Cluster"]

_P = TypeVar("_P", bound=Plugin)
# 2030-01-01T00:00:00Z
_START = 1893456000


@final
class Cluster:
    """The default profile with these plugins added, each under the name of its class.

    `args` has each one's entry in `pluginConfig`. Every call that changes something returns when
    the scheduler has nothing left to do, or raises what a plugin raised. An object outside the
    namespace `default` is named `namespace/name`.
    """

    def __init__(
        self, *plugins: type[Plugin], args: Mapping[type[Plugin], Mapping[str, Any]] | None = None
    ) -> None:
        profile = {
            "plugins": {"multiPoint": {"enabled": [{"name": each.__name__} for each in plugins]}},
            "pluginConfig": [
                {"name": each.__name__, "args": given} for each, given in (args or {}).items()
            ],
        }
        document = {"apiVersion": schema.API_VERSION, "kind": schema.KIND, "profiles": [profile]}
        with _plain_errors():
            self._world = SimulatedCluster(
                parse_config(document, "", plugins=plugins),
                _START,
                self._hear,
                instant_grace=math.inf,
                makes_calls=True,
            )
        self._loader = ManifestLoader(self._world)
        self._evicted: list[str] = []

    def _hear(self, report: Report) -> None:
        if isinstance(report, Failed) and report.error:
            raise report.error
        if isinstance(report, Preempted):
            self._evicted.append(_name(report.victim))

    def apply(self, *manifests: Mapping[str, Any]) -> None:
        """Create or replace the objects. The scheduler sees all of them before it decides."""
        batch = self._loader.read(from_objects(map(_with_pod_slots, manifests)))
        if batch.errors:
            raise ValueError("\n".join(batch.errors))
        with _plain_errors():
            self._loader.apply(batch, updating=True)
        self.advance(0)

    def delete(self, name: str, kind: str = "Pod") -> None:
        with _plain_errors():
            if kind == "Pod":
                self._world.remove_pod(self._pod(name))
            else:
                key = _key(name) if KINDS[kind].namespaced else name
                if kind in self._loader.kept:
                    self._loader.kept[kind].pop(key, None)
                self._world.put(KINDS[kind], key, None)
        self.advance(0)

    def advance(self, seconds: float) -> None:
        """Act on what plugins have asked for since the last call, and then let time pass."""
        with _plain_errors():
            self._world.advance(seconds)

    def node_of(self, name: str) -> str | None:
        """Where the pod is bound."""
        return self._pod(name).node_name or None

    def message(self, name: str) -> str | None:
        """Why the pod is not bound, as its status says."""
        entry = self._world.engine.queue.pods.get(self._pod(name).uid)
        return entry.message.text if entry and entry.message else None

    def _pod(self, name: str) -> Pod:
        if (pod := self._world.pod(_key(name))) is None:
            raise KeyError(f"there is no pod {name}")
        return pod

    @property
    def waiting(self) -> list[str]:
        """The pods that wait at Permit."""
        return [_name(x.pod) for x in self._plugins[0].waiting_pods()] if self._plugins else []

    @property
    def evicted(self) -> list[str]:
        """The victims of preemption so far, in order. Each was gone at once."""
        return list(self._evicted)

    def plugin(self, kind: type[_P]) -> _P:
        """The instance that the scheduler calls."""
        by_class: dict[type[Plugin], Any] = {type(each): each for each in self._plugins}
        found: _P = by_class[kind]
        return found

    @property
    def _plugins(self) -> list[Plugin]:
        every = self._world.profile.plugins.values()
        return [each.instance for each in every if isinstance(each, External)]


@contextmanager
def _plain_errors() -> Iterator[None]:
    """tenure's own exceptions are not public."""
    try:
        yield
    except ConfigError as error:
        raise ValueError(str(error)) from None
    except PluginError as error:
        raised = error.__cause__ or TypeError(str(error))
    else:
        return
    # Out here, so that the traceback is the plugin's alone.
    raise raised


def _key(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def _name(pod: Pod | public.Pod) -> str:
    return f"{pod.namespace}/{pod.name}".removeprefix("default/")


def _with_pod_slots(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """As a kubelet would give a node."""
    if manifest.get("kind") != "Node":
        return manifest
    status = manifest.get("status", {})
    amounts = {"pods": 110, **status.get("allocatable", status.get("capacity", {}))}
    return {**manifest, "status": {**status, "allocatable": amounts}}
