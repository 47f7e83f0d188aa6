"""An engine on a virtual clock, with the invariants checked after every event.

The world keeps the manifests and applies the engine's commands to them. It stands in for no
API server: what the server does with those commands is the matter of the end-to-end tests.
"""

import copy
import json
import math
from collections import deque
from itertools import count

from scheduler.cluster.view import View
from scheduler.config.load import parse_config
from scheduler.engine.commands import (
    Bind,
    DeleteVictim,
    MarkVictim,
    Outcome,
    Result,
    SetGroupStatus,
    SetStatus,
)
from scheduler.engine.engine import Engine
from scheduler.engine.ledger import Backoff
from scheduler.engine.reports import Failed, Fault, Rejected
from scheduler.framework.cycle import scores
from scheduler.framework.plugin import PluginError
from scheduler.objects.meta import rfc3339
from tests.invariants import validate

# 2030-01-01T00:00:00Z
START = 1893456000
GATED = {"schedulingGates": [{"name": "stay"}]}


def configured(config=None):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return parse_config(header | (config or {}), "test")


def with_args(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


def _is_defect(error):
    return error and not isinstance(error, PluginError)


class World:
    def __init__(self, config=None):
        self.config = configured(config)
        self.now = START
        self.objects = {}
        self.evicted = []
        self.commands = []
        self.reports = []
        # Given a command, may return the Result to answer with instead of applying it.
        self.interfere = lambda command: None
        # While `paused`, commands are not pulled. While `lagging`, the engine sees no change.
        self.paused = self.lagging = False
        self.victims_linger = False
        self._unseen = deque()
        self._versions = count(1)
        self.restart()

    def restart(self):
        self.engine = Engine(self.config.profiles, Backoff(), self.now)
        self._kinds = {kind.name: kind for kind in self.engine.kinds}
        self._unseen.clear()
        for manifest in self.objects.values():
            self._publish(manifest)
        self.run()

    def add(self, *manifests):
        """Create the objects, all before the engine's next cycle."""
        for manifest in copy.deepcopy(manifests):
            meta = manifest["metadata"]
            meta.setdefault("uid", f"{meta['name']}-{next(self._versions)}")
            meta.setdefault("creationTimestamp", rfc3339(self.now))
            spec = manifest.get("spec", {})
            if found := self.objects.get(("PriorityClass", spec.get("priorityClassName"))):
                spec.setdefault("priority", found["value"])
            self.objects[manifest["kind"], meta["name"]] = manifest
            self._publish(manifest)
        self.run()

    def change(self, manifest):
        """Replace the parts of an object that the manifest has."""
        old = self.objects[manifest["kind"], manifest["metadata"]["name"]]
        kept = {
            key: old["spec"][key] for key in ("nodeName", "priority") if key in old.get("spec", {})
        }
        old.update(copy.deepcopy(manifest), metadata=old["metadata"] | manifest["metadata"])
        old.get("spec", {}).update(kept)
        self._publish(old)
        self.run()

    def delete(self, name, kind="Pod"):
        self._publish(self.objects.pop((kind, name)), gone=True)
        self.run()

    def terminate(self, name):
        self._terminate(self.objects["Pod", name])
        self.run()

    def set_phase(self, name, phase):
        self.objects["Pod", name]["status"]["phase"] = phase
        self._publish(self.objects["Pod", name])
        self.run()

    def take_unseen(self):
        unseen, self._unseen = self._unseen, deque()
        return unseen

    def advance(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = max(self.now, min(end, self.engine.clock.deadline))
            self.engine.advance(self.now)
            self.run()

    def run(self):
        for _ in range(100_000):
            if self._unseen and not self.lagging:
                self.engine.observe(*self._unseen.popleft())
            elif not self.paused and (command := self.engine.next_command(urgent=True)):
                self._carry_out(command)
            elif not self.paused and (call := self.engine.next_call()):
                self.engine.settle(call, call.run())
            elif self.engine.busy:
                self.engine.step()
            elif not self.paused and (command := self.engine.next_command(urgent=False)):
                self._carry_out(command)
            else:
                return
            while self.engine.reports:
                self.reports.append(report := self.engine.reports.popleft())
                if isinstance(report, Failed | Fault) and _is_defect(report.error):
                    raise report.error
            validate(self.engine)
        raise AssertionError("the engine does not come to rest")

    def node_of(self, name):
        return self.objects["Pod", name]["spec"].get("nodeName")

    def nominated(self, name):
        return self.objects["Pod", name].get("status", {}).get("nominatedNodeName") or None

    def condition(self, name, kind="PodScheduled"):
        conditions = self.objects["Pod", name].get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def message(self, name):
        return self.condition(name).get("message")

    def rejections(self, name=None):
        return sum(
            isinstance(each, Rejected) and name in (None, each.pod.name) for each in self.reports
        )

    def _publish(self, manifest, gone=False):
        manifest["metadata"]["resourceVersion"] = str(next(self._versions))
        if kind := self._kinds.get(manifest["kind"]):
            decoded = kind.decode(json.dumps(manifest).encode())
            self._unseen.append((kind, decoded.key, None if gone else decoded.value))

    def _carry_out(self, command):
        self.commands.append(command)
        self.engine.settle(command, self.interfere(command) or self.apply(command))

    def apply(self, command):
        if isinstance(command, SetGroupStatus):
            return self._set_group_status(command.group, command.status)
        pod = self.objects.get(("Pod", command.pod.name))
        if pod is None or pod["metadata"]["uid"] != command.pod.uid:
            return Result(Outcome.STALE)
        match command:
            case Bind():
                if "nodeName" in pod["spec"] or "deletionTimestamp" in pod["metadata"]:
                    return Result(Outcome.STALE)
                pod["spec"]["nodeName"] = command.node_name
                self._set(pod, "PodScheduled", "True", startTime=rfc3339(self.now))
            case SetStatus(seen, reason, message, node_name):
                if seen.resource_version != pod["metadata"]["resourceVersion"]:
                    return Result(Outcome.STALE)
                self._set(
                    pod, "PodScheduled", "False", reason, message, nominatedNodeName=node_name
                )
            case MarkVictim():
                self._set(pod, "DisruptionTarget", "True", "PreemptionByScheduler")
            case DeleteVictim(dry_run=False):
                self.evicted.append(command.pod.name)
                self._terminate(pod)
                if not self.victims_linger:
                    self._publish(self.objects.pop(("Pod", command.pod.name)), gone=True)
        return Result(Outcome.DONE)

    def _set_group_status(self, group, status):
        manifest = self.objects.get(("PodGroup", group.name))
        if manifest is None:
            return Result(Outcome.STALE)
        counts = {name: getattr(status, name) for name in ("running", "succeeded", "failed")}
        started = rfc3339(status.started_at) if status.started_at < math.inf else None
        manifest["status"] = {"phase": status.phase, "scheduleStartTime": started, **counts}
        self._publish(manifest)
        return Result(Outcome.DONE)

    def _terminate(self, pod):
        grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
        pod["metadata"].setdefault("deletionTimestamp", rfc3339(self.now + grace))
        self._publish(pod)

    def _set(self, pod, kind, status, reason="", message="", **fields):
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        others = [
            e for e in pod.setdefault("status", {}).get("conditions", []) if e["type"] != kind
        ]
        conditions = [*others, condition | {"lastTransitionTime": rfc3339(self.now)}]
        pod["status"].update(fields, conditions=conditions)
        self._publish(pod)


def scored(plugin, *manifests, config=None):
    """The plugin's weighted score on each node for the one pod that is GATED."""
    world = World(config)
    world.add(*manifests)
    (entry,) = world.engine.queue.entries.values()
    found = scores(entry.profile, entry.pod, View(world.engine.cluster))
    return next((score.tolist() for each, score in found.items() if each.name == plugin), None)
