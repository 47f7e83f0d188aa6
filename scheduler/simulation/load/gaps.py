"""What a result leaves open: workloads that are not simulated, and objects that are missing."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from scheduler.simulation.render.sections import Section, counted, listed


class NotSimulated(Struct, frozen=True):
    """A workload that would make pods, of which the simulation has none or not the right ones."""

    kind: str
    namespace: str
    name: str
    cause: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}".removeprefix("/")


class Assumption(Struct, frozen=True):
    """An object is missing from the input, and with it some pods might fare otherwise."""

    kind: str
    # Empty if all of its kind are missing.
    name: str
    message: str
    # As `namespace/name`.
    pods: tuple[str, ...]


class HasGaps(Protocol):
    @property
    def not_simulated(self) -> Sequence[NotSimulated]: ...
    @property
    def assumptions(self) -> Sequence[Assumption]: ...


def caveats(*results: HasGaps) -> list[str]:
    """Sentences to stand beside the headline. There are none if nothing is left open."""
    workloads, missing = (len(each.rows) for each in gap_sections(*results))
    return [
        *[f"{counted(workloads, 'workload')} not simulated."] * bool(workloads),
        *[f"The result rests on {counted(missing, 'assumption')}."] * bool(missing),
    ]


def gap_sections(*results: HasGaps) -> list[Section]:
    workloads = dict.fromkeys(each for result in results for each in result.not_simulated)
    missing: dict[tuple[str, str], set[str]] = {}
    for each in (each for result in results for each in result.assumptions):
        what = f"{each.kind} {each.name}" if each.name else f"every {each.kind}"
        missing.setdefault((what, each.message), set()).update(each.pods)
    return [
        Section(
            "Not simulated",
            columns=("kind", "name", "why"),
            rows=[(each.kind, each.key, each.cause) for each in workloads],
        ),
        Section(
            "Assumptions",
            columns=("missing from the input", "pods", "assumed"),
            rows=[(what, listed(sorted(x), 3), text) for (what, text), x in missing.items()],
        ),
    ]
