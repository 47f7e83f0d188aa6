"""On which nodes a pod's claims can be allocated, and with which devices.

Whether they can depends only on how many devices of each sort a node reaches, where a sort is all
that the search sees of a device. So the sorts are hashed and summed for each node, and one search
answers for all nodes with the same sum, for this pod and for later ones.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask
from scheduler.framework.plugin import Misfit, Remedy
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.node import Node
from scheduler.objects.resource_claims import DeviceRequest, ResourceClaim
from scheduler.plugins.dynamic_resources.inventory import Inventory, Stock, Verdict
from scheduler.plugins.dynamic_resources.search import (
    Candidate,
    Choice,
    Option,
    Search,
    TooHardError,
)

CANNOT = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"

# The work of one attempt, in about microseconds. What it has found out is kept for the next.
_BUDGET = 400_000
_STEP = 3
_MOST_ANSWERS = 50_000
_FITS, _FAILS, _TOO_HARD, _UNSEARCHED = range(4)

# By a pod's requests and a node's sum.
Answers = OrderedDict[tuple[int, int], int]


def _attribute(stock: Stock, name: str) -> Hashable:
    return dict(stock.device.traits.attributes).get(name)


def _attribute_hash(stock: Stock, name: str) -> int:
    return hash(repr(_attribute(stock, name)))


def _unsupported(stock: Stock) -> str:
    return stock.device.unsupported


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """So that different sets of them have different sums."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        numbers = (numbers ^ (numbers >> np.uint64(31))) * np.uint64(factor)
    return numbers


