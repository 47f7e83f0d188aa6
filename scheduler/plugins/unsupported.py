"""What tenure cannot judge. A pod that needs it stays Pending, and is told which field is why."""

from scheduler.framework.decision import Diagnosis, Reason, Unschedulable
from scheduler.framework.points import Admit, Filter, UnsupportedError
from scheduler.framework.unit import Unit
from scheduler.objects.groups.annotations import SIZE
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.objects.job import JOBS, job_of
from scheduler.objects.pod import Pod


class Unsupported(Admit, Filter):
    points = ("filter",)

    def admit(self, unit: Unit) -> Unit | Unschedulable:
        if not (why := self._on_its_gang(unit)):
            return unit
        return Unschedulable(unit, Diagnosis(why, self.cluster.node_count, Reason.UNSUPPORTED))

    def _on_its_gang(self, unit: Unit) -> str:
        pod, terms = unit.pods[0], unit.pods[0].spec.gang
        if pod.group and not (terms and terms.implied):
            gathers = any(POD_GROUPS in each.reads for each in unit.profile.admitters)
            return "" if gathers else "its gang needs Coscheduling, which the profile disables"
        job = job_of(pod, self.cluster.objects(JOBS)) if pod.controller and not pod.group else None
        if job and job.has_gang_size and job.parallelism > 1:
            return f"its Job has the annotation {SIZE}, which belongs in the Job's pod template"
        return pod.spec.gang_problem

    def filter(self, pod: Pod) -> None:
        if fields := pod.spec.unsupported:
            raise UnsupportedError(self, ", ".join(fields))
