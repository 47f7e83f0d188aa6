"""Judges what becomes of the teams' jobs by the manual, with code that tenure does not share."""

import json
import math
import time
from collections import Counter, defaultdict
from datetime import datetime

from tests.faults.teams import GPU, PER_NODE, PROTECTED_FOR, QUOTAS, RACKS, job_of
from tests.faults.witness import Follower, evicted, name_of, node_of

# In seconds: for a promised start, with the victims' grace period; and for a change to be seen.
LEEWAY, LAG = 8, 3


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _team(pod):
    return pod["metadata"]["namespace"]


def _gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])


def _note(pod, name):
    return pod["metadata"].get("annotations", {}).get(f"tenure/{name}")


def _start(pod):
    text = not node_of(pod) and json.loads(_note(pod, "hold") or "{}").get("startsBy")
    return _seconds(text) if text else 0


def _size(pod):
    return int(_note(pod, "gang-size") or 1)


def _condition(pod, kind):
    return next((x for x in pod["status"].get("conditions", []) if x["type"] == kind), {})


def _runs(pod):
    return node_of(pod) and pod["status"]["phase"] in ("Pending", "Running")


class PromiseChecker(Follower):
    """`seen` counts what it has had to judge, since a check that met nothing proves nothing."""

    def __init__(self, api):
        super().__init__(api, namespace=None)
        self.seen = Counter()
        # By job: its members' Binding times, and when each start that it was promised first showed.
        self._bound, self._promised = defaultdict(dict), defaultdict(dict)
        # By job, when it was last beyond its team's guarantee.
        self._borrowed_at = {}
        # By job, when room was first kept for it.
        self._held_at = {}

    def _teams_pods(self):
        return [pod for pod in self.pods() if _team(pod) in QUOTAS]

    def _used(self, pods, where=lambda pod: True):
        return sum(_gpus(pod) for pod in pods if _runs(pod) and where(pod))

    def _judge(self, old, pod):
        if _team(pod) not in QUOTAS:
            return
        others = [x for x in self._teams_pods() if name_of(x) != name_of(pod)]
        # A gang starts together, and its members are told a new time one by one.
        if start := max(_start(x) for x in (pod, *others) if job_of(x) == job_of(pod)):
            self._promised[job_of(pod)].setdefault(start, time.time())
        if not node_of(pod) and (_note(pod, "hold") or pod["status"].get("nominatedNodeName")):
            self._held_at.setdefault(job_of(pod), time.time())
        if node_of(pod) and not (old and node_of(old)):
            self._judge_binding(pod, others)
        if evicted(pod) and not (old and evicted(old)):
            self._judge_eviction(pod)
        self._note_borrowers([x for x in (pod, *others) if _team(x) == _team(pod)])

    def _note_borrowers(self, team):
        """Jobs count from their start, or from their hold. In doubt, the others go first."""
        starts = {job_of(x): max(self._bound[job_of(x)].values()) for x in team if _runs(x)}
        living = [x for x in team if _runs(x) or not node_of(x)]
        since = [min(y.get(job_of(x), math.inf) for y in (starts, self._held_at)) for x in living]
        for job, start in starts.items():
            before = (x for x, at in zip(living, since, strict=True) if at <= start + LAG)
            if sum(map(_gpus, before)) > QUOTAS[_team(team[0])][0]:
                self._borrowed_at[job] = time.time()

    def _judge_binding(self, pod, others):
        job, team, node = job_of(pod), _team(pod), node_of(pod)
        bound_at = _seconds(_condition(pod, "PodScheduled")["lastTransitionTime"])
        self._bound[job][name_of(pod)] = bound_at
        self.seen["Bindings"] += 1
        if self._used([pod, *others], lambda x: node_of(x) == node) > PER_NODE:
            self.violations.append(f"{name_of(pod)} overcommitted {node}")
        if self._used([pod, *others], lambda x: _team(x) == team) > QUOTAS[team][1]:
            self.violations.append(f"{name_of(pod)} took {team} past its max")
        racks = {RACKS[node_of(x)] for x in (pod, *others) if job_of(x) == job and _runs(x)}
        if _note(pod, "topology-required"):
            self.seen["members in a rack"] += 1
            if len(racks) > 1:
                self.violations.append(f"{job} spans the racks {sorted(racks)}")

    def _judge_eviction(self, pod):
        job, team, times = job_of(pod), _team(pod), self._bound[job_of(pod)].values()
        # A gang that never became whole has no protection.
        if len(times) < _size(pod):
            return
        self.seen["evictions"] += 1
        if _condition(pod, "DisruptionTarget").get("status") != "True":
            self.violations.append(f"{name_of(pod)} was evicted without a mark")
        deleted_at = _seconds(pod["metadata"]["deletionTimestamp"])
        deleted_at -= pod["metadata"]["deletionGracePeriodSeconds"]
        if deleted_at < max(times) + PROTECTED_FOR:
            self.violations.append(f"{name_of(pod)} was evicted while it was protected")
        if self._borrowed_at.get(job, 0) < deleted_at - LAG:
            self.violations.append(f"{job} was evicted while {team} guaranteed it")

    def judge_devices(self):
        """The list is of one moment, so no device may be in it twice."""
        found, nodes = Counter(), {x["metadata"]["uid"]: node_of(x) for x in self._teams_pods()}
        for claim in self._api.list("ResourceClaim", None):
            status = claim["status"]
            for result in status.get("allocation", {}).get("devices", {}).get("results", []):
                found[result["pool"], result["device"]] += 1
                for user in status.get("reservedFor", []):
                    if nodes.get(user["uid"]) not in (None, result["pool"]):
                        self.violations.append(f"{user['name']} has a device of another node")
        self.seen["devices"] += found.total()
        self.violations += [f"{device} is allocated twice" for device, n in found.items() if n > 1]

    def partial_gangs(self):
        """Those that run while a member waits, or has been evicted. None may stay so."""
        jobs = defaultdict(list)
        for pod in self._teams_pods():
            jobs[job_of(pod)].append(pod)
        return [
            job
            for job, pods in jobs.items()
            if any(_runs(x) and not evicted(x) for x in pods)
            and (len(pods) < _size(pods[0]) or any(evicted(x) or not node_of(x) for x in pods))
        ]

    def waiting(self):
        return [name_of(pod) for pod in self._teams_pods() if not node_of(pod)]

    def broken_promises(self, logs):
        """Those that a job started too late for, and for which no replica has given a cause."""
        slips, broken = defaultdict(list), []
        for line in logs:
            if line["event"] == "start slipped" and line["cause"] != "other":
                slips[line["pod"].partition("/")[2].rpartition("-")[0]].append(line)
        for job, promises in self._promised.items():
            self.seen["promises"] += len(promises)
            for start, shown_at in promises.items():
                if max(self._bound[job].values(), default=start) <= start + LEEWAY:
                    continue
                # It may have been moved forward before it slipped.
                causes = [
                    x["cause"]
                    for x in slips[job]
                    if _seconds(x["promised"]) == start
                    or (_seconds(x["promised"]) < start and _seconds(x["timestamp"]) > shown_at)
                ]
                self.seen.update(f"late for {cause}" for cause in causes[:1])
                broken += [] if causes else [(job, start)]
        return broken
