"""The real kube-scheduler: how it is brought up to date, and how its decisions are read.

Each of its informers lags on its own, so each kind needs a barrier before a pod is offered.

- Nodes and placed pods have a handler each, which logs an event and then applies it, in order.
  So all changes have been applied once it has logged a later, idle one.
- Pending pods share a handler with the pod that is offered, and so are ahead of it.
- Volumes and claims of both kinds pass through caches that log likewise.
- The other kinds are only listed, and leave no trace. It is restarted after those change.
"""

import re
import time
from collections import Counter
from itertools import count

from tests.builders import pod, resource_claim, volume, volume_claim
from tests.parity.decision import Decision, first_sentence
from tests.parity.store import CLAIM, WRITTEN, name_of
from tests.rig import KubeScheduler
from tests.rig.control_plane import DEVICE_TAINTS_GATE, NEWER_GATES

BARRIER = pod("barrier", node="nowhere")
IDLE = [volume("idle", "idle"), volume_claim("idle"), resource_claim("idle")]
CONFIG = {
    "percentageOfNodesToScore": 100,
    "clientConnection": {"qps": -1},
    # With the first gate below, this means that no pod is tried twice.
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
}
FLAGS = (
    DEVICE_TAINTS_GATE,
    NEWER_GATES,
    # With it, 1.34 overlooks any huge pages or extended resource that a node lacks.
    "--feature-gates=DRAExtendedResource=false",
    # Without the second, a preemption is over by the time that the pod's status is written.
    "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
    "--vmodule=schedule_one=10,eventhandlers=4,preemption=2,server=3,assume_cache=10,binder=4",
)
_LINE = re.compile(r'\] "([^"]+)"(.*)')
_SCORE = re.compile(r'plugin="(\w+)" node="(\S+)" score=(\d+)')
_NODE = re.compile(r'node="(\S+)"')
_IDLE = re.compile(r'description="(?:v1\.)?(\w+)" cacheKey="(?:default/)?idle"')
_VICTIM = re.compile(r'victim="\S+/(\S+)" node="(\S+)"')


def scheduled(manifest):
    conditions = manifest["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


class Reference:
    def __init__(self, plane, store, profiles, flags=()):
        self._flags = flags
        self._plane, self._store, self._config = plane, store, CONFIG | {"profiles": profiles}
        self._process = None
        self._behind = set()
        self._beats, self._shown = count(), Counter()
        for each in (BARRIER, *IDLE):
            store.create(each)
        store.listeners.append(lambda manifest, _: self._changed(manifest))

    def _changed(self, manifest):
        if manifest["kind"] != "Pod" or "nodeName" in manifest["spec"]:
            self._behind.add(manifest["kind"])

    def catch_up(self):
        if not self._process or self._behind - {"Node", "Pod", *WRITTEN}:
            self._restart()
        behind = [each for each in IDLE if each["kind"] in self._behind]
        for each in behind:
            self.touch(each)
        for kind in (each["kind"] for each in behind):
            # Each profile has caches of its own for volumes.
            caches = 1 if kind == CLAIM else len(self._config["profiles"])
            self._wait(kind, caches * self._shown[kind])
        if "Node" in self._behind and (nodes := self._store.all("Node")):
            self.touch(nodes[0])
            self._wait("Update event for node", self._store.updates["Node"])
        if "Pod" in self._behind:
            self._logged["barrier"] = 0
            self.touch(BARRIER)
            self._wait("barrier")
        self._behind.clear()

    def touch(self, manifest):
        self._shown[manifest["kind"]] += 1
        self._store.set(manifest, "/metadata/annotations", {"beat": str(next(self._beats))})

    def _restart(self):
        self.stop()
        self._process = KubeScheduler(self._plane, self._config, *FLAGS, *self._flags)
        self._log, self._partial = self._process.log.open(), ""
        self._logged = Counter({"Update event for node": self._store.updates["Node"]})
        self._shown = Counter(WRITTEN)
        self._wait("Handlers synced")
        self._behind = set(WRITTEN)

    def stop(self):
        if self._process:
            self._process.kill()
            self._log.close()
            self._process.log.unlink()
            self._process = None

    def _read(self):
        text, _, self._partial = (self._partial + self._log.read()).rpartition("\n")
        lines = _LINE.findall(text)
        self._logged.update("barrier" if "/barrier" in rest else said for said, rest in lines)
        self._logged.update(_IDLE.findall(text))
        return lines

    def _wait(self, message, times=1):
        deadline = time.monotonic() + 90
        while self._read() or self._logged[message] < times:
            assert self._process.running, self._process.output[-4000:]
            assert time.monotonic() < deadline, f"kube-scheduler never logged {message!r}"
            time.sleep(0.001)

    def decision(self, offered):
        """Wait for the outcome in the pod's status. The log has the rest by then."""
        store, name = self._store, name_of(offered)
        undecided = ({}, scheduled(offered))
        store.follow("Pod", lambda: scheduled(store.get("Pod", name)) not in undecided)
        decided, decision = store.get("Pod", name), Decision()
        if node := decided["spec"].get("nodeName"):
            decision.node, decision.feasible = node, {node}
        else:
            decision.refusal = first_sentence(scheduled(decided)["message"])
        attempts = 0
        for said, rest in self._read():
            attempts += said == "Attempting to schedule pod"
            if said == "Plugin scored node for pod":
                plugin, node, score = _SCORE.search(rest).groups()
                decision.feasible.add(node)
                if int(score):
                    decision.scores[plugin, node] = int(score)
            elif said == "BindPodVolumes":
                assert "deadline exceeded" in scheduled(decided)["message"], decided["status"]
                decision.node, decision.refusal = _NODE.search(rest)[1], ""
                decision.feasible.add(decision.node)
            elif said == "Preemptor Pod preempted victim Pod":
                victim, decision.nominated = _VICTIM.search(rest).groups()
                decision.victims.add(victim)
        assert attempts == 1, f"kube-scheduler made {attempts} attempts for {name}"
        if offered["spec"].keys() & {"volumes", "resourceClaims"}:
            for each in IDLE:  # So that the store has seen what it wrote.
                self.touch(each)
        return decision
