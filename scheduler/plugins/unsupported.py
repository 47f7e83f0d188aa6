"""What tenure cannot judge. A pod that needs it stays Pending, and is told which field is why."""

from scheduler.framework.decision import Diagnosis, Reason, Unschedulable
from scheduler.framework.points import Admit, Filter, UnsupportedError
from scheduler.framework.unit import Unit
from scheduler.objects.groups.pod_group import LABEL, POD_GROUPS
from scheduler.objects.pod import Pod


class Unsupported(Admit, Filter):
    points = ("filter",)

    def admit(self, unit: Unit) -> Unit | Unschedulable:
        pod = unit.pods[0]
        if mark := pod.spec.gang_mark:
            why = str(
                UnsupportedError(self, f"{mark}; pods join a PodGroup with the label {LABEL}")
            )
        elif pod.group and not any(POD_GROUPS in each.reads for each in unit.profile.admitters):
            why = f"the label {LABEL} needs Coscheduling, which the profile disables"
        else:
            return unit
        return Unschedulable(unit, Diagnosis(why, self.cluster.node_count, Reason.UNSUPPORTED))

    def filter(self, pod: Pod) -> None:
        if fields := pod.spec.unsupported:
            raise UnsupportedError(self, ", ".join(fields))
