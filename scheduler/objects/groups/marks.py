"""Notices a pod that is in a group which no adapter reads."""

from scheduler.objects.groups.pod_group import LABEL
from scheduler.objects.meta import ObjectMeta

# The labels and annotations by which projects put a pod in a gang.
MARKS = frozenset(
    {
        LABEL,
        "scheduling.k8s.io/group-name",
        "scheduling.volcano.sh/group-name",
        "kueue.x-k8s.io/pod-group-name",
        "gang.scheduling.koordinator.sh/name",
        "pod-group.scheduling.sigs.k8s.io",
        "pod-group.scheduling.sigs.k8s.io/name",
        "yunikorn.apache.org/task-group-name",
        "pod-group-name",
    }
)


def foreign_mark(meta: ObjectMeta) -> str:
    """What puts a pod in a gang, unless it has the one label that tenure reads."""
    for what, given in (("label", meta.labels), ("annotation", meta.annotations)):
        if not (MARKS.isdisjoint(given) or meta.labels.get(LABEL)):
            for key in sorted(filter(given.get, MARKS)):
                return f"the {what} {key}"
    return ""
