"""The part of a seed's story that is about volumes and devices. It stands in for controllers."""

from itertools import count

from scheduler.objects.volumes import BIND_COMPLETED, SELECTED_NODE
from tests.builders import HOSTNAME, claims, on_nodes, volume, volume_claim
from tests.parity import listed, random_devices, random_volumes
from tests.parity.store import CLAIM, LISTED, PV, PVC, WRITTEN, name_of

_MOST_UNUSED = 12


class Claims:
    def __init__(self, dice, pair):
        self._dice, self._pair, self._store, self._serials = dice, pair, pair.store, count(1)
        pair.provide = self._provide

    def _own(self, kind):
        return [each for each in self._store.all(kind) if name_of(each) != "idle"]

    def change_listed(self):
        dice, store, fresh = self._dice, self._store, []
        if dice.volumes:
            self._restock()
            fresh += random_volumes.random_storage(dice, [name_of(x) for x in self._own(PV)])
        if dice.devices:
            fresh += random_devices.random_inventory(dice)
        for old in (each for kind in LISTED for each in store.all(kind)):
            store.delete(old)
        for each in fresh:
            store.create(each)

    def _restock(self):
        free = [each for each in self._own(PV) if "claimRef" not in each["spec"]]
        for _ in range(len(free), 8 + len(self._dice.node_names)):
            self._store.create(random_volumes.random_volume(self._dice, next(self._serials)))

    def equip(self, pod):
        """Give a new pod claims, old and new."""
        dice, namespace = self._dice, pod["metadata"]["namespace"]

        def names(kind, make, amount):
            old = [
                name_of(each)
                for each in self._own(kind)
                if each["metadata"]["namespace"] == namespace
                and "ownerReferences" not in each["metadata"]
            ]
            drawn = (
                dice.choice(old) if old and dice.chance(0.35) else name_of(make(namespace))
                for _ in range(amount)
            )
            return list(dict.fromkeys(drawn))

        if dice.volumes and dice.chance(0.65 if dice.devices else 0.95):
            mounted = names(PVC, self._volume_claim, dice.choice([0, 1, 1, 1, 1, 2, 2, 3]))
            pod["spec"]["volumes"] = random_volumes.random_mounts(dice, mounted)
        if dice.devices and "nodeName" not in pod["spec"] and dice.chance(0.95):
            named = names(CLAIM, self._resource_claim, dice.choice([0, 1, 1, 1, 2]))
            own = ["own"] * (not named or dice.chance(0.1))
            pod["spec"]["resourceClaims"] = claims(*named, templates=own)
        return pod

    def _volume_claim(self, namespace):
        dice, store, serial = self._dice, self._store, next(self._serials)
        name, reference = f"c{serial}", {"namespace": namespace, "name": f"c{serial}"}
        if dice.chance(0.4):
            if dice.chance(0.98):
                store.create(random_volumes.random_volume(dice, serial, claimRef=reference))
            return store.create(random_volumes.bound_claim(dice, name, namespace, f"v{serial}"))
        sizes = [dice.choice(self._own(PV))["spec"]["capacity"]["storage"]]
        claim = store.create(random_volumes.unbound_claim(dice, name, namespace, sizes))
        if dice.chance(0.2):
            reference["uid"] = dice.maybe(claim["metadata"]["uid"], "stale")
            store.create(random_volumes.random_volume(dice, serial, claimRef=reference))
        return claim

    def _resource_claim(self, namespace):
        dice, name = self._dice, f"c{next(self._serials)}"
        if dice.chance(0.12) and (slices := self._store.all("ResourceSlice")):
            made = random_devices.allocated_claim(dice, name, namespace, slices)
            if not listed.shares_a_device(made, self._pair):
                return self._store.create(made)
        return self._store.create(random_devices.random_claim(dice, name, namespace))

    def _provide(self, pod):
        """Make the claims for which a pod has templates."""
        store, (name, namespace, uid) = (
            self._store,
            map(pod["metadata"].get, ("name", "namespace", "uid")),
        )
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
        made = [
            volume_claim(f"{name}-{each['name']}", metadata={"namespace": namespace}) | template
            for each in pod["spec"].get("volumes", [])
            if "ephemeral" in each
            for template in [{"spec": each["ephemeral"]["volumeClaimTemplate"]["spec"]}]
        ]
        if any(each["name"] == "own" for each in pod["spec"].get("resourceClaims", [])):
            made.append(random_devices.random_claim(self._dice, name, namespace))
            statuses = [{"name": "own", "resourceClaimName": name}]
            store.set(pod, "/status/resourceClaimStatuses", statuses)
        for claim in made:
            if old := store.get(claim["kind"], name_of(claim)):
                store.delete(old)
            claim["metadata"]["ownerReferences"] = [owner]
            store.create(claim)

    def change(self):
        dice, store, pods = self._dice, self._store, self._pair.pods()
        alive = {"1", *(each["metadata"]["uid"] for each in pods)}
        for claim in self._own(CLAIM):
            holders = claim["status"].get("reservedFor", [])
            if (staying := [each for each in holders if each["uid"] in alive]) != holders:
                status = claim["status"] | {"reservedFor": staying}
                store.set(claim, "/status", status if staying else {})
        used = {name for pod in pods for name in _claim_names(pod)}
        for kind in (PVC, CLAIM):
            unused = [each for each in self._own(kind) if name_of(each) not in used]
            for claim in unused[:-_MOST_UNUSED]:
                store.delete(claim)
        for each in self._own(PV):
            reference = each["spec"].get("claimRef")
            if reference and not store.get(PVC, reference["name"]):
                store.delete(each)
        if dice.volumes:
            self._restock()
            if dice.chance(0.15):
                doomed = dice.choice(self._own(dice.choice([PV, PV, PVC])) or self._own(PV))
                if dice.chance(0.5) or "deletionTimestamp" in doomed["metadata"]:
                    store.delete(doomed)
                else:
                    store.terminate(store.set(doomed, "/metadata/finalizers", ["example.com/stay"]))

    def undo(self, before):
        """Take back what kube-scheduler wrote, in which there is chance."""
        store = self._store
        for old in (each for kind in WRITTEN for each in before[kind] if name_of(each) != "idle"):
            if (new := store.get(old["kind"], name_of(old))) == old:
                continue
            if old["kind"] == PV:
                store.set(new, "/spec", old["spec"])
            elif old["kind"] == PVC:
                store.set(new, "/metadata/annotations", old["metadata"].get("annotations", {}))
            else:
                store.set(new, "/status", old["status"])

    def fulfil(self, pod, decision):
        """Write what tenure would, and bind the pod's volumes."""
        store, consumer = self._store, {"resource": "pods", "name": name_of(pod)}
        for name, (volume_name, _) in decision.volumes.items():
            claim = store.get(PVC, name)
            reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
            if volume_name:
                store.set(store.get(PV, volume_name), "/spec/claimRef", reference)
            elif self._dice.chance(0.3):  # The provisioner is slow.
                marks = claim["metadata"].get("annotations", {}) | {SELECTED_NODE: decision.node}
                store.set(claim, "/metadata/annotations", marks)
                continue
            else:
                volume_name, nodes = f"for-{name}", on_nodes(HOSTNAME, decision.node)
                store.create(volume(volume_name, "made", nodes=nodes, claimRef=reference))
            store.set(claim, "/spec/volumeName", volume_name)
            marks = claim["metadata"].get("annotations", {}) | {BIND_COMPLETED: "yes"}
            store.set(claim, "/metadata/annotations", marks)
        for name, allocation in decision.allocations.items():
            status = store.get(CLAIM, name)["status"]
            holders = [*status.get("reservedFor", []), consumer | {"uid": pod["metadata"]["uid"]}]
            status = {"allocation": allocation | listed.STAMP} | status | {"reservedFor": holders}
            store.set(store.get(CLAIM, name), "/status", status)
        if "nodeName" not in pod["spec"]:
            store.bind(pod, decision.node)


def _claim_names(pod):
    yield name_of(pod)
    yield from (each.get("resourceClaimName") for each in pod["spec"].get("resourceClaims", []))
    for each in pod["spec"].get("volumes", []):
        named = each.get("persistentVolumeClaim", {}).get("claimName")
        yield named or f"{name_of(pod)}-{each['name']}"
