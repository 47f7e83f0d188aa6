"""Returns a cluster to how it was, so that tests can share one."""

import time
from contextlib import suppress

from tests.rig.api import ApiError, concurrently
from tests.rig.waiting import eventually

METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
ADMISSION_REFRESH_SECONDS = 1.5


class Sweeper:
    """Notes what exists now; `sweep` removes all else, whoever made it."""

    def __init__(self, api):
        self._api = api
        # Objects of a custom kind go with its CRD, so the kinds known now are enough.
        self._kinds = [kind for kind, its in api.discover().items() if "delete" in its["verbs"]]
        self._original = self._objects().keys()

    def sweep(self):
        # A controller may add an object after its owner has gone: go on until a pass finds none.
        eventually(self._pass, timeout=60)

    def _objects(self):
        def of(kind):
            items = self._api.list(kind, None, headers=METADATA_ONLY)
            return [(kind, item["metadata"]) for item in items]

        return {
            (kind, metadata["name"], metadata.get("namespace")): metadata
            for objects in concurrently(of, self._kinds)
            for kind, metadata in objects
            # Every namespace has this one, and a controller puts it back.
            if (kind, metadata["name"]) != ("ServiceAccount", "default")
        }

    def _pass(self):
        left = {key: found for key, found in self._objects().items() if key not in self._original}
        occupied = {namespace for _, _, namespace in left}

        def remove(key):
            kind, name, namespace = key
            with suppress(ApiError):  # The next pass tries again.
                # A CRD's finalizer is what removes its objects.
                if left[key].get("finalizers") and kind != "CustomResourceDefinition":
                    self._api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
                self._api.delete(kind, name, namespace, grace=0)
                if kind == "Namespace" and name not in occupied:
                    # Its controller would take five seconds.
                    path = self._api.path(kind, name, subresource="finalize")
                    self._api.request("PUT", path, {"metadata": {"name": name}})

        concurrently(remove, left)
        if any("AdmissionPolicy" in kind for kind, _, _ in left):
            time.sleep(ADMISSION_REFRESH_SECONDS)
        assert not left, f"still there: {list(left)}"
        return True
