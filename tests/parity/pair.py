"""Both schedulers on one cluster."""

from contextlib import contextmanager

from tests.parity.reference import BARRIER, Reference
from tests.parity.store import Store, name_of
from tests.parity.subject import Subject


def gated(manifest):
    return bool(manifest.get("spec", {}).get("schedulingGates"))


class Pair:
    def __init__(self, plane, store, profiles):
        self.store, self.profiles = store, profiles
        self.reference, self.subject = Reference(plane, store, profiles), Subject(profiles)
        store.listeners.append(self.subject.observe)

    def pods(self):
        return [each for each in self.store.all("Pod") if name_of(each) != name_of(BARRIER)]

    def nominees(self):
        return [each for each in self.pods() if gated(each)]

    def nominate(self, manifest, node_name):
        """Add a pod that waits for a node. Its gate keeps it from being tried out of turn."""
        self.reference.catch_up()  # A restart would forget a gated pod's nomination.
        spec = manifest["spec"] | {"schedulingGates": [{"name": "turn"}]}
        created = self.store.create(manifest | {"spec": spec})
        return self.store.set(created, "/status/nominatedNodeName", node_name)

    def offer(self, manifest):
        """Let a new pod or a nominee be scheduled. tenure sees nothing that follows from it yet."""
        self.reference.catch_up()
        if gated(manifest):
            return self.store.set(manifest, "/spec/schedulingGates", [])
        return self.store.create(manifest)


@contextmanager
def paired(plane, profiles):
    with Store(plane.api) as store:
        pair = Pair(plane, store, profiles)
        try:
            yield pair
        finally:
            pair.reference.stop()
