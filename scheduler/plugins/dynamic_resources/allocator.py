"""On which nodes a pod's claims can be allocated, and with which devices.

Whether they can depends only on how many devices of each sort a node reaches, where a sort is all
that the search sees of a device. So the sorts are hashed and summed for each node, and one search
answers for all nodes with the same sum, for this pod and for later ones.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.points import FilterFailure, Remedy
from scheduler.objects.devices import DEVICE_CLASSES, Amounts, DeviceSelector
from scheduler.objects.node import Node
from scheduler.objects.resource_claims import DeviceRequest, ResourceClaim
from scheduler.plugins.dynamic_resources.cards import cards_of
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.inventory import Stock, card_of
from scheduler.plugins.dynamic_resources.occupancy import Occupancy
from scheduler.plugins.dynamic_resources.search import (
    MOST_PER_CLAIM,
    Choice,
    DeviceSearch,
    Option,
    Supply,
    TooHardError,
)
from scheduler.plugins.dynamic_resources.verdicts import (
    Budget,
    SelectorResult,
)

CANNOT = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"

_STEP_COST, _OPTION_COST, _ATTRIBUTE_COST = 4, 15, 30
_MOST_ANSWERS = 50_000
# An answer that is none of these says that the claims fit, and how early their alternatives are.
_FAILS, _TOO_HARD, _UNSEARCHED = -1, -2, -3
_MOST_ALTERNATIVES = 8


class _Candidates(NamedTuple):
    """The devices for one option. Those that are taken match only if it wants all, or may share."""

    matching: Mask
    usable: Mask
    # Those that only a taint keeps from it.
    tainted: Mask


def _attributes_hash(stock: Stock, names: frozenset[str]) -> int:
    # Python hashes -1 as it does -2.
    return hash(repr([each for each in stock.device.traits.attributes if each[0] in names]))


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _offers(stock: Stock, asked: Amounts) -> bool:
    return stock.device.consumed(asked) is not None


def _capacity(stock: Stock) -> object:
    return stock.id[0], stock.device.capacity


def _unsupported(stock: Stock) -> str:
    return stock.device.unsupported


def _has_unsupported(stock: Stock) -> bool:
    return bool(stock.device.unsupported)


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """So that different sets of them have different sums."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        numbers = (numbers ^ (numbers >> np.uint64(31))) * np.uint64(factor)
    return numbers


