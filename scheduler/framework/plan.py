"""Where a unit's pods go, and who has to leave for that."""

from typing import NamedTuple

from scheduler.objects.pod import Pod


class Plan(NamedTuple):
    # Each names its node. They fit in this order.
    assignments: tuple[Pod, ...]
    # Some may be terminating already.
    victims: tuple[Pod, ...] = ()

    @property
    def nodes(self) -> dict[str, str]:
        """By UID."""
        return {pod.uid: pod.node_name for pod in self.assignments}

    @property
    def running_victims(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.victims if not pod.terminating)
