"""Both schedulers on one cluster."""

from contextlib import contextmanager

from tests.parity.reference import BARRIER, Reference
from tests.parity.store import Store, name_of
from tests.parity.subject import Subject


def gated(manifest):
    return bool(manifest.get("spec", {}).get("schedulingGates"))


def _with_gate(manifest):
    return manifest | {"spec": manifest["spec"] | {"schedulingGates": [{"name": "turn"}]}}


class Pair:
    def __init__(self, plane, store, profiles, flags):
        self.store, self.profiles = store, profiles
        self.reference, self.subject = Reference(plane, store, profiles, flags), Subject(profiles)
        store.listeners.append(self.subject.observe)
        # Called with each new pod, to make the claims for which it has templates.
        self.provide = lambda pod: None

    def create(self, manifest):
        self.provide(created := self.store.create(manifest))
        return created

    def pods(self):
        return [each for each in self.store.all("Pod") if name_of(each) != name_of(BARRIER)]

    def nominees(self):
        return [each for each in self.pods() if gated(each)]

    def nominate(self, manifest, node_name):
        """Add a pod that waits for a node. Its gate keeps it from being tried out of turn."""
        self.reference.catch_up()  # A restart would forget a gated pod's nomination.
        return self.store.set(
            self.create(_with_gate(manifest)), "/status/nominatedNodeName", node_name
        )

    def offer(self, manifest):
        """Let a new pod or a nominee be scheduled. tenure sees nothing that follows from it yet."""
        if not gated(manifest) and manifest["spec"].keys() & {"volumes", "resourceClaims"}:
            manifest = self.create(_with_gate(manifest))
        self.reference.catch_up()
        if gated(manifest):
            return self.store.set(manifest, "/spec/schedulingGates", [])
        return self.store.create(manifest)


@contextmanager
def paired(plane, profiles, *, shares=False):
    # With that gate, 1.34 crashes on some requests for several devices.
    flags = [] if shares else ["--feature-gates=DRAConsumableCapacity=false"]
    with Store(plane.api) as store:
        pair = Pair(plane, store, profiles, flags)
        try:
            yield pair
        finally:
            pair.reference.stop()
