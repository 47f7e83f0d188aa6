"""Counts objects as they appear, taking little of the CPU that a scheduler could have used."""

import threading
import time
from contextlib import suppress

from tests.rig.api import Unreachable

# Whole pods in JSON would be free beside tenure, for which the server encodes them anyway, and
# dear beside kube-scheduler, which reads protobuf. Metadata costs the same beside both.
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


class Tally:
    """`times` holds when objects came to match a field selector, and `names` who."""

    def __init__(self, api, kind, selector):
        self.times, self.names = [], []
        arguments = api, kind, selector, api.version(kind)
        threading.Thread(target=self._count, args=arguments, daemon=True).start()

    def _count(self, api, kind, selector, version):
        options = {"namespace": None, "headers": METADATA_ONLY, "fieldSelector": selector}
        with suppress(Unreachable):  # The run is over.
            while True:
                for change, found in api.watch(kind, version, 30, **options):
                    version = found["metadata"]["resourceVersion"]
                    if change == "ADDED":
                        self.names.append(found["metadata"]["name"])
                        self.times.append(time.monotonic())
