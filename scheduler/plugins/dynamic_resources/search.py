"""Chooses devices for a pod's requests on one node. It is exhaustive, up to a number of steps.

The devices are numbered, the preferred ones first, and a set of them is the bits of an integer.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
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
    # Those that it is under: each one's place in the claim, and its attribute.
    constraints: tuple[tuple[int, str], ...]


class Supply(NamedTuple):
    """What a node has for an option: the devices that it may take, and how many it must."""

    usable: int
    amount: int


class Choice(NamedTuple):
    option: Option
    device: int


class TooHardError(Exception):
    pass


class _State(NamedTuple):
    # The devices that the pod has so far, and those of them that the claim at hand has.
    used: int
    own: int
    # For each of that claim's constraints that has a value by now, the devices with that value.
    agreeing: dict[int, int]


def _equals(values: Sequence[Hashable]) -> Callable[[int], int]:
    """For a device, those with the same value. Nothing equals None."""
    groups: dict[Hashable, list[int]] = {}
    for device, value in enumerate(values):
        groups.setdefault(value, []).append(device)
    bits: dict[Hashable, int] = {None: 0}

    def equal(device: int) -> int:
        if (value := values[device]) not in bits:
            bits[value] = sum([1 << each for each in groups[value]])
        return bits[value]

    return equal


def _first(devices: int) -> int:
    return (devices & -devices).bit_length() - 1


class DeviceSearch:
    def __init__(
        self,
        requests: Sequence[Sequence[Option]],
        supplies: Sequence[Supply],
        sorts: Sequence[Hashable],
        attribute: Callable[[str], Sequence[Hashable]],
    ) -> None:
        """Devices of one sort can stand in for each other. `attribute` gives each one's value."""
        self._requests, self._supplies, self._attribute = requests, supplies, attribute
        self._size, self._same_sort = len(sorts), _equals(sorts)
        self._same_value: dict[str, Callable[[int], int]] = {}
        self.steps = 0

    def run(self) -> tuple[Choice, ...] | None:
        """Earlier alternatives and earlier devices are preferred. Raises TooHardError."""
        start = _State(0, 0, {})
        hopeful = self._enough() and all(self._possible(each, start) for each in self._requests)
        return next(self._meet(0, start), None) if hopeful else None

    def _enough(self) -> bool:
        """Whether there are as many devices as the requests need between them."""
        usable = needed = 0
        for request in self._requests:
            supplies = [self._supplies[each.number] for each in request if not each.admin]
            needed += min((each.amount for each in supplies), default=0)
            for each in supplies:
                usable |= each.usable
        return needed <= usable.bit_count()

    def _free(self, option: Option, state: _State) -> int:
        """The devices that it may still take, or none if they would not do."""
        self._step(len(option.constraints) // 4)
        usable, amount = self._supplies[option.number]
        free = usable & ~(state.own if option.admin else state.used)
        for place, _ in option.constraints:
            free &= state.agreeing.get(place, free)
        room = MOST_PER_CLAIM - state.own.bit_count()
        return free if 0 < amount <= min(room, free.bit_count()) else 0

    def _possible(self, request: Sequence[Option], state: _State) -> bool:
        return any(self._free(option, state) for option in request)

    def _meet(self, number: int, state: _State) -> Iterator[tuple[Choice, ...]]:
        """The ways to meet the requests from this one on."""
        if number == len(self._requests):
            yield ()
            return
        claim = self._requests[number][0].claim
        if number and claim != self._requests[number - 1][0].claim:
            state = _State(state.used, 0, {})
        # A GPU whose NIC is taken is dropped now, and not after each order of the other GPUs.
        later = self._requests[number + 1 : number + MOST_PER_CLAIM] if state.agreeing else ()
        if not all(self._possible(each, state) for each in later if each[0].claim == claim):
            return
        for option in self._requests[number]:
            free, amount = self._free(option, state), self._supplies[option.number].amount
            for picked, after in self._pick(option, free, amount, state) if free else ():
                for rest in self._meet(number + 1, after):
                    yield (*(Choice(option, device) for device in picked), *rest)

    def _pick(
        self, option: Option, free: int, amount: int, state: _State
    ) -> Iterator[tuple[tuple[int, ...], _State]]:
        if not amount:
            yield (), state
            return
        while free.bit_count() >= amount:
            self._step(len(option.constraints) // 2)
            device = _first(free)
            bit, rest, agreeing = 1 << device, free, dict(state.agreeing)
            for place, name in option.constraints:
                agreeing[place] = self._agreeing(name, device)
                rest &= agreeing[place]
            if rest:
                after = _State(state.used | bit, state.own | bit, agreeing)
                for others, last in self._pick(option, rest ^ bit, amount - 1, after):
                    yield (device, *others), last
            # Whatever has another of its sort was tried with this one.
            free &= ~self._same_sort(device)

    def _agreeing(self, name: str, device: int) -> int:
        if name not in self._same_value:
            self._step(self._size // 2)
            self._same_value[name] = _equals(self._attribute(name))
        return self._same_value[name](device)

    def _step(self, more: int) -> None:
        self.steps += 1 + more
        if self.steps > MOST_STEPS:
            raise TooHardError