class Allocator:
    """Valid while the cluster stays as it is. Making one may raise SelectorError."""

    def __init__(
        self,
        devices: Devices,
        claims: Sequence[ResourceClaim],
        budget: Budget,
        occupancy: Occupancy | None = None,
    ) -> None:
        self._devices, self._claims, self._budget = devices, claims, budget
        self._occupancy = occupancy or devices.usage.now
        self._cluster, self._inventory = devices.cluster, devices.inventory
        self._requests: list[list[Option]] = []
        # By the option's number: its name in a result, what it asks for, and the devices for it.
        self.options: list[tuple[str, DeviceRequest]] = []
        self._candidates: list[_Candidates] = []
        # The devices that might have served, by why they cannot.
        self._failed: dict[str, Mask] = {}
        self._unjudged = self._withheld = np.zeros(len(self._occupancy.taken), np.bool_)
        self._of_class: dict[tuple[str, bool], Mask] = {}
        for number, claim in enumerate(claims):
            self._add(number, claim)

    def _add(self, number: int, claim: ResourceClaim) -> None:
        for request in claim.spec.requests or ():
            self._requests.append([])
            for name, asked in request.options.items():
                under = tuple(
                    (
                        place,
                        each.match_attribute or each.distinct_attribute,
                        not each.match_attribute,
                    )
                    for place, each in enumerate(claim.spec.constraints)
                    if not each.requests or name in each.requests or request.name in each.requests
                )
                amount = None if asked.allocation_mode == "All" else max(1, asked.count)
                option = Option(
                    len(self.options), number, amount, asked.admin_access, under, asked.amounts
                )
                self._requests[-1].append(option)
                self.options.append((name, asked))
                self._candidates.append(self._find(claim, asked, option))

    def _find(self, claim: ResourceClaim, asked: DeviceRequest, option: Option) -> _Candidates:
        # Before the selectors, which can do with the time that is left.
        barred = self._devices.taints.barred(asked.tolerations, self._budget)
        of_class = self._in_class(asked.device_class_name, bool(option.amount and not option.admin))
        matching = self._select(f"claim {claim.key}", asked.selectors, of_class)
        if option.capacity and matching.any():
            matching = matching & self._offering(option.capacity)
        if barred is None:
            self._unjudged = self._unjudged | matching
            matching = barred = np.zeros_like(matching)
        withheld = matching & self._inventory.devices.all().flags(_has_unsupported)
        self._withheld, matching = self._withheld | withheld, matching & ~withheld
        free = matching if option.admin else matching & ~self._occupancy.taken
        return _Candidates(matching, free & ~barred, free & barred)

    def _offering(self, asked: Amounts) -> Mask:
        """Devices with the same capacities are judged once."""
        devices = self._inventory.devices
        codes = devices.all().values(_capacity).codes
        kinds, rows = np.unique(codes, return_index=True)
        able = np.zeros(codes.max(initial=0) + 1, np.bool_)
        able[kinds] = [
            bool((x := devices.items[row]) and _offers(x, asked)) for row in rows.tolist()
        ]
        return able[codes]

    @property
    def matching(self) -> Mask:
        """The devices that any request might take."""
        found: Mask = np.any([self._unjudged, *(x.matching for x in self._candidates)], axis=0)
        return found

    def _in_class(self, name: str, only_free: bool) -> Mask:
        if (name, only_free) not in self._of_class:
            wanted = self._inventory.devices.all().occupied()
            wanted = wanted & ~self._occupancy.taken if only_free else wanted
            selectors = self._cluster.objects(DEVICE_CLASSES)[name].selectors
            self._of_class[name, only_free] = self._select(f"class {name}", selectors, wanted)
        return self._of_class[name, only_free]

    def _select(self, owner: str, selectors: Sequence[DeviceSelector], wanted: Mask) -> Mask:
        for number, selector in enumerate(selectors):
            if not wanted.any():
                break
            verdicts = self._devices.verdicts.get(selector.cel.expression, self._budget)
            if verdicts is None:
                self._unjudged = self._unjudged | wanted
                return np.zeros_like(wanted)
            by_row = verdicts.by_row(wanted, self._budget)
            if (
                verdicts.error
                and (failed := wanted & (by_row == SelectorResult.FAILED.value)).any()
            ):
                reason = f"{owner}: selector #{number}: CEL runtime error: {verdicts.error}"
                self._failed[reason] = failed | self._failed.get(reason, False)
            self._unjudged = self._unjudged | (wanted & (by_row == SelectorResult.UNJUDGED.value))
            wanted = wanted & (by_row == SelectorResult.YES.value)
        return wanted

    def _reaching(self, devices: Mask) -> Mask:
        if not devices.any():
            return np.zeros(len(self._cluster.nodes.items), np.bool_)
        return self._inventory.per_node(np.flatnonzero(devices)) > 0

    @cached_property
    def _sorts(self) -> NDArray[np.uint64]:
        """A hash of each device's sort, or 0 for one that the search need not see."""
        devices, options = self._inventory.devices.all(), list(chain(*self._requests))
        sorts, seen = np.ones(devices.size, np.uint64), np.zeros(devices.size, np.bool_)
        for option, (matching, usable, _) in zip(options, self._candidates, strict=True):
            for flags in (usable,) if option.amount else (usable, matching):
                sorts *= np.uint64(3)
                sorts += flags
                seen |= flags
        if names := frozenset(name for each in options for _, name, _ in each.constraints):
            sorts = _mixed(sorts) + devices.ints(_attributes_hash, names).view(np.uint64)
        if (states := self._occupancy.states * seen).any():
            # Two partitions are of one sort only if their cards are too.
            sorts, cards = _mixed(_mixed(sorts) + states) * seen, devices.values(card_of).codes
            sums = np.zeros(cards.max() + 1, np.uint64)
            np.add.at(sums, cards, sorts)
            sorts = _mixed(sorts) + sums[cards]
        return _mixed(sorts) * seen

    def _search(self, near: list[int]) -> tuple[list[Stock], tuple[Choice, ...] | None]:
        kept, seen = [], Counter[int]()
        for row, sort in zip(near, self._sorts[near].tolist(), strict=True):
            # One more of a sort than the claims can hold is as good as thousands.
            if sort and seen[sort] <= MOST_PER_CLAIM * len(self._claims):
                seen[sort] += 1
                kept.append(row)
        rows, stocks = np.array(kept, np.int64), [self._inventory.devices[row] for row in kept]
        supplies = [
            Supply(_bits(usable[rows]), option.amount or int(matching[rows].sum()))
            for option, (matching, usable, _) in zip(
                chain(*self._requests), self._candidates, strict=True
            )
        ]

        def attribute(name: str) -> list[Hashable]:
            self._budget.left -= _ATTRIBUTE_COST + _STEP_COST * len(stocks)
            return [dict(stock.device.traits.attributes).get(name) for stock in stocks]

        sorts, cards = self._sorts[rows].tolist(), cards_of(stocks, self._occupancy)
        search = DeviceSearch(self._requests, supplies, sorts, attribute, cards)
        try:
            return stocks, search.run()
        finally:
            self._budget.left -= _STEP_COST * (search.steps + len(near))
            self._budget.left -= _OPTION_COST * len(supplies)

    def _answer(self, node_row: int) -> int:
        try:
            choices = self._search(self._inventory.near(node_row))[1]
        except TooHardError:
            return _TOO_HARD
        met = {each.option for each in choices or ()}
        places = (x for each in self._requests for x, option in enumerate(each) if option in met)
        return _FAILS if choices is None else sum(_MOST_ALTERNATIVES - x for x in places)

    def answers(self, rows: Ints) -> Ints:
        """For these nodes, below zero where the claims do not fit. Earlier choices are higher."""
        known, shape = self._devices.answers, hash(tuple(map(tuple, self._requests)))
        seen = np.flatnonzero(self._sorts)
        totals = self._inventory.per_node(seen, self._sorts[seen])
        sums, firsts, places = np.unique(totals[rows], return_index=True, return_inverse=True)
        answers = []
        for total, row in zip(sums.tolist(), rows[firsts].tolist(), strict=True):
            if (shape, total) not in known and self._budget.left > 0:
                known[shape, total] = self._answer(row)
                if len(known) > _MOST_ANSWERS:
                    known.popitem(last=False)
            answers.append(known.get((shape, total), _UNSEARCHED))
        return np.array(answers, np.int64)[places]

    def failures(self, rows: Ints) -> Iterator[FilterFailure]:
        """Masks of all nodes, in which only these can fail. Each fails for one reason at most."""
        if not self._requests:
            return
        asked, answers = np.zeros((2, len(self._cluster.nodes.items)), np.int64)
        asked[rows], answers[rows] = True, self.answers(rows)
        unjudged = self._reaching(self._unjudged)
        failed = {reason: self._reaching(devices) for reason, devices in self._failed.items()}
        withheld, left = self._reaching(self._withheld), answers < 0
        if any(option.amount is None for request in self._requests for option in request):
            # All that match must be known, and to be had.
            left |= (asked > 0) & np.logical_or.reduce(
                [self._inventory.unsettled(), unjudged, withheld, *failed.values()]
            )
        for reason, nodes in failed.items():
            yield FilterFailure(reason, left & nodes, True, fatal=True)
            left &= ~nodes
        unfinished = left & (unjudged | (answers == _UNSEARCHED))
        yield FilterFailure(TIMED_OUT, unfinished, True, unfinished=True)
        left &= ~unfinished
        remedy = Remedy("the search has reached its bound", "simpler requests")
        yield FilterFailure(
            TIMED_OUT, left & (answers == _TOO_HARD), True, remedy=lambda node: remedy
        )
        left &= answers != _TOO_HARD
        fields = self._inventory.devices.all().values(_unsupported)
        for field in filter(None, list(fields.ids)):
            nodes = left & self._reaching(self._withheld & fields.among([field]))
            yield FilterFailure(
                f"node(s) had devices with {field}, which tenure does not support", nodes, True
            )
            left &= ~nodes
        yield FilterFailure(CANNOT, left, True, remedy=self._remedy)

    def _remedy(self, node: Node) -> Remedy:
        near = self._inventory.near(self._cluster.nodes.row(node.name))
        remedy = self._shortage(near)
        if not (taint := self._taint_among(near)):
            return remedy
        cause = f"{remedy.cause}; " * bool(remedy.cause) + f"a free device has the taint {taint}"
        return remedy._replace(
            cause=cause, change=f"{remedy.change}, or a toleration of that taint"
        )

    def _shortage(self, near: list[int]) -> Remedy:
        for option, *_ in self._requests:
            name, asked = self.options[option.number]
            matching, usable, _ = self._candidates[option.number]
            free = int(usable[near].sum())
            wanted = option.amount or max(1, int(matching[near].sum()))
            if free < wanted:
                what = f"of class {asked.device_class_name} for request {name}"
                cause = f"the pod asks for {option.amount or 'all'} {what}"
                return Remedy(cause, f"{wanted - free} more free {what}", 1 - free / wanted)
        return Remedy("", "free devices that meet all requests and constraints together")

    def _taint_among(self, rows: list[int]) -> str:
        for (_, asked), candidates in zip(self.options, self._candidates, strict=True):
            if (tainted := candidates.tainted[rows]).any():
                device = self._inventory.devices[rows[tainted.argmax()]].id
                return self._devices.taints.untolerated(device, asked.tolerations)
        return ""

    def taint_on(self, nodes: View) -> str:
        """One that keeps the pod from a free device on these nodes, in words, if any does."""
        tainted = np.logical_or.reduce([each.tainted for each in self._candidates])
        rows = nodes.numbers[self._reaching(tainted)[nodes.index]]
        return self._taint_among(self._inventory.near(rows[0])) if rows.size else ""

    def choose(self, near: list[int]) -> list[list[tuple[str, DeviceRequest, Stock]]] | None:
        """For each claim, its requests' devices from among these, the earlier the better."""
        try:
            stocks, choices = self._search(near)
        except TooHardError:
            return None
        chosen: list[list[tuple[str, DeviceRequest, Stock]]] = [[] for _ in self._claims]
        for option, device in choices or ():
            chosen[option.claim].append((*self.options[option.number], stocks[device]))
        return None if choices is None else chosen
