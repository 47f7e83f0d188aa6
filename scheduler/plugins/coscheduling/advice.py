"""What to say to a gang that cannot be tried."""

from collections.abc import Iterable

from scheduler.objects.groups import leader_worker_set
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.pod import Pod

# By the kind of a member's controller, what has it make all pods at once.
_AT_ONCE = {
    "Job": "A Job makes only spec.parallelism pods at once.",
    "StatefulSet": "A StatefulSet needs podManagementPolicy: Parallel, and as many replicas.",
    "ReplicaSet": "A Deployment needs as many replicas, and Recreate or maxSurge: 100%.",
}


def on_missing_members(group: GroupSpec, member: Pod) -> str:
    own = member.controller and leader_worker_set.LABEL not in member.labels
    at_once = _AT_ONCE.get(member.controller.kind, "") if own and member.controller else ""
    return " ".join(
        [
            "The others have not been made.",
            *filter(None, [at_once]),
            f"If they come only once these run, set {group.size_field} to the number of these.",
            "Otherwise the Events of their controller may say what refuses them.",
        ]
    )


def on_placeholders(group: GroupSpec) -> str:
    return (
        "Its placeholders stand for members that are yet to be made, which are taken to need the "
        f"same nodes. To start without them, lower {group.size_field} or minResources."
    )


def contradiction(group: GroupSpec, members: Iterable[Pod]) -> str:
    """A group's own priority would count in place of its pods', which tenure does not do."""
    for spec in (pod.spec for pod in members):
        if group.priority_class_name not in ("", spec.priority_class_name):
            field = "priorityClassName"
        elif group.priority not in (None, spec.priority):
            field = "priority"
        elif spec.may_preempt > group.may_preempt:
            field = "preemptionPolicy"
        else:
            continue
        return f"tenure does not support a spec.{field} other than its pods'; give them the same"
    return ""
