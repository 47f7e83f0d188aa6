"""The order of a gang's members, in which neighbours talk to each other most."""

import re

from scheduler.objects.pod import Pod

# A JobSet's pods have the first as well as the second.
_INDEX_LABELS = (
    "jobset.sigs.k8s.io/job-index",
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "apps.kubernetes.io/pod-index",
)
_ENDING = re.compile(r"-([0-9]{1,9})$")


def rank(pod: Pod) -> tuple[list[int], str]:
    indexes = [int(x) for x in map(pod.labels.get, _INDEX_LABELS) if x and x.isdecimal()]
    return indexes or [int(each) for each in _ENDING.findall(pod.name)], pod.name
