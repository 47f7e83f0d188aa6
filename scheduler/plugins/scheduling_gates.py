from scheduler.framework.plugin import Plugin
from scheduler.objects.pod import Pod


class SchedulingGates(Plugin):
    points = ("preEnqueue",)

    def admits(self, pod: Pod) -> bool:
        return not pod.spec.scheduling_gates
