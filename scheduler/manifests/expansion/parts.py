"""What the expansions of all kinds have in common."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from scheduler.config.errors import ConfigError
from scheduler.manifests.shapes import Manifest
from scheduler.objects.groups import annotations, pod_group
from scheduler.objects.groups.adapters import MARKS
from scheduler.objects.placement import REQUIRED

_MOST_CHILDREN = 10_000
# Its operator makes evicted pods again, however many.
_SURVIVES = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


class NotExpandedError(Exception):
    """It uses a field that would change the answer."""


class Role(NamedTuple):
    name: str
    number: int
    template: Manifest


def check_count(count: int, path: str) -> None:
    if count > _MOST_CHILDREN:
        raise ConfigError(path, f"would make more than {_MOST_CHILDREN:,} objects")


def required(part: Manifest, name: str, path: str) -> Any:
    if name not in part:
        raise ConfigError(f"{path}.{name}".removeprefix("."), "is required")
    return part[name]


def marked(
    template: Manifest, labels: dict[str, str], notes: dict[str, str] | None = None
) -> Manifest:
    meta = template.get("metadata", {})
    own = {
        "labels": meta.get("labels", {}) | labels,
        "annotations": meta.get("annotations", {}) | (notes or {}),
    }
    return template | {"metadata": own}


def exclusive(template: Manifest, label: str, value: str, topology_key: str | None) -> Manifest:
    """The pods with this label's value keep to one domain, and those with another out of it."""
    if not topology_key:
        return template
    affinity = dict(template["spec"].get("affinity", {}))
    for name, requirements in {
        "podAffinity": [{"key": label, "operator": "In", "values": [value]}],
        "podAntiAffinity": [
            {"key": label, "operator": "Exists"},
            {"key": label, "operator": "NotIn", "values": [value]},
        ],
    }.items():
        term = {"labelSelector": {"matchExpressions": requirements}, "topologyKey": topology_key}
        given = affinity.get(name, {})
        affinity[name] = given | {REQUIRED: [*given.get(REQUIRED, ()), term]}
    return template | {"spec": template["spec"] | {"affinity": affinity}}


def child(api_version: str, kind: str, name: str, spec: Manifest) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def pods_of(role: Role) -> Manifest:
    """A Job stands in for the operator."""
    spec = {"parallelism": role.number, "template": role.template, "podFailurePolicy": _SURVIVES}
    return child("batch/v1", "Job", role.name, spec | {"manualSelector": True})


def _marks(template: Manifest) -> set[str]:
    meta = template.get("metadata", {})
    return {*meta.get("labels", ()), *meta.get("annotations", ())} & MARKS


def of_one_controller(name: str, roles: Iterable[Role], group: Manifest | None) -> list[Manifest]:
    """With the spec of the PodGroup that it makes, unless the templates have marks of their own."""
    roles, found, labels = [role for role in roles if role.number], [], {}
    if group is not None and not any(_marks(role.template) for role in roles):
        spec = {"minMember": sum(role.number for role in roles)} | group
        found.append(child(pod_group.POD_GROUPS.api_version, "PodGroup", name, spec))
        labels = {pod_group.LABEL: name}
    for role in roles:
        notes = {annotations.NAME: name} if _marks(role.template) == {annotations.SIZE} else {}
        found.append(pods_of(role._replace(template=marked(role.template, labels, notes))))
    return found
