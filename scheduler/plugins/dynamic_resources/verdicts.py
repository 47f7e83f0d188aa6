"""Which devices a CEL expression matches, found out as they are wanted and as time allows."""

from collections import OrderedDict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.store import Store
from scheduler.cluster.table import Mask, Table
from scheduler.objects.devices import DEVICE_CLASSES, TAINT_RULES, DeviceClass, TaintRule, Traits
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError, compiled
from scheduler.plugins.dynamic_resources.inventory import Stock, grown

# In one pod.
MOST_EXPRESSIONS = 256
# What it costs to look at a device, to hand CEL one of its attributes, and to compile a character.
ROW_COST, _ENTRY_COST, _CHARACTER_COST = 8, 5, 20
_MOST_TRAITS = 512


@dataclass(slots=True)
class Budget:
    """The work left to an attempt, in microseconds at most. Work begins only while some is left."""

    left: float


class SelectorResult(IntEnum):
    UNJUDGED = 0
    NO = 1
    YES = 2
    FAILED = 3


class Verdicts:
    """Making one may raise SelectorError."""

    def __init__(self, devices: Table[Stock], expression: str) -> None:
        self._devices, self._selector = devices, compiled(expression)
        self._version = devices.version
        self._by_row = np.zeros(len(devices.items), np.int8)
        # Devices that differ only in what the selector cannot see are judged once.
        self._by_traits: dict[Traits, SelectorResult] = {}
        self.error = ""

    def of(self, traits: Traits, budget: Budget) -> SelectorResult:
        budget.left -= ROW_COST
        traits = self._selector.relevant(traits)
        if (verdict := self._by_traits.get(traits)) is None:
            budget.left -= self._selector.cost + _ENTRY_COST * len(
                traits.attributes + traits.capacity
            )
            try:
                verdict = (
                    SelectorResult.YES if self._selector.matches(traits) else SelectorResult.NO
                )
            except SelectorError as error:
                verdict, self.error = SelectorResult.FAILED, str(error)
            if len(self._by_traits) >= _MOST_TRAITS:
                self._by_traits.clear()
            self._by_traits[traits] = verdict
        return verdict

    def by_row(self, wanted: Mask, budget: Budget) -> NDArray[np.int8]:
        devices = self._devices
        if self._version != devices.version:
            self._by_row = grown(self._by_row, len(devices.items))
            self._by_row[np.array(devices.changed_since(self._version))] = SelectorResult.UNJUDGED
            self._version = devices.version
        for row in np.flatnonzero(wanted & (self._by_row == SelectorResult.UNJUDGED.value)):
            if budget.left <= 0:
                break
            self._by_row[row] = self.of(devices[row].device.traits, budget)
        return self._by_row


class VerdictCache:
    """The verdicts of recent expressions. Claims cannot push out those of classes and rules."""

    def __init__(self, store: Store, devices: Table[Stock]) -> None:
        self._store, self._devices = store, devices
        self._known: OrderedDict[str, Verdicts] = OrderedDict()

    def get(self, expression: str, budget: Budget) -> Verdicts | None:
        """None if there is no time to compile it. Raises SelectorError."""
        if expression not in self._known:
            if budget.left <= 0:
                return None
            self._known[expression] = Verdicts(self._devices, expression)
            budget.left -= _CHARACTER_COST * (len(expression) + 50)
            self._trim()
        self._known.move_to_end(expression)
        return self._known[expression]

    def _trim(self) -> None:
        of_classes = self._store.derived(DEVICE_CLASSES, _of_classes)
        of_rules = self._store.derived(TAINT_RULES, _of_rules)
        while len(self._known) > 2 * MOST_EXPRESSIONS + len(of_classes) + len(of_rules):
            del self._known[next(x for x in self._known if not (x in of_classes or x in of_rules))]


def _of_classes(classes: dict[str, DeviceClass]) -> set[str]:
    return {x.cel.expression for each in classes.values() for x in each.selectors}


def _of_rules(rules: dict[str, TaintRule]) -> set[str]:
    selectors = filter(None, (each.selector for each in rules.values()))
    return {x.cel.expression for each in selectors for x in each.selectors}
