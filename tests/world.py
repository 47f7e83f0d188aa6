"""The pretend server, fed with manifests. It checks the invariants after every step.

It stands in for no API server: what that does with the commands is the matter of the end-to-end
tests. Whatever it writes goes back into the manifests, so models can read those, and a restart
knows only what they say.
"""

import copy
import json
from collections import deque
from functools import reduce
from itertools import count

import numpy as np

from scheduler.cluster.view import View
from scheduler.config.load import parse_config
from scheduler.engine.engine import Engine
from scheduler.framework import commands
from scheduler.framework.points import PluginError
from scheduler.framework.reports import Failed, Fault, Rejected
from scheduler.framework.scoring import scores
from scheduler.framework.timers import Backoff
from scheduler.manifests.shapes import kind_named
from scheduler.objects import elastic_quota
from scheduler.objects.elastic_quota import BORROWED
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.groups.annotations import STARTED_AT
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import GANG_EVICTION, HOLD, PODS, SCHEDULER_ANNOTATIONS
from scheduler.objects.quantity import quantity
from scheduler.plugins.external import External
from scheduler.plugins.quota.status import SetQuotaStatus
from scheduler.simulation.server import DONE, PretendServer

GATED = {"schedulingGates": [{"name": "stay"}]}
# 2030-01-01T00:00:00Z
START = 1893456000
_MOST_STEPS = 100_000


def configured(config=None, plugins=()):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return parse_config(header | (config or {}), "test", plugins=plugins)


