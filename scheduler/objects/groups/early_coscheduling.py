"""The labels of scheduler-plugins' first coscheduling, which had no PodGroup."""

from scheduler.objects.groups.membership import Membership, named_gang
from scheduler.objects.meta import ObjectMeta

KEYS = "pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io/min-available"


def membership(meta: ObjectMeta) -> Membership | None:
    return named_gang(meta, "coscheduling", *KEYS)
