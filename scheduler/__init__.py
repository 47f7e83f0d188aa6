"""tenure, a Kubernetes secondary scheduler that promises run time."""

from typing import TYPE_CHECKING

__all__ = ["InputError", "Outcome", "Replay", "Simulation", "Verdict", "replay"]

if TYPE_CHECKING:
    from scheduler.simulation.library import InputError, Outcome, Simulation, replay
    from scheduler.simulation.replay.record import Replay
    from scheduler.simulation.verdicts import Verdict
else:

    def __getattr__(name):
        # On first use, so that `tenure --help` need not wait for numpy.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from scheduler.simulation import library

        return getattr(library, name)
