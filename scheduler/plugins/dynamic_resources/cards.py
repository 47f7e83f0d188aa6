"""The counters and capacities of one node's devices, as the search needs them."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from scheduler.plugins.dynamic_resources.inventory import Stock, is_plain, is_shareable
from scheduler.plugins.dynamic_resources.occupancy import Occupancy
from scheduler.plugins.dynamic_resources.search import Cards, Option


def cards_of(stocks: Sequence[Stock], occupancy: Occupancy) -> Cards | None:
    if all(map(is_plain, stocks)):
        return None
    left: dict[Hashable, int] = {}
    consumers: dict[object, int] = {}
    shareable, counters_left = 0, cache(occupancy.counters_left)
    for device, stock in enumerate(stocks):
        for counter_set, amounts in stock.counters:
            consumers[counter_set] = consumers.get(counter_set, 0) | 1 << device
            left |= {(counter_set, name): counters_left(counter_set)[name] for name, _ in amounts}
        if is_shareable(stock):
            shareable |= 1 << device
            left |= {(device, name): x for name, x in occupancy.capacity_left(stock).items()}
    siblings = [1 << device for device in range(len(stocks))]
    for device, stock in enumerate(stocks):
        for counter_set, _ in stock.counters:
            siblings[device] |= consumers[counter_set]

    def draw(option: Option, device: int, again: bool) -> Iterator[tuple[Hashable, int]]:
        stock = stocks[device]
        # A shared partition takes its counters only once.
        for each, amounts in () if again or stock.id in occupancy.holders else stock.counters:
            yield from (((each, name), amount) for name, amount in amounts)
        if is_shareable(stock):
            yield from (((device, k), v) for k, v in stock.device.consumed(option.capacity) or ())

    return Cards(shareable, left, siblings, draw)
