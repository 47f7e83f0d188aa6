"""What tenure cannot judge. A pod that needs it stays Pending, and is told which field is why."""

from scheduler.framework.plugin import Args, Filter, Plugin, UnschedulableError
from scheduler.objects.pod import Pod
from scheduler.plugins.node_resources.scoring import ShapePoint


class Unsupported(Filter):
    points = ("filter",)

    def filter(self, pod: Pod) -> None:
        if fields := pod.spec.unsupported:
            raise UnschedulableError(self, f"tenure does not support {', '.join(fields)}")


class Absent(Plugin):
    """A default plugin of kube-scheduler that does nothing here, but that a file may name."""


class VolumeRestrictions(Absent):
    points = ("preFilter", "filter")


class NodeVolumeLimits(Absent):
    points = ("preFilter", "filter")


class VolumeZone(Absent):
    points = ("preFilter", "filter")


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600
    shape: tuple[ShapePoint, ...] = ()


class VolumeBinding(Absent):
    points = ("preFilter", "filter", "preScore", "score", "reserve", "preBind")
    args_type = VolumeBindingArgs


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


class DynamicResources(Absent):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind")
    args_type = DynamicResourcesArgs
