"""A cluster's objects. Every write returns only when a watch has shown it."""

from collections import Counter

from tests.rig import ControlPlane
from tests.rig.api import concurrently
from tests.rig.control_plane import DEVICE_TAINTS, NEWER_GATES

PV, PVC, CLAIM = WRITTEN = "PersistentVolume", "PersistentVolumeClaim", "ResourceClaim"
LISTED = (
    "StorageClass",
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
    "VolumeAttachment",
    "DeviceClass",
    "ResourceSlice",
    "DeviceTaintRule",
)
KINDS = (
    "Namespace",
    "Node",
    "Service",
    "ReplicationController",
    "ReplicaSet",
    "StatefulSet",
    "PodDisruptionBudget",
    "Pod",
    *WRITTEN,
    *LISTED,
)


def control_plane():
    """No controller changes anything here, and a pod may state its own priority and overhead."""
    needless = "DefaultTolerationSeconds,LimitRanger,PodSecurity,ResourceQuota"
    needless += ",StorageObjectInUseProtection"
    return ControlPlane(
        apiserver_flags=[
            f"--disable-admission-plugins=Priority,RuntimeClass,{needless}",
            "--enable-priority-and-fairness=false",
            *DEVICE_TAINTS,
            NEWER_GATES,
        ]
    )


def name_of(manifest):
    return manifest["metadata"]["name"]


def _address(manifest):
    return manifest["kind"], name_of(manifest), manifest["metadata"].get("namespace")


class Store:
    """Knows objects by kind and name, so a name is used in one namespace only."""

    def __init__(self, api):
        self._api = api
        self._objects = {kind: {} for kind in KINDS}
        self._watches, self._versions = {}, {}
        # Each is called with every object that a watch shows, and whether it has gone.
        self.listeners = []
        self.updates = Counter()

    def all(self, kind):
        return list(self._objects[kind].values())

    def get(self, kind, name):
        return self._objects[kind].get(name)

    def create(self, manifest):
        """Create an object, with its status if it has one."""
        created = self._seen(self._api.create(manifest))
        if manifest.get("status") and manifest["kind"] != "Node":
            return self.set(created, "/status", manifest["status"])
        return created

    def set(self, manifest, path, value):
        kind, name, namespace = _address(manifest)
        patch = [{"op": "add", "path": path, "value": value}]
        part = "status" if path.startswith("/status") else None
        return self._seen(
            self._api.patch(kind, name, patch, namespace, how="json", subresource=part)
        )

    def bind(self, pod, node_name):
        kind, name, namespace = _address(pod)
        binding = {"metadata": {"name": name}, "target": {"name": node_name}}
        self._api.request("POST", self._api.path(kind, name, namespace, "binding"), binding)
        self.follow(kind, lambda: "nodeName" in self.get(kind, name)["spec"])

    def terminate(self, manifest):
        """Delete a pod, or what has a finalizer. As there is no kubelet or controller, it stays."""
        self._api.delete(*_address(manifest))
        kind, name, _ = _address(manifest)
        self.follow(kind, lambda: "deletionTimestamp" in self.get(kind, name)["metadata"])

    def _remove(self, manifest):
        kind, name, namespace = _address(manifest)
        if manifest["metadata"].get("finalizers"):
            self._api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        self._api.delete(kind, name, namespace, grace=0)

    def delete(self, manifest):
        self._remove(manifest)
        self.follow(manifest["kind"], lambda: not self.get(manifest["kind"], name_of(manifest)))

    def follow(self, kind, until):
        """Take in one kind's changes up to a point, and no further."""
        while not until():
            change, manifest = next(self._watches[kind])
            self._versions[kind] = int(manifest["metadata"]["resourceVersion"])
            self._objects[kind][name_of(manifest)] = manifest
            if change == "DELETED":
                del self._objects[kind][name_of(manifest)]
            self.updates[kind] += change == "MODIFIED"
            for listener in self.listeners:
                listener(manifest, change == "DELETED")

    def _seen(self, written):
        kind, version = written["kind"], int(written["metadata"]["resourceVersion"])
        self.follow(kind, lambda: self._versions[kind] >= version)
        return written

    def __enter__(self):
        for kind in KINDS:
            version = self._api.version(kind)
            self._versions[kind] = int(version)
            self._watches[kind] = self._api.watch(kind, version, 3600, namespace=None)
        return self

    def __exit__(self, *_):
        """Delete what was created, but for namespaces, which would need a controller."""
        for kind in KINDS[1:]:
            concurrently(self._remove, self.all(kind))
        for watch in self._watches.values():
            watch.close()
