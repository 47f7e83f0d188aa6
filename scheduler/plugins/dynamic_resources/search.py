"""Chooses devices for a pod's requests on one node. It is exhaustive, up to a number of steps.

The devices are numbered, the preferred ones first, and a set of them is the bits of an integer.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler.objects.devices import Amounts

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
    # Those that it is under: each one's place in the claim, its attribute, and if that must differ.
    constraints: tuple[tuple[int, str, bool], ...]
    # What it asks of each device's capacity.
    capacity: Amounts = ()


class Supply(NamedTuple):
    """What a node has for an option: the devices that it may take, and how many it must."""

    usable: int
    amount: int


class Cards(NamedTuple):
    """For a node with devices that are shared, or are partitions of a card."""

    shareable: int
    # Of each counter and capacity.
    left: dict[Hashable, int]
    # By device, those of its card.
    siblings: Sequence[int]
    # What an option takes of those with a device, given whether the pod has that device already.
    draw: Callable[[Option, int, bool], Iterable[tuple[Hashable, int]]]


class Choice(NamedTuple):
    option: Option
    device: int


class TooHardError(Exception):
    pass


class _State(NamedTuple):
    # The devices that the pod has so far, and those of them that the claim at hand has.
    used: int
    own: int
    # For each of that claim's constraints that has a value by now, the devices that meet it.
    agreeing: dict[int, int]
    # How many results the claim has, which may name one device twice.
    results: int
    # The devices of the cards that the pod has drawn on, and what that leaves.
    touched: int
    left: dict[Hashable, int]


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
        cards: Cards | None = None,
    ) -> None:
        """Devices of one sort can stand in for each other. `attribute` gives each one's value."""
        self._requests, self._supplies, self._attribute = requests, supplies, attribute
        self._size, self._same_sort = len(sorts), _equals(sorts)
        self._same_value: dict[str, Callable[[int], int]] = {}
        self._cards, self._shareable = cards, cards.shareable if cards else 0
        self.steps = 0

    def run(self) -> tuple[Choice, ...] | None:
        """Earlier alternatives and earlier devices are preferred. Raises TooHardError."""
        start = _State(0, 0, {}, 0, 0, self._cards.left if self._cards else {})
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
        return needed <= usable.bit_count() or bool(usable & self._shareable)

    def _free(self, option: Option, state: _State) -> int:
        """The devices that it may still take, or none if they would not do."""
        self._step(len(option.constraints) // 4)
        usable, amount = self._supplies[option.number]
        free = usable & ~(state.own if option.admin else state.used & ~self._shareable)
        for place, _, _ in option.constraints:
            free &= state.agreeing.get(place, free)
        room = MOST_PER_CLAIM - state.results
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
            state = state._replace(own=0, agreeing={}, results=0)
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
            if after := self._taking(option, device, state):
                rest = free & ~(1 << device)
                for place, _, _ in option.constraints:
                    rest &= after.agreeing[place]
                for others, last in self._pick(option, rest, amount - 1, after):
                    yield (device, *others), last
            # Whatever has another in its place was tried with this one.
            free &= ~self._equivalents(device, state)

    def _taking(self, option: Option, device: int, state: _State) -> _State | None:
        bit, agreeing, touched, left = 1 << device, dict(state.agreeing), state.touched, state.left
        for place, name, distinct in option.constraints:
            if not (same := self._agreeing(name, device)):
                return None
            agreeing[place] = agreeing.get(place, -1) & ~same if distinct else same
        if self._cards and not option.admin:
            touched, left = touched | self._cards.siblings[device], dict(left)
            self._step(len(left) // 32 + 2)
            for key, amount in self._cards.draw(option, device, bool(state.used & bit)):
                left[key] -= amount
                if left[key] < 0:
                    return None
        return _State(state.used | bit, state.own | bit, agreeing, state.results + 1, touched, left)

    def _equivalents(self, device: int, state: _State) -> int:
        """Those of its sort, on its card or, while the pod has drawn on neither, on another."""
        if not self._cards:
            return self._same_sort(device)
        elsewhere = 0 if state.touched >> device & 1 else ~state.touched
        mates = self._cards.siblings[device] & ~state.used | 1 << device
        return self._same_sort(device) & (mates | elsewhere & ~state.used)

    def _agreeing(self, name: str, device: int) -> int:
        if name not in self._same_value:
            self._step(self._size // 2)
            self._same_value[name] = _equals(self._attribute(name))
        return self._same_value[name](device)

    def _step(self, more: int) -> None:
        self.steps += 1 + more
        if self.steps > MOST_STEPS:
            raise TooHardError
