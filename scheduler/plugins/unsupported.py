"""What tenure cannot judge. A pod that needs it stays Pending, and is told which field is why."""

from scheduler.framework.plugin import UNSUPPORTED, Filter, UnschedulableError
from scheduler.objects.pod import Pod


class Unsupported(Filter):
    points = ("filter",)

    def filter(self, pod: Pod) -> None:
        if fields := pod.spec.unsupported:
            raise UnschedulableError(self, f"{UNSUPPORTED} {', '.join(fields)}")