class Allocator:
    """Valid while the cluster stays as it is. Making one may raise SelectorError."""

    def __init__(
        self, cluster: Cluster, inventory: Inventory, claims: Sequence[ResourceClaim]
    ) -> None:
        self._cluster, self._inventory, self._claims = cluster, inventory, claims
        self._budget = _BUDGET
        self._requests: list[list[Option]] = []
        # By the option's number: its name in a result, what it asks for, and the devices for it.
        self.options: list[tuple[str, DeviceRequest]] = []
        self._matches: list[Mask] = []
        # The devices that might have served, by why they cannot.
        self._failed: dict[str, Mask] = {}
        self._unjudged = self._withheld = np.zeros(len(inventory.taken), np.bool_)
        self._attributes: list[str] = []
        for number, claim in enumerate(claims):
            self._add(number, claim)

    def _add(self, number: int, claim: ResourceClaim) -> None:
        constraints = list(enumerate(claim.spec.constraints, len(self._attributes)))
        self._attributes += [each.match_attribute for each in claim.spec.constraints]
        for request in claim.spec.requests or ():
            self._requests.append([])
            for name, asked in request.options.items():
                under = tuple(
                    place
                    for place, each in constraints
                    if not each.requests or name in each.requests or request.name in each.requests
                )
                amount = None if asked.allocation_mode == "All" else max(1, asked.count)
                option = Option(len(self.options), number, amount, asked.admin_access, under)
                self._requests[-1].append(option)
                self.options.append((name, asked))
                self._matches.append(self._select(claim, asked, option))

    def _afford(self, cost: int) -> bool:
        """The first piece of work always is, so that each attempt gets further."""
        self._budget -= cost
        return self._budget + cost > 0

    def _select(self, claim: ResourceClaim, asked: DeviceRequest, option: Option) -> Mask:
        inventory, devices = self._inventory, self._inventory.devices.all()
        wanted = devices.occupied()
        if option.amount and not option.admin:
            wanted = wanted & ~inventory.taken
        of_class = self._cluster.objects(DEVICE_CLASSES)[asked.device_class_name].selectors
        owners = {
            f"class {asked.device_class_name}": of_class,
            f"claim {claim.key}": asked.selectors,
        }
        for owner, selectors in owners.items():
            for number, selector in enumerate(selectors):
                verdicts = inventory.judge(selector.cel.expression, wanted, self._afford)
                if (failed := wanted & (verdicts == Verdict.FAILED)).any():
                    error = inventory.error_of(selector.cel.expression)
                    reason = f"{owner}: selector #{number}: CEL runtime error: {error}"
                    self._failed[reason] = failed | self._failed.get(reason, False)
                self._unjudged = self._unjudged | (wanted & (verdicts == Verdict.UNJUDGED))
                wanted = wanted & (verdicts == Verdict.YES)
        withheld = wanted & ~devices.values(_unsupported).among([""])
        self._withheld = self._withheld | withheld
        return wanted & ~withheld

    def _reaching(self, devices: Mask) -> Mask:
        if not devices.any():
            return np.zeros(len(self._cluster.nodes.items), np.bool_)
        return self._inventory.per_node(np.flatnonzero(devices)) > 0

    def _sums(self) -> NDArray[np.uint64]:
        inventory, devices = self._inventory, self._inventory.devices.all()
        rows = np.flatnonzero(np.logical_or.reduce(self._matches))
        sorts = np.ones(len(rows), np.uint64)
        for flags in (*self._matches, inventory.taken):
            sorts = sorts * np.uint64(3) + flags[rows]
        for name in self._attributes:
            sorts = _mixed(sorts) + devices.ints(_attribute_hash, name)[rows].view(np.uint64)
        return inventory.per_node(rows, _mixed(sorts))

    def _search(self, node_row: int) -> tuple[list[Stock], tuple[Choice, ...] | None]:
        inventory = self._inventory
        near = inventory.near(node_row)
        matches = zip(*(each[near].tolist() for each in self._matches), strict=True)
        found = [(row, own) for row, own in zip(near, matches, strict=True) if any(own)]
        stocks = [inventory.devices[row] for row, _ in found]
        candidates = [
            Candidate(
                own, inventory.taken[row], tuple(_attribute(stock, x) for x in self._attributes)
            )
            for (row, own), stock in zip(found, stocks, strict=True)
        ]
        search = Search(self._requests, candidates)
        try:
            return stocks, search.run()
        finally:
            self._budget -= _STEP * (search.steps + len(near))

    def _answers(self, known: Answers) -> NDArray[np.int64]:
        shape = hash((*map(tuple, self._requests), len(self._attributes)).__repr__())
        rows = np.flatnonzero(self._cluster.nodes.all().occupied())
        sums, firsts, places = np.unique(self._sums()[rows], return_index=True, return_inverse=True)
        answers = []
        for total, row in zip(sums.tolist(), rows[firsts].tolist(), strict=True):
            if (shape, total) not in known and self._budget > 0:
                try:
                    known[shape, total] = _FAILS if self._search(row)[1] is None else _FITS
                except TooHardError:
                    known[shape, total] = _TOO_HARD
                if len(known) > _MOST_ANSWERS:
                    known.popitem(last=False)
            answers.append(known.get((shape, total), _UNSEARCHED))
        found = np.full(len(self._cluster.nodes.items), _FAILS)
        found[rows] = np.array(answers, np.int64)[places]
        return found

    def misfits(self, known: Answers) -> Iterator[Misfit]:
        """For all nodes. Each fails for one reason at most."""
        if not self._requests:
            return
        # A search always gets some of the time, whatever the selectors took.
        self._budget = max(self._budget, _BUDGET // 4)
        answers, unjudged = self._answers(known), self._reaching(self._unjudged)
        failed = {reason: self._reaching(devices) for reason, devices in self._failed.items()}
        withheld, left = self._reaching(self._withheld), answers != _FITS
        if any(option.amount is None for request in self._requests for option in request):
            # All that match must be known, and to be had.
            left |= np.logical_or.reduce(
                [self._inventory.unsettled(), unjudged, withheld, *failed.values()]
            )
        for reason, nodes in failed.items():
            yield Misfit(reason, left & nodes, True, fatal=True)
            left &= ~nodes
        unfinished = left & (unjudged | (answers == _UNSEARCHED))
        yield Misfit(TIMED_OUT, unfinished, True, unfinished=True)
        left &= ~unfinished
        remedy = Remedy("the search has reached its bound", "simpler requests")
        yield Misfit(TIMED_OUT, left & (answers == _TOO_HARD), True, remedy=lambda node: remedy)
        left &= answers != _TOO_HARD
        fields = self._inventory.devices.all().values(_unsupported)
        for field in filter(None, list(fields.ids)):
            nodes = left & self._reaching(self._withheld & fields.among([field]))
            yield Misfit(
                f"node(s) had devices with {field}, which tenure does not support", nodes, True
            )
            left &= ~nodes
        yield Misfit(CANNOT, left, True, remedy=self._remedy)

    def _remedy(self, node: Node) -> Remedy:
        near = self._inventory.near(self._cluster.nodes.row(node.name))
        for option, *_ in self._requests:
            name, asked = self.options[option.number]
            matching = self._matches[option.number][near]
            free = int((matching & (~self._inventory.taken[near] | option.admin)).sum())
            wanted = option.amount or max(1, int(matching.sum()))
            if free < wanted:
                what = f"of class {asked.device_class_name} for request {name}"
                cause = f"the pod asks for {option.amount or 'all'} {what}"
                return Remedy(cause, f"{wanted - free} more free {what}", 1 - free / wanted)
        return Remedy("", "free devices that meet all requests and constraints together")

    def choose(self, node: Node) -> list[list[tuple[int, Stock]]]:
        """For each claim, its devices on a node that passes, with their options' numbers."""
        chosen: list[list[tuple[int, Stock]]] = [[] for _ in self._claims]
        if self._requests:
            stocks, choices = self._search(self._cluster.nodes.row(node.name))
            assert choices is not None
            for option, device in choices:
                chosen[option.claim].append((option.number, stocks[device]))
        return chosen
