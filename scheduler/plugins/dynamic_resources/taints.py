"""The taints of devices: those in their slices, and those that DeviceTaintRules add."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from scheduler.cluster.store import Store
from scheduler.cluster.table import Mask
from scheduler.objects.devices import (
    DEVICE_CLASSES,
    TAINT_RULES,
    DeviceTaint,
    DeviceToleration,
    TaintRule,
    TaintSelector,
)
from scheduler.objects.placement import repels
from scheduler.objects.resource_claims import DeviceId
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.inventory import Inventory, Stock
from scheduler.plugins.dynamic_resources.verdicts import Budget, SelectorResult, VerdictCache

Tolerations = tuple[DeviceToleration, ...]
# A driver, a pool and a device, of which those that are empty stand for any.
_Scope = tuple[str, ...]

_MOST_MASKS = 512
_SELECTOR_COST = 200


def _own(stock: Stock) -> tuple[DeviceTaint, ...]:
    return stock.device.taints


def _scope(selector: TaintSelector) -> _Scope:
    return selector.driver, selector.pool, selector.device


def _scope_of(stock: Stock, named: tuple[bool, ...]) -> _Scope:
    return tuple([name * kept for name, kept in zip(stock.id, named, strict=True)])


def _by_scope(rules: dict[str, TaintRule]) -> dict[_Scope, list[tuple[TaintRule, TaintSelector]]]:
    found = defaultdict(list)
    for _, rule in sorted(rules.items()):
        if rule.selector:
            found[_scope(rule.selector)].append((rule, rule.selector))
    return found


class DeviceTaints:
    """As in Kubernetes, a rule passes over a device on which its selector fails.

    A selector that tenure cannot compile is taken to match: a wait is better than an eviction.
    """

    def __init__(self, store: Store, inventory: Inventory, verdicts: VerdictCache) -> None:
        self._store, self._inventory, self._verdicts = store, inventory, verdicts
        self._versions: tuple[int, ...] = ()
        self._barred: dict[Tolerations, Mask] = {}

    @property
    def in_use(self) -> bool:
        own = self._inventory.devices.all().values(_own).ids
        return bool(self._store.objects[TAINT_RULES]) or any(own)

    def barred(self, tolerations: Tolerations, budget: Budget) -> Mask | None:
        """The devices that a request cannot have, or None if there was no time to find out."""
        rules, classes = self._store.table(TAINT_RULES), self._store.table(DEVICE_CLASSES)
        versions = self._inventory.devices.version, rules.version, classes.version
        if versions != self._versions or len(self._barred) > _MOST_MASKS:
            self._versions, self._barred = versions, {}
        if tolerations not in self._barred and budget.left > 0:
            if (found := self._find_barred(tolerations, budget)) is None:
                return None
            self._barred[tolerations] = found
        return self._barred.get(tolerations)

    def _find_barred(self, tolerations: Tolerations, budget: Budget) -> Mask | None:
        own, rules = self._inventory.devices.all().values(_own), self._store.objects[TAINT_RULES]
        selectors = dict.fromkeys(
            x.selector for x in rules.values() if x.selector and repels((x.taint,), tolerations)
        )
        with_cel = dict.fromkeys(x for x in selectors if x.device_class_name or x.selectors)
        found = own.where(lambda taints: repels(taints, tolerations))
        found |= self._within({_scope(each) for each in selectors if each not in with_cel})
        for selector in with_cel:
            if (selected := self._selected(selector, budget)) is None:
                return None
            found |= selected
        # Last, since work that each attempt repeats must not keep the selectors from their turn.
        budget.left -= (len(rules) + len(own.ids)) * (4 + 2 * len(tolerations))
        budget.left -= _SELECTOR_COST * len(with_cel)
        return found

    def _within(self, scopes: Collection[_Scope]) -> Mask:
        devices = self._inventory.devices.all()
        found = np.zeros(devices.size, np.bool_)
        for named in {tuple(map(bool, each)) for each in scopes}:
            found |= devices.values(_scope_of, named).among(scopes)
        return found

    def _expressions(self, selector: TaintSelector) -> list[str]:
        of_class = self._store.objects[DEVICE_CLASSES].get(selector.device_class_name)
        if selector.device_class_name and not of_class:
            return ["false"]
        every = (*(of_class.selectors if of_class else ()), *selector.selectors)
        return [each.cel.expression for each in every]

    def _selected(self, selector: TaintSelector, budget: Budget) -> Mask | None:
        selected = self._within([_scope(selector)])
        for expression in self._expressions(selector):
            try:
                if (verdicts := self._verdicts.get(expression, budget)) is None:
                    return None
            except SelectorError:
                continue
            by_row = verdicts.by_row(selected, budget)
            if not by_row[selected].all():
                return None
            selected &= by_row == SelectorResult.YES.value
        return selected

    def untolerated(self, device: DeviceId, tolerations: Tolerations) -> str:
        """The first taint that bars one device, in words, if any does."""
        return next(self._untolerated(device, tolerations), "")

    def _untolerated(self, device: DeviceId, tolerations: Tolerations) -> Iterator[str]:
        stock, rules = self._inventory.get(device), self._store.derived(TAINT_RULES, _by_scope)
        yield from (str(x) for x in (_own(stock) if stock else ()) if repels((x,), tolerations))
        for scope in product(*((name, "") for name in device)):
            for rule, selector in rules.get(scope, ()):
                if repels((rule.taint,), tolerations):
                    yield from self._applied(rule, selector, stock)

    def _applied(self, rule: TaintRule, selector: TaintSelector, stock: Stock | None) -> list[str]:
        words, budget, doubt = f"{rule.taint} of DeviceTaintRule {rule.name}", Budget(math.inf), ""
        for expression in self._expressions(selector):
            try:
                verdicts = self._verdicts.get(expression, budget)
            except SelectorError as error:
                doubt = f" (whose selector is taken to match: {error})"
                continue
            if not (
                stock
                and verdicts
                and verdicts.of(stock.device.traits, budget) is SelectorResult.YES
            ):
                return []
        return [words + doubt]
