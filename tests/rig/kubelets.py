"""A stand-in for the kubelets of all nodes. It runs nothing and admits everything."""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from tests.rig.api import ApiError, Unreachable

RUN_SECONDS = "rig.tenure.test/run-seconds"
STOP = "rig.tenure.test/stop"
EXCEEDED = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}

SLOW_TO_STOP = {STOP: "on-release"}
"""Annotations for a pod that, once deleted, keeps running until `Kubelets.release`."""


def runs_for(seconds):
    """Annotations for a pod that succeeds by itself, up to a second later than asked."""
    return {RUN_SECONDS: str(seconds)}


class Kubelets:
    """Starts bound pods, ends them at their deadlines and removes deleted ones, in a `with`."""

    def __init__(self, api):
        self._api = api
        self._stopped = threading.Event()
        self._ends = {}  # By UID: when a pod succeeds, and the pod.
        self._deadlines = {}  # By UID: when it fails, on the wall clock, and the pod.

    def __enter__(self):
        threading.Thread(target=self._run, name="kubelets", daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def finish(self, name, namespace="default"):
        """Let a pod succeed."""
        self._set_phase(self._api.get("Pod", name, namespace), "Succeeded")

    def release(self, name, namespace="default"):
        """Let a pod that is slow to stop go: now if it is deleted, or else as soon as it is."""
        self._api.patch("Pod", name, {"metadata": {"annotations": {STOP: None}}}, namespace)

    def _run(self):
        while not self._stopped.is_set():
            try:
                self._follow()
            except (ApiError, Unreachable):
                time.sleep(0.2)  # Tests take the API server away. Start over from a list.

    def _follow(self):
        bound = {"fieldSelector": "spec.nodeName!="}
        pods = self._api.request("GET", "/api/v1/pods", **bound)
        version = pods["metadata"]["resourceVersion"]
        for pod in pods["items"]:
            self._sync(pod)
        while not self._stopped.is_set():
            for uid, (end, pod) in list(self._ends.items()):
                if end <= time.monotonic():
                    self._sync(pod)
                    del self._ends[uid]
            for uid, (deadline, pod) in list(self._deadlines.items()):
                if deadline <= time.time():
                    self._sync(pod)
                    del self._deadlines[uid]
            for change, pod in self._api.watch("Pod", version, 1, namespace=None, **bound):
                version = pod["metadata"]["resourceVersion"]
                if change != "DELETED":
                    self._sync(pod)

    def _sync(self, pod):
        if self._stopped.is_set():
            return
        try:
            self._advance(pod)
        except ApiError as error:
            # If the pod has changed or gone, the watch is about to say so.
            if error.code not in (404, 409, 422):
                raise

    def _advance(self, pod):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        annotations, uid = metadata.get("annotations", {}), metadata["uid"]
        unchanged = {"resourceVersion": metadata["resourceVersion"]}
        if "deletionTimestamp" in metadata:
            if STOP in annotations:
                return
            if phase in ("Pending", "Running"):
                self._set_phase(pod, "Failed", **unchanged)
            elif metadata["deletionGracePeriodSeconds"]:
                with suppress(ApiError):  # An admission policy may refuse.
                    self._api.delete(
                        "Pod", metadata["name"], metadata["namespace"], grace=0, uid=uid
                    )
        elif phase == "Pending":
            self._set_phase(pod, "Running", **unchanged)
        elif phase == "Running" and self._is_past_deadline(pod):
            self._set_phase(pod, "Failed", EXCEEDED, **unchanged)
        elif phase == "Running" and RUN_SECONDS in annotations:
            end, _ = self._ends.get(uid, (time.monotonic() + float(annotations[RUN_SECONDS]), pod))
            self._ends[uid] = end, pod
            if end <= time.monotonic():
                self._set_phase(pod, "Succeeded", **unchanged)

    def _is_past_deadline(self, pod):
        seconds, began = pod["spec"].get("activeDeadlineSeconds"), pod["status"].get("startTime")
        if not (seconds and began):
            return False
        deadline = datetime.fromisoformat(began).timestamp() + seconds
        self._deadlines[pod["metadata"]["uid"]] = deadline, pod
        return deadline <= time.time()

    def _set_phase(self, pod, phase, why=None, **precondition):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        conditions = {"Ready": phase == "Running"}
        if not any(each["type"] == "PodScheduled" for each in pod["status"].get("conditions", [])):
            conditions["PodScheduled"] = True  # The pod was created with a nodeName.
        status = {
            "phase": phase,
            "startTime": pod["status"].get("startTime", now),
            "conditions": [
                {"type": name, "status": str(holds), "lastTransitionTime": now}
                for name, holds in conditions.items()
            ],
        }
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        patch = {"metadata": precondition, "status": status | (why or {})}
        self._api.patch("Pod", name, patch, namespace, how="strategic", subresource="status")
