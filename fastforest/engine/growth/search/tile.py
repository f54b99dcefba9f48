"""The *tile*: a node's ranks in up to eight candidate features, one vector per row.

Each search reads the rank matrix once, to fill a tile, and then works on the tile alone.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.criteria.moments import Rows, Summary
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane,
    lane_numbers,
    mask_bits,
    maximum,
    minimum,
    spread,
)
from fastforest.engine.runtime.simd.shuffles import halves, twice
from fastforest.engine.runtime.simd.transfers import gather, load, store


class Candidates(NamedTuple):
    """The features in the lanes. Lanes from `size` on are ignored."""

    features: Lanes
    size: int
    first: int
    width: int
    """All lanes hold features from `first` to before ``first + width``."""
    are_consecutive: bool


class Orders(NamedTuple):
    """One tree's order of each category's levels, as `Forest` holds it."""

    level_start: Pointer
    level_order: Pointer
    has_levels: bool


class Span(NamedTuple):
    """The ranks that each lane of a tile holds."""

    low: Lanes
    high: Lanes
    """The highest rank that is not missing, or -1."""
    top: Lanes
    """The highest rank, which is `MISSING` if any is."""


@step
def ranks_at(tile: Pointer, position: int) -> Lanes:
    """Return a row of a tile as int32."""
    return convert(load(tile, position * LANES), np.int32)


@step
def no_extremes() -> tuple[Lanes, Lanes, Lanes]:
    """Start measuring a tile."""
    return twice(spread(RANK(MISSING))), twice(spread(RANK(0))), twice(spread(RANK(0)))


@step
def widen(extremes: tuple[Lanes, Lanes, Lanes], ranks: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Measure two more rows."""
    low, past_high, top = extremes
    return minimum(low, ranks), maximum(past_high, ranks + 1), maximum(top, ranks)  # MISSING + 1 wraps


@step
def as_span(extremes: tuple[Lanes, Lanes, Lanes]) -> Span:
    """Finish measuring a tile."""
    low = minimum(*halves(extremes[0]))
    past_high = maximum(*halves(extremes[1]))
    top = maximum(*halves(extremes[2]))
    return Span(convert(low, np.int32), convert(past_high, np.int32) - 1, convert(top, np.int32))


@step
def span_of(tile: Pointer, size: int) -> Span:
    """Measure a tile."""
    extremes = no_extremes()
    for i in range(size):
        extremes = widen(extremes, twice(load(tile, i * LANES)))
    return as_span(extremes)


Matrix = tuple
"""The named tuple of `dense` or of `sparse`, whose class chooses the steps below."""


@variant
def fill_tile(matrix: Matrix, rows: Rows, candidates: Candidates, tile: Pointer) -> tuple[Rows, Span]:
    """Copy the candidates' ranks to a tile; return the rows that it stands for, and its span."""
    raise NotImplementedError


@variant
def enter_node(matrix: Matrix, rows: Rows) -> Matrix:
    """Prepare to fill tiles for a node, and return the matrix to fill them from."""
    raise NotImplementedError


@variant
def summary_in_tile(
    matrix: Matrix, criterion: CriterionState, rows: Rows, summary: Summary
) -> tuple[Summary, float]:
    """Return the summary of a tile's rows, and what turns their scores into the node's."""
    return summary, 1.0


@step
def copy_lane(first: Pointer, size: int, ranks: Pointer) -> None:
    """Copy a lane of a tile, given its first element, in whole vectors."""
    for i in range(0, size, LANES):
        store(ranks, i, gather(first + i * LANES, lane_numbers() * LANES))


@variant
def complete_lane(matrix: Matrix, rows: Rows, feature: int, tile: Pointer, ranks: Pointer) -> None:
    """Turn a lane's `ranks` into one for each row of the node, where a tile has fewer rows."""


@step
def reorder_levels(orders: Orders, candidates: Candidates, tile: Pointer, size: int, span: Span) -> Span:
    """Replace category codes in a tile by their ranks in this tree."""
    if not orders.has_levels:
        return span
    starts = gather(orders.level_start, candidates.features)
    categories = mask_bits(starts >= 0) & ((1 << candidates.size) - 1)
    if not categories:
        return span
    for k in range(candidates.size):
        if categories >> k & 1:
            order = orders.level_order + lane(starts, k)
            for at in range(k, size * LANES, LANES):
                if tile[at] != MISSING:
                    tile[at] = order[tile[at]]
    return span_of(tile, size)
