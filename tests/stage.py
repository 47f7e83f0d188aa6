"""Keeps the manifests, shows them to an engine, and applies the engine's commands to them.

It stands in for no API server: what the server does with those commands is the matter of the
end-to-end tests.
"""

import copy
import json
import math
from collections import deque
from collections.abc import Mapping
from functools import reduce
from itertools import count
from typing import Any

from scheduler.config.load import Config
from scheduler.engine.commands import (
    Bind,
    Command,
    DeleteVictim,
    MarkVictim,
    Outcome,
    Result,
    SetGroupStatus,
    SetStatus,
    UnmarkVictim,
)
from scheduler.engine.engine import Engine
from scheduler.engine.ledger import Backoff
from scheduler.engine.reports import Failed, Fault, Report
from scheduler.framework.booking import Patch
from scheduler.objects.meta import Kind, rfc3339
from scheduler.objects.pod import IN_VAIN

Manifest = dict[str, Any]

# 2030-01-01T00:00:00Z
START = 1893456000
_MOST_STEPS = 100_000


def _merge(manifest: Manifest, patch: Manifest) -> None:
    for name, value in patch.items():
        if isinstance(value, dict):
            _merge(manifest.setdefault(name, {}), value)
        else:
            manifest[name] = value


class Stage:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.now: float = START
        # By kind and `key`.
        self.objects: dict[tuple[str, str], Manifest] = {}
        self.evicted: list[str] = []
        # While `paused`, commands are not pulled. While `lagging`, the engine sees no change.
        self.paused = self.lagging = False
        self.victims_linger = False
        self._unseen: deque[tuple[Kind[Any], str, Any]] = deque()
        self._versions = count(1)
        self.restart()

    def restart(self) -> None:
        backoff = Backoff(self.config.initial_backoff, self.config.max_backoff)
        self.engine = Engine(self.config.profiles, backoff, self.now)
        self.kinds = {kind.name: kind for kind in self.engine.kinds}
        self._unseen.clear()
        for manifest in self.objects.values():
            self._publish(manifest)
        self.run()

    def key(self, name: str, namespace: str = "default") -> str:
        return name if namespace in ("", "default") else f"{namespace}/{name}"

    def _place(self, manifest: Mapping[str, Any]) -> tuple[str, str]:
        meta = manifest["metadata"]
        return manifest["kind"], self.key(meta["name"], meta.get("namespace", ""))

    def put(self, manifest: Manifest) -> None:
        """Create the object, or update it if it exists."""
        (self.update if self._place(manifest) in self.objects else self.create)(manifest)

    def create(self, manifest: Manifest) -> None:
        manifest = copy.deepcopy(manifest)
        meta, spec = manifest["metadata"], manifest.get("spec", {})
        meta.setdefault("uid", f"{meta['name']}-{next(self._versions)}")
        meta.setdefault("creationTimestamp", rfc3339(self.now))
        if found := self.objects.get(("PriorityClass", spec.get("priorityClassName"))):
            spec.setdefault("priority", found["value"])
            if "preemptionPolicy" in found:
                spec.setdefault("preemptionPolicy", found["preemptionPolicy"])
        self.objects[self._place(manifest)] = manifest
        self._publish(manifest)

    def update(self, manifest: Manifest) -> None:
        """Replace the parts of an object that the manifest has."""
        old, manifest = self.objects[self._place(manifest)], copy.deepcopy(manifest)
        fixed = ("nodeName", "priority", "preemptionPolicy")
        kept = {key: value for key, value in old.get("spec", {}).items() if key in fixed}
        old.update(manifest, metadata=old["metadata"] | manifest["metadata"])
        old.get("spec", {}).update(kept)
        self._publish(old)

    def delete(self, name: str, kind: str = "Pod") -> None:
        self._publish(self.objects.pop((kind, name)), gone=True)
        self.run()

    def advance(self, seconds: float) -> None:
        end = self.now + seconds
        while self.now < end:
            self.now = max(self.now, min(end, self.engine.clock.deadline))
            self.engine.advance(self.now)
            self.run()

    def run(self) -> None:
        """Let the engine do all that it can without time passing."""
        for _ in range(_MOST_STEPS):
            worked = self.step()
            while self.engine.reports:
                self.hear(self.engine.reports.popleft())
            if not worked:
                return
        raise RuntimeError("the scheduler does not come to rest")

    def step(self) -> bool:
        engine = self.engine
        if self._unseen and not self.lagging:
            engine.observe(*self._unseen.popleft())
        elif not self.paused and (command := engine.next_command(urgent=True)):
            self.carry_out(command)
        elif not self.paused and (call := engine.next_call()):
            engine.settle(call, call.run())
        elif engine.busy:
            engine.step()
        elif not self.paused and (command := engine.next_command(urgent=False)):
            self.carry_out(command)
        else:
            return False
        return True

    def hear(self, report: Report) -> None:
        if isinstance(report, Failed | Fault) and report.error:
            raise report.error

    def node_of(self, name: str) -> str | None:
        return self.objects["Pod", name]["spec"].get("nodeName") or None

    def condition(self, name: str, kind: str = "PodScheduled") -> dict[str, str]:
        conditions = self.objects["Pod", name].get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def message(self, name: str) -> str | None:
        return self.condition(name).get("message")

    def carry_out(self, command: Command) -> None:
        self.engine.settle(command, self.apply(command))

    def apply(self, command: Command) -> Result:
        if isinstance(command, SetGroupStatus):
            return self._set_group_status(command)
        if isinstance(command, Patch):
            return self._patch(command)
        key = self.key(command.pod.name, command.pod.namespace)
        pod = self.objects.get(("Pod", key))
        if pod is None or pod["metadata"]["uid"] != command.pod.uid:
            return Result(Outcome.STALE)
        match command:
            case Bind():
                if self.node_of(key) or "deletionTimestamp" in pod["metadata"]:
                    return Result(Outcome.STALE)
                pod["spec"]["nodeName"] = command.node_name
                self._set(pod, "PodScheduled", "True", startTime=rfc3339(self.now))
            case SetStatus(seen) | UnmarkVictim(seen) if (
                seen.resource_version != pod["metadata"]["resourceVersion"]
            ):
                return Result(Outcome.STALE)
            case SetStatus(_, reason, message, node_name, in_vain):
                if in_vain:
                    pod["metadata"].setdefault("annotations", {})[IN_VAIN] = str(in_vain)
                self._set(
                    pod, "PodScheduled", "False", reason, message, nominatedNodeName=node_name
                )
            case MarkVictim(_, preemptor):
                by = f"{preemptor.spec.scheduler_name}: preempting"
                self._set(pod, "DisruptionTarget", "True", "PreemptionByScheduler", by)
            case UnmarkVictim():
                self._set(pod, "DisruptionTarget", "False")
            case DeleteVictim(dry_run=False):
                self.evicted.append(key)
                self._terminate(pod)
                if not self.victims_linger:
                    self._publish(self.objects.pop(("Pod", key)), gone=True)
        return Result(Outcome.DONE)

    def _set_group_status(self, command: SetGroupStatus) -> Result:
        group, status = command.group, command.status
        manifest = self.objects.get(("PodGroup", self.key(group.name, group.namespace)))
        if manifest is None:
            return Result(Outcome.STALE)
        counts = {name: getattr(status, name) for name in ("running", "succeeded", "failed")}
        started = rfc3339(status.started_at) if status.started_at < math.inf else None
        manifest["status"] = {"phase": status.phase, "scheduleStartTime": started, **counts}
        self._publish(manifest)
        return Result(Outcome.DONE)

    def _patch(self, patch: Patch) -> Result:
        namespace, _, name = patch.key.rpartition("/")
        manifest = self.objects.get((patch.kind.name, self.key(name, namespace)))
        if not manifest or manifest["metadata"]["resourceVersion"] != patch.value.resource_version:
            return Result(Outcome.STALE)
        body = json.loads(json.dumps(patch.body))
        if isinstance(body, dict):
            _merge(manifest, body)
        else:
            for step in body:
                *parents, last = step["path"].split("/")[1:]
                part = reduce(lambda outer, name: outer.setdefault(name, {}), parents, manifest)
                part[last] = step["value"]
        self._publish(manifest)
        return Result(Outcome.DONE)

    def _terminate(self, pod: Manifest) -> None:
        grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
        pod["metadata"].setdefault("deletionTimestamp", rfc3339(self.now + grace))
        self._publish(pod)

    def _set(
        self,
        pod: Manifest,
        kind: str,
        status: str,
        reason: str = "",
        message: str = "",
        **fields: str,
    ) -> None:
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        others = [
            e for e in pod.setdefault("status", {}).get("conditions", []) if e["type"] != kind
        ]
        conditions = [*others, condition | {"lastTransitionTime": rfc3339(self.now)}]
        pod["status"].update(fields, conditions=conditions)
        self._publish(pod)

    def _publish(self, manifest: Manifest, gone: bool = False) -> None:
        manifest["metadata"]["resourceVersion"] = str(next(self._versions))
        if kind := self.kinds.get(manifest["kind"]):
            decoded = kind.decode(json.dumps(manifest).encode())
            self._unseen.append((kind, decoded.key, None if gone else decoded.value))
