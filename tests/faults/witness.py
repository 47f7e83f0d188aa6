"""A watch of the pods that shares nothing with tenure, and judges every change as it happens."""

import threading
import time
from collections import Counter
from datetime import datetime

from tests.rig.api import ApiError, Unreachable

# Labels a pod that an admission policy guards.
REFUSED = "refused"
# As documented: a victim is waited for until so long past its grace period.
OVERSTAY = 30


def name_of(pod):
    return pod["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def evicted(pod):
    """Tests delete without a grace period, and tenure with one."""
    return bool(pod["metadata"].get("deletionGracePeriodSeconds"))


def _amounts(quantities):
    return Counter({name: int(amount) for name, amount in quantities.items() if name != "memory"})


def _requests(pod):
    return _amounts(pod["spec"]["containers"][0]["resources"]["requests"])


def _can_go(pod):
    metadata = pod["metadata"]
    if deadline := metadata.get("deletionTimestamp"):
        return time.time() < datetime.fromisoformat(deadline).timestamp() + OVERSTAY
    refused = REFUSED in metadata.get("labels", {})
    return pod["spec"].get("priorityClassName") == "batch" and not refused


class Follower:
    """Watches for the length of a `with` block, and has a subclass `_judge` each change."""

    def __init__(self, api, namespace="default"):
        self._api, self._namespace = api, namespace
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="witness", daemon=True)
        self._pods = {}  # By UID.
        self.violations = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def pods(self, prefix=""):
        assert self._thread.is_alive()
        return [pod for pod in list(self._pods.values()) if name_of(pod).startswith(prefix)]

    def _run(self):
        while not self._stopped.is_set():
            try:
                self._follow()
            except (ApiError, Unreachable):
                time.sleep(0.05)

    def _follow(self):
        # A restart of the API server leaves a gap. Evicted pods linger, so the list shows them.
        listed = self._api.request("GET", self._api.path("Pod", namespace=self._namespace))
        before, self._pods = self._pods, {pod["metadata"]["uid"]: pod for pod in listed["items"]}
        for uid, pod in self._pods.items():
            self._judge(before.get(uid), pod)
        version = listed["metadata"]["resourceVersion"]
        while not self._stopped.is_set():
            for change, pod in self._api.watch("Pod", version, 5, self._namespace):
                uid, version = pod["metadata"]["uid"], pod["metadata"]["resourceVersion"]
                if change == "DELETED":
                    self._pods.pop(uid, None)
                else:
                    # Judged first, so that whoever sees a change finds its verdict too.
                    self._judge(self._pods.get(uid), pod)
                    self._pods[uid] = pod


class Witness(Follower):
    """Only pods of the class `batch` may be evicted."""

    def __init__(self, api):
        super().__init__(api)
        self._taken = {}  # By a preemptor's UID, the node where it last took victims.
        self.nodes = {}  # What each node offers. Whoever deletes one takes it out.

    def add_nodes(self, *nodes):
        for node in nodes:
            self.nodes[name_of(node)] = _amounts(node["status"]["allocatable"])
        self._api.create_many(nodes)

    def stranded(self, prefix=""):
        """The pending pods that fit somewhere as things stand."""
        return [
            name_of(pod)
            for pod in self.pods(prefix)
            if not node_of(pod) and any(self._fits(pod, self._on(n), n) for n in list(self.nodes))
        ]

    def _on(self, node):
        running = (pod for pod in self.pods() if pod["status"]["phase"] != "Failed")
        return [pod for pod in running if node_of(pod) == node]

    def _fits(self, pod, others, node):
        return sum(map(_requests, others), _requests(pod)) <= self.nodes.get(node, Counter())

    def _judge(self, old, pod):
        name, node = name_of(pod), node_of(pod)
        if node not in self.nodes:
            return
        if not (old and node_of(old)):
            others = [other for other in self._on(node) if name_of(other) != name]
            if not self._fits(pod, others, node) and node in self.nodes:
                self.violations.append(f"{name} overcommitted {node}")
        if evicted(pod) and not (old and evicted(old)):
            if pod["spec"].get("priorityClassName") != "batch":
                self.violations.append(f"{name} was evicted, although protected or in nobody's way")
            self._judge_preemptor(name, node)

    def _judge_preemptor(self, victim, node):
        pending = (pod for pod in self.pods() if not node_of(pod))
        nominees = [pod for pod in pending if pod["status"].get("nominatedNodeName") == node]
        for pod in nominees:
            first = self._taken.get(pod["metadata"]["uid"], node)
            staying = [other for other in self._on(first) if not _can_go(other)]
            if first == node or not self._fits(pod, staying, first):
                self._taken[pod["metadata"]["uid"]] = node
                return
        names = [name_of(pod) for pod in nominees]
        cause = f"{names}, whose first victims could still make room" if names else "nobody"
        self.violations.append(f"{victim} was evicted for {cause}")
