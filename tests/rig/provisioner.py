"""A stand-in for a CSI provisioner. It acts when a test says so; the real controller binds."""

from tests.builders import HOSTNAME, on_nodes, volume
from tests.rig.waiting import eventually

SELECTED_NODE = "volume.kubernetes.io/selected-node"


class Provisioner:
    def __init__(self, api):
        self._api = api

    def asked(self, claim_name):
        """Wait until a scheduler has chosen a node for the claim, and say which."""

        def chosen():
            claim = self._api.get("PersistentVolumeClaim", claim_name)
            return claim and claim["metadata"].get("annotations", {}).get(SELECTED_NODE)

        return eventually(chosen)

    def provide(self, claim_name):
        """Make a volume that only the chosen node reaches."""
        nodes = on_nodes(HOSTNAME, self.asked(claim_name))
        claim = self._api.get("PersistentVolumeClaim", claim_name)
        spec, reference = (
            claim["spec"],
            {x: claim["metadata"][x] for x in ("namespace", "name", "uid")},
        )
        class_name, size = spec["storageClassName"], spec["resources"]["requests"]["storage"]
        fields = {"claimRef": reference, "accessModes": spec["accessModes"]}
        self._api.create(volume(f"for-{claim_name}", class_name, size, nodes=nodes, **fields))

    def fail(self, claim_name):
        """Ask for another node, as one does that has run out of space."""
        self.asked(claim_name)
        withdrawal = {"metadata": {"annotations": {SELECTED_NODE: None}}}
        self._api.patch("PersistentVolumeClaim", claim_name, withdrawal)
