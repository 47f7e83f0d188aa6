"""A world in which the controllers of volumes and of ResourceClaims act when a test says so."""

from tests.builders import HOSTNAME, on_nodes, volume
from tests.rig.provisioner import SELECTED_NODE
from tests.world import World


def devices_of(claim):
    allocation = claim.get("status", {}).get("allocation", {})
    return [f"{x['pool']}/{x['device']}" for x in allocation.get("devices", {}).get("results", [])]


def consumers_of(claim):
    return claim.get("status", {}).get("reservedFor", [])


def local(name, where, **fields):
    given = volume(name, "local", nodes=on_nodes(HOSTNAME, where), **fields)
    return given | {"status": {"phase": "Available"}}


class ClaimsWorld(World):
    def every(self, kind):
        return {name: each for (its, name), each in self.objects.items() if its == kind}

    def devices(self):
        """Of each claim that has any."""
        found = {name: devices_of(each) for name, each in self.every("ResourceClaim").items()}
        return {name: devices for name, devices in found.items() if devices}

    def reconcile(self):
        """Let the controllers and the engine work until neither has more to do."""
        self.run()
        while changed := [*self._released(), *self._recycled(), *self._bound()]:
            for manifest in changed:
                self._publish(manifest)
            self.run()

    def _released(self):
        living = {each["metadata"]["uid"] for each in self.every("Pod").values()}
        for claim in self.every("ResourceClaim").values():
            staying = [each for each in consumers_of(claim) if each["uid"] in living]
            if staying != consumers_of(claim):
                claim["status"] = claim["status"] | {"reservedFor": staying} if staying else {}
                yield claim

    def _recycled(self):
        for each in self.every("PersistentVolume").values():
            if reference := each["spec"].get("claimRef"):
                claim = self.objects.get(("PersistentVolumeClaim", reference["name"]))
                if not claim or claim["spec"].get("volumeName") not in (
                    None,
                    each["metadata"]["name"],
                ):
                    del each["spec"]["claimRef"]
                    yield each

    def _bound(self):
        volumes = self.every("PersistentVolume").items()
        kept = {
            x["spec"]["claimRef"]["name"]: name for name, x in volumes if "claimRef" in x["spec"]
        }
        for name, claim in self.every("PersistentVolumeClaim").items():
            marks = claim["metadata"].setdefault("annotations", {})
            if name not in kept and SELECTED_NODE in marks:
                kept[name], nodes = f"for-{name}", on_nodes(HOSTNAME, marks[SELECTED_NODE])
                reference = {x: claim["metadata"][x] for x in ("namespace", "name", "uid")}
                self.create(volume(kept[name], "made", nodes=nodes, claimRef=reference))
            if name in kept and "volumeName" not in claim["spec"]:
                claim["spec"]["volumeName"] = kept[name]
                marks["pv.kubernetes.io/bind-completed"] = "yes"
                yield claim
