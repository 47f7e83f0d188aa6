"""What an API server makes of a pod, given a command."""

from msgspec.structs import replace

from scheduler.framework import commands
from scheduler.framework.commands import PodCommand
from scheduler.objects.meta import Condition
from scheduler.objects.pod import PREEMPTION, Pod


def applied(command: PodCommand, pod: Pod, now: float) -> Pod | None:
    """None if the command's precondition fails."""
    current = command.pod.resource_version == pod.resource_version
    match command:
        case commands.Bind(_, node_name):
            if pod.node_name or pod.terminating:
                return None
            blank = replace(pod, nominated_node_name="", scheduled_condition=None)
            return replace(blank, scheduler_annotations=None).bound_to(node_name, now)
        case commands.SetStatus() | commands.UnmarkVictim() if not current:
            return None
        case commands.SetStatus(_, reason, message, node_name, annotations):
            told = Condition("PodScheduled", "False", reason, message)
            merged = {**(pod.scheduler_annotations or {}), **annotations}
            return replace(
                pod,
                scheduled_condition=told if reason else pod.scheduled_condition,
                nominated_node_name=node_name,
                scheduler_annotations={k: v for k, v in merged.items() if v is not None},
            )
        case commands.MarkVictim(_, preemptor, _, members):
            by = preemptor.spec.scheduler_name
            return replace(pod, disruption=PREEMPTION, preempted_by=by, preempted_members=members)
        case commands.UnmarkVictim():
            return replace(pod, disruption="", preempted_by="", preempted_members=0)
        case commands.RecordGangStart(_, started_at):
            return replace(pod, gang_started_at=started_at)
        case commands.DeleteVictim(dry_run=False) if not pod.terminating:
            return replace(pod, deleted_at=now + pod.spec.grace_seconds)
    return pod
