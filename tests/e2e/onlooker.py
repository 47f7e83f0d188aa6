"""What somebody with kubectl would see of pods, waiting for it where it takes time."""

from tests.rig import eventually, never

PATIENCE = 60
# Many times what tenure needs to act on an event.
A_WHILE = 1


class Onlooker:
    def __init__(self, api):
        self._api = api

    def node_of(self, name):
        """Wait until the pod is bound, and say where."""
        return eventually(lambda: self._api.node_of(name), PATIENCE)

    def told(self, name, message, reason="Unschedulable"):
        """Wait until the pod's status says exactly this."""

        def says_so():
            condition = self._api.condition(name, "PodScheduled") or {}
            assert condition.get("message") == message
            assert (condition["status"], condition["reason"]) == ("False", reason)
            return True

        eventually(says_so, PATIENCE)

    def waits(self, name, message, reason="Unschedulable"):
        """The pod is told this, and then for a while it is not bound and nobody else is evicted."""
        evicted = self.evicted()
        self.told(name, message, reason)
        never(lambda: self._api.node_of(name) or set(self.evicted()) - set(evicted), A_WHILE)

    def evicted(self):
        """The pods that are terminating. Without the `kubelets` fixture they stay so."""
        every = (each["metadata"] for each in self._api.list("Pod"))
        return [each["name"] for each in every if "deletionTimestamp" in each]

    def evicts(self, *names):
        """Wait until these pods are terminating, and see that for a while no other is."""
        eventually(lambda: set(names) <= set(self.evicted()), PATIENCE)
        never(lambda: set(self.evicted()) - set(names), A_WHILE)

    def nomination(self, name):
        return self._api.get("Pod", name)["status"].get("nominatedNodeName")

    def event(self, name, reason):
        """Wait for an Event about an object, and return the first."""
        return eventually(lambda: self._api.events(name, reason), PATIENCE)[0]
