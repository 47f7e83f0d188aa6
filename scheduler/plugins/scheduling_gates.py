from scheduler.framework.points import PreEnqueue
from scheduler.objects.pod import Pod


class SchedulingGates(PreEnqueue):
    points = ("preEnqueue",)

    def pre_enqueue(self, pod: Pod) -> bool:
        return not pod.spec.scheduling_gates
