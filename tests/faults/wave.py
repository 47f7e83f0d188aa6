"""A backlog with preemption that can be stopped in its middle, and the check that follows it.

Each of six nodes is filled by a protected pod and two victims, `a` and `b`. Three preemptors need
both victims of a node each, which leaves them nodes for a second set. The protected pod has the
lowest priority, so only its toleration saves it. Beside them, 40 pods compete for 36 GPUs.
"""

from tests.builders import node, pod, priority_class
from tests.faults.witness import evicted, name_of, node_of
from tests.rig import SLOW_TO_STOP, eventually
from tests.rig.api import concurrently

PATIENCE = 90
SHORT_LEASE = {
    "leaderElection": {"leaseDuration": "6s", "renewDeadline": "4s", "retryPeriod": "500ms"}
}
# It outlasts any test, so a standby that leads was handed the Lease.
LONG_LEASE = {"leaderElection": {"leaseDuration": "20m", "renewDeadline": "10m"}}
CLASSES = [
    priority_class("protected", 1, minimum=1000, seconds=3600),
    priority_class("batch", 10),
    priority_class("urgent", 100),
]
# The writes of a preemption, at one of which it is stopped: verb, path and condition.
STEPS = {
    "nomination": ("PATCH", r"urgent-\d/status$", lambda request: "status" in request.body),
    "mark": ("PATCH", r"n\d-b/status$", lambda request: "status" in request.body),
    "deletion": ("DELETE", "-b$", lambda request: not request.body["dryRun"]),
}


def leads(replica):
    return replica.metric("leader_election_master_status") == 1


def logged(replica, event):
    return event in [line["event"] for line in replica.logs]


def soon(check):
    __tracebackhide__ = True
    return eventually(check, PATIENCE)


class Wave:
    """`replicas` are the running tenures, all behind `proxy`; `start` starts another."""

    def __init__(self, plane, proxy, witness, replicas, start, prefix="w-"):
        self.plane, self.api, self.proxy, self.witness = plane, plane.api, proxy, witness
        self.replicas, self.start, self.prefix = replicas, start, prefix
        self._nodes = [f"{prefix}n{i}" for i in range(6)]
        self._labels = {"wave": f"{prefix}nodes"}
        witness.add_nodes(*(node(name, cpu=3, gpu=6, labels=self._labels) for name in self._nodes))
        self.api.create_many(
            self.pod(f"n{i}-{role}", cpu=1, node=name, priority_class=its_class)
            for i, name in enumerate(self._nodes)
            for role, its_class in {"protected": "protected", "a": "batch", "b": "batch"}.items()
        )

    def pod(self, name, **fields):
        # Evicted pods stay until the end, so that their preemptors have time to be tempted.
        return pod(
            self.prefix + name,
            annotations=SLOW_TO_STOP | {"note": "é, € and 🚀"},
            terminationGracePeriodSeconds=600,
            nodeSelector=self._labels,
            **fields,
        )

    def _submit(self, preemptors, backlog):
        self.api.create_many(self.pod(f"job-{i}", gpu=1) for i in backlog)
        self.api.create(
            *(self.pod(f"urgent-{i}", cpu=2, priority_class="urgent") for i in preemptors)
        )

    def _pods(self, role=""):
        return self.witness.pods(self.prefix + role)

    def _bound(self, role):
        return [pod for pod in self._pods(role) if node_of(pod) in self.witness.nodes]

    def midway(self, step="deletion"):
        """Run until 16 pods are bound, and four Bindings and two preemptions are on the wire."""
        verb, path, when = STEPS[step]
        self.bindings = self.proxy.hold("POST", "job-[0-3]/binding$", None)
        self.preemptions = self.proxy.hold(verb, path, None, when)
        self._submit([0, 1], range(20))
        soon(lambda: len({each.path for each in self.bindings.caught}) == 4)
        soon(lambda: len({each.path for each in self.preemptions.caught}) == 2)
        soon(lambda: len(self._bound("job")) == 16)
        soon(lambda: sum(map(evicted, self._pods())) == (2 if step == "deletion" else 0))

    def half_emptied(self):
        """The nodes whose victim `a` is terminating, while the deletion of `b` is on the wire."""
        return [node_of(pod) for pod in self._pods() if evicted(pod)]

    def deliver(self):
        self.bindings.release()
        self.preemptions.release()

    def lose(self):
        self.bindings.discard()
        self.preemptions.discard()

    def submit_rest(self):
        self._submit([2], range(20, 40))

    def _served(self):
        """Every preemptor has its victims going, and every pod that fits is bound."""
        assert len(self._pods("job")) == 40
        assert self.witness.stranded(self.prefix) == []
        going = [node_of(pod) for pod in self._bound("n") if evicted(pod)]
        homes = {pod["status"].get("nominatedNodeName") for pod in self._pods("urgent")}
        return [going.count(home) for home in homes] == [2, 2, 2]

    def check(self):
        """Let the victims go, and assert all that must hold after any fault. May be repeated."""
        violations = self.witness.violations
        if not self._bound("urgent"):
            soon(lambda: violations or self._served())
            concurrently(self._delete, filter(evicted, self._pods()))
        soon(lambda: violations or len(self._bound("urgent")) == 3)
        soon(lambda: not self.witness.stranded(self.prefix))
        assert violations == []
        for replica in self.replicas:
            replica.wait_until_ready()
        complaints = [line for each in self.replicas for line in each.logs if "exception" in line]
        assert complaints == []

    def remove(self):
        for name in self._nodes:
            self.witness.nodes.pop(name, None)
            self.api.delete("Node", name)
        concurrently(self._delete, self._pods())

    def _delete(self, pod):
        self.api.delete("Pod", name_of(pod), grace=0)
