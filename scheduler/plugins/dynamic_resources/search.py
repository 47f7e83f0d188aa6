"""Chooses devices for a pod's requests on one node. It is exhaustive, up to a number of steps."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

# What a claim's status can hold.
MOST_PER_CLAIM = 32
MOST_STEPS = 20_000


class Option(NamedTuple):
    """One way to meet a request."""

    # Its place among all options of the pod.
    number: int
    claim: int
    # None for all devices that match.
    amount: int | None
    admin: bool
    # The places of the constraints that it is under.
    constraints: tuple[int, ...]


class Candidate(NamedTuple):
    """All that matters of a device here, so equal ones can stand in for each other."""

    # For each option, whether it matches.
    matches: tuple[bool, ...]
    taken: bool
    # For each constraint, its value of the attribute, or None.
    attributes: tuple[Hashable, ...]


class Choice(NamedTuple):
    option: Option
    # Its place among the candidates.
    device: int


class TooHardError(Exception):
    pass


class Search:
    def __init__(self, requests: Sequence[Sequence[Option]], devices: Sequence[Candidate]) -> None:
        self._requests, self._devices = requests, devices
        self.steps = 0

    def run(self) -> tuple[Choice, ...] | None:
        """Earlier alternatives and earlier devices are preferred. Raises TooHardError."""
        return next(self._meet(0, (), {}), None)

    def _meet(
        self, request: int, chosen: tuple[Choice, ...], values: dict[int, Hashable]
    ) -> Iterator[tuple[Choice, ...]]:
        """`values` has what the choices so far have made of each constraint's attribute."""
        if request == len(self._requests):
            yield chosen
            return
        for option in self._requests[request]:
            own = [each.device for each in chosen if each.option.claim == option.claim]
            gone = set(own) if option.admin else {each.device for each in chosen}
            matching = [i for i, each in enumerate(self._devices) if each.matches[option.number]]
            free = [
                i
                for i in matching
                if i not in gone and (option.admin or not self._devices[i].taken)
            ]
            self._step(len(self._devices) // 8)
            amount = len(matching) if option.amount is None else option.amount
            if 0 < amount <= MOST_PER_CLAIM - len(own):
                for picked, fixed in self._pick(option, free, amount, values):
                    more = tuple(Choice(option, i) for i in picked)
                    yield from self._meet(request + 1, chosen + more, fixed)

    def _pick(
        self, option: Option, free: list[int], amount: int, values: dict[int, Hashable]
    ) -> Iterator[tuple[tuple[int, ...], dict[int, Hashable]]]:
        if not amount:
            yield (), values
            return
        tried: set[Candidate] = set()
        for place, i in enumerate(free[: max(0, len(free) - amount + 1)]):
            device = self._devices[i]
            if device in tried:
                continue
            own = {each: device.attributes[each] for each in option.constraints}
            if None not in own.values() and own | values == values | own:
                # Whatever has an equal of an earlier first device was tried with that one.
                rest = [
                    j
                    for j in free[place + 1 :]
                    if self._devices[j] not in tried
                    and all(self._devices[j].attributes[each] == own[each] for each in own)
                ]
                self._step(1 + len(free) // 4)
                for others, fixed in self._pick(option, rest, amount - 1, values | own):
                    yield (i, *others), fixed
            tried.add(device)

    def _step(self, steps: int) -> None:
        self.steps += steps + 1
        if self.steps > MOST_STEPS:
            raise TooHardError
