"""Join the orders in which the parts of a table declare a category's levels."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from fastforest.data.sources.source import quoted

Levels = tuple[str | float, ...]


def merge_orders(orders: Sequence[Levels], name: str) -> Levels:
    """Return all levels in the order that agrees with each of `orders`. `name` is the column's."""
    if len(orders) == 1:
        return orders[0]
    sorter: TopologicalSorter[str | float] = TopologicalSorter()
    for order in filter(None, orders):
        sorter.add(order[0])
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        merged = tuple(sorter.static_order())
    except CycleError as error:
        raise ValueError(
            f"The ordered category {name!r} comes with orders that disagree about "
            f"{quoted(error.args[1][1:])}. Give it the same order everywhere."
        ) from None
    declared = {pair for order in orders for pair in pairwise(order)}
    if pair := next((pair for pair in pairwise(merged) if pair not in declared), None):
        raise ValueError(
            f"The parts of the ordered category {name!r} do not say which of {quoted(pair)} comes first. "
            "Declare all of its levels in each part."
        )
    return merged
