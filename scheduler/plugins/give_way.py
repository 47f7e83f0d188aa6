from typing import Annotated

from msgspec import Meta

from scheduler.framework.plugin import Args, Courtesy


class GiveWayArgs(Args, frozen=True):
    wait_seconds: Annotated[float, Meta(gt=0, le=60)] = 4


class GiveWay(Courtesy):
    """Turns giving way to other schedulers on."""

    points = ("reserve",)
    args_type = GiveWayArgs
    args: GiveWayArgs

    @property
    def patience(self) -> float:
        return self.args.wait_seconds
