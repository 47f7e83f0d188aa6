from scheduler.framework.plugin import Gate
from scheduler.objects.pod import Pod


class SchedulingGates(Gate):
    points = ("preEnqueue",)

    def admits(self, pod: Pod) -> bool:
        return not pod.spec.scheduling_gates