def with_args(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


def _merge(manifest, patch):
    for name, value in patch.items():
        if isinstance(value, dict):
            _merge(manifest.setdefault(name, {}), value)
        else:
            manifest[name] = value


def _patch(manifest, body):
    if isinstance(body, dict):
        return _merge(manifest, body)
    for step in body:
        *parents, last = step["path"].split("/")[1:]
        reduce(lambda outer, name: outer.setdefault(name, {}), parents, manifest)[last] = step[
            "value"
        ]
    return None


class World(PretendServer):
    """Pods of all namespaces go by their bare names."""

    def __init__(self, config=None, plugins=(), *, checked=True, **engine_options):
        self.config, self._checked, self._options = (
            configured(config, plugins),
            checked,
            engine_options,
        )
        # By kind and name.
        self.objects = {}
        self.commands, self.reports, self.evicted = [], [], []
        # Given a command, may return the Result to answer with instead of applying it.
        self.interfere = lambda command: None
        # While `paused`, commands are not pulled. While `lagging`, the engine sees no change.
        self.paused = self.lagging = False
        # Victims go at once unless they linger, and no other pod goes unless there are kubelets.
        self.victims_linger = self.kubelets = False
        self._serials = count(1)
        self._start(START)

    def make_engine(self, now):
        backoff = Backoff(self.config.initial_backoff, self.config.max_backoff)
        return Engine(self.config.profiles, backoff, now, **self._options)

    def _start(self, now):
        super().__init__(self.make_engine(now))
        self._unseen = deque()
        for manifest in self.objects.values():
            self._publish(manifest)
        self.run()

    def restart(self):
        self._start(self.now)

    @property
    def now(self):
        return self.timers.now

    @property
    def plugins(self):
        """The first profile's plugins from other packages, by name."""
        every = next(iter(self.engine.profiles.values())).plugins.values()
        return {each.name: each.instance for each in every if isinstance(each, External)}

    # What a test does to the cluster.

    def add(self, *manifests):
        """Create the objects, all before the engine's next cycle."""
        for manifest in manifests:
            self.create(manifest)
        self.run()

    def create(self, manifest):
        manifest = copy.deepcopy(manifest)
        meta, spec = manifest["metadata"], manifest.get("spec", {})
        meta.setdefault("uid", f"{meta['name']}-{next(self._serials)}")
        meta.setdefault("creationTimestamp", rfc3339(self.now))
        if found := self.objects.get(("PriorityClass", spec.get("priorityClassName"))):
            spec.setdefault("priority", found["value"])
            if "preemptionPolicy" in found:
                spec.setdefault("preemptionPolicy", found["preemptionPolicy"])
        self.objects[manifest["kind"], meta["name"]] = manifest
        self._publish(manifest)

    def upsert(self, manifest):
        exists = (manifest["kind"], manifest["metadata"]["name"]) in self.objects
        (self.update if exists else self.create)(manifest)

    def change(self, manifest):
        self.update(manifest)
        self.run()

    def update(self, manifest):
        """Replace the parts of an object that the manifest has."""
        old = self.objects[manifest["kind"], manifest["metadata"]["name"]]
        manifest, fixed = copy.deepcopy(manifest), ("nodeName", "priority", "preemptionPolicy")
        kept = {key: value for key, value in old.get("spec", {}).items() if key in fixed}
        old.update(manifest, metadata=old["metadata"] | manifest["metadata"])
        old.get("spec", {}).update(kept)
        self._publish(old)

    def delete(self, name, kind="Pod"):
        self._publish(self.objects.pop((kind, name)), gone=True)
        self.run()

    def terminate(self, name):
        pod = self.objects["Pod", name]
        grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
        pod["metadata"].setdefault("deletionTimestamp", rfc3339(self.now + grace))
        self._publish(pod)
        self.run()

    def set_phase(self, name, phase):
        self.objects["Pod", name].setdefault("status", {})["phase"] = phase
        self._set(self.objects["Pod", name], "Ready", str(phase == "Running"))
        self.run()

    def take_unseen(self):
        unseen, self._unseen = self._unseen, deque()
        return unseen

    # What a test sees.

    def node_of(self, name):
        return self.objects["Pod", name]["spec"].get("nodeName") or None

    def condition(self, name, kind="PodScheduled"):
        conditions = self.objects["Pod", name].get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def message(self, name):
        return self.condition(name).get("message")

    def shown_node(self, name):
        return self.objects["Pod", name].get("status", {}).get("nominatedNodeName") or None

    def hold(self, name):
        """Not once its victims are going."""
        stored = self.objects["Pod", name]["metadata"].get("annotations", {}).get(HOLD)
        holding = stored and "graceSeconds" not in stored and not self.node_of(name)
        return json.loads(stored) if holding else None

    def nominated(self, name):
        """Not if that only shows its hold."""
        return None if self.hold(name) else self.shown_node(name)

    def rejections(self, name=None):
        return sum(
            isinstance(each, Rejected) and name in (None, each.pod.name) for each in self.reports
        )

    # The pretend server's hooks.

    def run(self):
        for _ in range(_MOST_STEPS):
            if not self.step():
                return
        raise RuntimeError("the scheduler does not come to rest")

    def step(self):
        if self._unseen and not self.lagging:
            self.engine.observe(*self._unseen.popleft())
        elif not super().step():
            return False
        if self._checked:
            self.engine.validate()
        return True

    def publish(self, kind, key, value):
        self._unseen.append((kind, key, value))

    def next_command(self, *, urgent):
        return None if self.paused else super().next_command(urgent=urgent)

    def next_call(self):
        return None if self.paused else super().next_call()

    def carry_out(self, command):
        self.commands.append(command)
        self.engine.settle(command, self.interfere(command) or self.apply(command))

    def apply(self, command):
        if not isinstance(command, SetQuotaStatus):
            return super().apply(command)
        manifest = self.objects["ElasticQuota", command.quota.name]
        used = {k: quantity(k, v) for k, v in command.used.items() if v is not None}
        manifest.update({"status": {"used": used}} if used else {})
        if command.borrowed:
            manifest["metadata"]["annotations"][BORROWED] = elastic_quota.encoded(command.borrowed)
        self._publish(manifest)
        return DONE

    def hear(self, report):
        self.reports.append(report)
        # A plugin's error is no defect of the engine.
        error = report.error if isinstance(report, Failed | Fault) else None
        if error and not isinstance(error, PluginError):
            raise error

    def stops_at_once(self, pod):
        return super().stops_at_once(pod) if self.kubelets else not self.victims_linger

    def grace_ends(self, uid):
        if self.kubelets:
            super().grace_ends(uid)

    def remove_pod(self, pod):
        if self.objects.get(("Pod", pod.name), {}).get("metadata", {}).get("uid") == pod.uid:
            del self.objects["Pod", pod.name]
        super().remove_pod(pod)

    def write(self, command, kind, key, value):
        name = kind.name, value.name if kind is PODS else key.rpartition("/")[2]
        if name not in self.objects:
            return self.create(command.body)
        manifest = self.objects[name]
        if isinstance(command, commands.PodCommand):
            return self._write_pod(command, manifest, value)
        if kind in GROUP_KINDS:
            manifest.setdefault("status", {}).update(command.patch.status)
            notes = manifest["metadata"].get("annotations", {}) | command.patch.annotations
            manifest["metadata"]["annotations"] = {k: v for k, v in notes.items() if v is not None}
        else:
            # By its body, so that a body which does not make the value shows.
            _patch(manifest, json.loads(json.dumps(command.body)))
        return self._publish(manifest)

    def _write_pod(self, command, manifest, pod):
        match command:
            case commands.Bind():
                manifest["spec"]["nodeName"] = pod.node_name
                self._set(manifest, "PodScheduled", "True", startTime=rfc3339(pod.started_at))
            case commands.SetStatus():
                others = manifest["metadata"].get("annotations", {}).items()
                kept = {key: value for key, value in others if key not in SCHEDULER_ANNOTATIONS}
                manifest["metadata"]["annotations"] = kept | pod.scheduler_annotations
                told, node = pod.scheduled_condition, {"nominatedNodeName": pod.nominated_node_name}
                if not command.reason:
                    manifest.setdefault("status", {}).update(node)
                    self._publish(manifest)
                    return
                self._set(manifest, "PodScheduled", "False", told.reason, told.message, **node)
            case commands.MarkVictim():
                why = "PreemptionByScheduler", f"{pod.preempted_by}: preempting"
                self._set(manifest, "DisruptionTarget", "True", *why)
                if members := pod.preempted_members:
                    record = json.dumps({"scheduler": pod.preempted_by, "members": members})
                    self._set(manifest, GANG_EVICTION, "True", why[0], record)
            case commands.UnmarkVictim():
                self._set(manifest, "DisruptionTarget", "False")
                if command.pod.preempted_members:
                    self._set(manifest, GANG_EVICTION, "False")
            case commands.RecordGangStart():
                notes = manifest["metadata"].setdefault("annotations", {})
                notes[STARTED_AT] = rfc3339(command.started_at)
                self._publish(manifest)
            case commands.DeleteVictim():
                self.evicted.append(pod.name)
                manifest["metadata"]["deletionTimestamp"] = rfc3339(pod.deleted_at)
                self._publish(manifest)

    def _set(self, pod, kind, status, reason="", message="", **fields):
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        others = [
            x for x in pod.setdefault("status", {}).get("conditions", []) if x["type"] != kind
        ]
        conditions = [*others, condition | {"lastTransitionTime": rfc3339(self.now)}]
        pod["status"].update(fields, conditions=conditions)
        self._publish(pod)

    def _publish(self, manifest, gone=False):
        manifest["metadata"]["resourceVersion"] = str(next(self._serials))
        version = manifest.get("apiVersion", "")
        if (kind := kind_named(manifest["kind"], version)) in self.engine.kinds:
            decoded = kind.versions.get(version, kind).decode(json.dumps(manifest).encode())
            if kind is not PODS:
                self.put(kind, decoded.key, None if gone else decoded.value)
            else:
                (self.remove_pod if gone else self.put_pod)(decoded.value)


def plugged(*classes):
    """A world with these plugin classes enabled."""
    enabled = [{"name": each.__name__} for each in classes]
    return World({"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}, classes)


def scored(plugin, *manifests, config=None):
    """The plugin's weighted score on each node for the one pod that is GATED."""
    world = World(config)
    world.add(*manifests)
    (queued,) = world.engine.queue.pods.values()
    found = scores(queued.profile, queued.pod, nodes := View(world.engine.cluster))
    score = next((score for each, score in found.items() if each.name == plugin), None)
    return None if score is None else np.broadcast_to(score, nodes.size).tolist()
