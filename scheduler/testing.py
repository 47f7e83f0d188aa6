"""Test a plugin on a virtual clock, with no cluster. docs/plugins.md is the guide."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, final

from scheduler.config import schema
from scheduler.config.errors import ConfigError
from scheduler.config.load import DEFAULT_SCHEDULER_NAME, parse_config
from scheduler.framework.extension import Plugin
from scheduler.framework.plugin import PluginError
from scheduler.plugins.external import External
from scheduler.simulation._core import Manifest, Simulation

__all__ = ["Cluster"]

_P = TypeVar("_P", bound=Plugin)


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
            self._simulation = Simulation(parse_config(document, "", plugins=plugins))

    def apply(self, *manifests: Mapping[str, Any]) -> None:
        """Create or replace the objects. The scheduler sees all of them before it decides."""
        classes_first = sorted(manifests, key=lambda each: each["kind"] != "PriorityClass")
        for manifest in map(_completed, classes_first):
            kind = self._simulation.kinds.get(manifest["kind"])
            if kind and (error := kind.decode(json.dumps(manifest).encode()).error):
                raise ValueError(error)
            self._simulation.put(manifest)
        self.advance(0)

    def delete(self, name: str, kind: str = "Pod") -> None:
        with _plain_errors():
            self._simulation.delete(name.removeprefix("default/"), kind)

    def advance(self, seconds: float) -> None:
        """Act on what plugins have asked for since the last call, and then let time pass."""
        with _plain_errors():
            self._simulation.run()
            self._simulation.advance(seconds)

    def node_of(self, name: str) -> str | None:
        """Where the pod is bound."""
        return self._simulation.node_of(name.removeprefix("default/"))

    def message(self, name: str) -> str | None:
        """Why the pod is not bound, as its status says."""
        return self._simulation.message(name.removeprefix("default/")) or None

    @property
    def waiting(self) -> list[str]:
        """The pods that wait at Permit."""
        pods = (each.pod for each in self._plugins[0].waiting_pods()) if self._plugins else ()
        return [self._simulation.key(pod.name, pod.namespace) for pod in pods]

    @property
    def evicted(self) -> list[str]:
        """The victims of preemption so far, in order. Each was gone at once."""
        return list(self._simulation.evicted)

    def plugin(self, kind: type[_P]) -> _P:
        """The instance that the scheduler calls."""
        by_class: dict[type[Plugin], Any] = {type(each): each for each in self._plugins}
        found: _P = by_class[kind]
        return found

    @property
    def _plugins(self) -> list[Plugin]:
        every = self._simulation.engine.profiles[DEFAULT_SCHEDULER_NAME].plugins.values()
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


def _completed(given: Mapping[str, Any]) -> Manifest:
    """A copy, with what the API server and a kubelet would fill in."""
    manifest: Manifest = json.loads(json.dumps(given), object_hook=_with_quantities)
    manifest["metadata"] = {"labels": {}, "annotations": {}} | manifest["metadata"]
    if manifest["kind"] in ("Pod", "PodGroup", "PodDisruptionBudget"):
        manifest["metadata"].setdefault("namespace", "default")
    if manifest["kind"] == "Pod":
        manifest.setdefault("spec", {}).setdefault("schedulerName", DEFAULT_SCHEDULER_NAME)
    if manifest["kind"] == "Node":
        manifest.setdefault("status", {}).setdefault("allocatable", {}).setdefault("pods", "110")
    return manifest


def _with_quantities(fields: dict[str, Any]) -> dict[str, Any]:
    for name in ("requests", "limits", "overhead", "allocatable", "minResources"):
        if isinstance(fields.get(name), dict):
            fields[name] = {resource: str(amount) for resource, amount in fields[name].items()}
    if isinstance(fields.get("limits"), dict):
        fields["requests"] = fields["limits"] | fields.get("requests", {})
    return fields
