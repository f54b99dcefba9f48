"""The *tile*: a node's ranks in up to eight candidate features, one vector per row.

Each search reads the rank matrix once, to fill a tile, and then works on the tile alone.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import Rows, Summary
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.lanes import (
    LANES,
    Lanes,
    convert,
    gather,
    lane,
    load,
    mask_bits,
    maximum,
    minimum,
    spread,
    store,
)
from fastforest.engine.runtime.pointers import Pointer, prefetch

PREFETCH_ROWS = 48
_CACHED_ROWS = 256  # a node this small was read a moment ago, as part of its parent


class Dense(NamedTuple):
    """A rank matrix in either order, with a vector of padding at its end."""

    ranks: Pointer
    row_stride: int
    feature_stride: int
    copies: Pointer
    """Each worker's copies of the rows of a subtree, and of a smaller subtree after them."""
    copy_sizes: tuple[int, int]
    """The most rows in either copy; zero for none."""
    n_rows: int


class Candidates(NamedTuple):
    """The features in the lanes. Lanes from `size` on are ignored."""

    features: Lanes
    size: int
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
def _no_extremes() -> tuple[Lanes, Lanes, Lanes]:
    return spread(RANK(MISSING)), spread(RANK(0)), spread(RANK(0))


@step
def _widen(extremes: tuple[Lanes, Lanes, Lanes], ranks: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    low, past_high, top = extremes
    return minimum(low, ranks), maximum(past_high, ranks + 1), maximum(top, ranks)  # MISSING + 1 wraps


@step
def _as_span(extremes: tuple[Lanes, Lanes, Lanes]) -> Span:
    low, past_high, top = extremes
    return Span(convert(low, np.int32), convert(past_high, np.int32) - 1, convert(top, np.int32))


@step
def span_of(tile: Pointer, size: int) -> Span:
    """Measure a tile."""
    extremes = _no_extremes()
    for i in range(size):
        extremes = _widen(extremes, load(tile, i * LANES))
    return _as_span(extremes)


@variant
def fill_tile(matrix: Any, rows: Rows, candidates: Candidates, tile: Pointer) -> tuple[Rows, Span]:
    """Copy the candidates' ranks to a tile; return the rows that it stands for, and its span."""
    offsets = convert(candidates.features, np.int64) * matrix.feature_stride
    first, extremes = lane(offsets, 0), _no_extremes()
    prefetches = rows.size > max(_CACHED_ROWS, matrix.copy_sizes[1]) and matrix.feature_stride == 1
    near, far = (first, first + LANES - 1) if candidates.are_consecutive else (0, matrix.row_stride - 1)
    for i in range(rows.size):
        if prefetches:
            ahead = rows.row[i + PREFETCH_ROWS] * matrix.row_stride
            prefetch(matrix.ranks, ahead + near)
            prefetch(matrix.ranks, ahead + far)
        row = matrix.ranks + rows.row[i] * matrix.row_stride
        ranks = load(row, first) if candidates.are_consecutive else gather(row, offsets)
        store(tile, i * LANES, ranks)
        extremes = _widen(extremes, ranks)
    return rows, _as_span(extremes)


@step
def _ranks_of(matrix: Dense, row: int) -> Pointer:
    """Return the array that holds a row. Copied rows are numbered on from the matrix's own."""
    return matrix.ranks if row < matrix.n_rows else matrix.copies + -matrix.n_rows * matrix.row_stride


@step
def _copy_rows(matrix: Dense, rows: Rows, first_number: int) -> None:
    source, width = _ranks_of(matrix, int64(rows.row[0])), matrix.row_stride
    for i in range(rows.size):
        ahead = rows.row[i + PREFETCH_ROWS] * width
        prefetch(source, ahead)
        prefetch(source, ahead + width - 1)
        old, new = source + rows.row[i] * width, matrix.copies + (first_number - matrix.n_rows + i) * width
        for feature in range(0, width, LANES):
            store(new, feature, load(old, feature))
        rows.row[i] = first_number + i


@variant
def enter_node(matrix: Any, rows: Rows) -> Any:
    """Prepare to fill tiles for a node, and return the matrix to fill them from.

    The rows of a deep node are scattered over the whole matrix, a cache miss each. So when a node
    first fits in a cache, its rows are copied together and renumbered, for its whole subtree to read.
    """
    large, small = matrix.copy_sizes
    first_small = matrix.n_rows + large + LANES  # copying writes up to a vector past the last row
    if rows.size > _CACHED_ROWS:
        is_small = rows.size <= small
        first = first_small if is_small else matrix.n_rows
        if rows.size <= max(large, small) and rows.row[0] < first:
            _copy_rows(matrix, rows, first)
    ranks = _ranks_of(matrix, int64(rows.row[0]))
    return Dense(
        ranks, matrix.row_stride, matrix.feature_stride, matrix.copies, matrix.copy_sizes, matrix.n_rows
    )


@variant
def summary_in_tile(matrix: Any, criterion: Any, rows: Rows, summary: Summary) -> tuple[Summary, float]:
    """Return the summary of a tile's rows, and what turns their scores into the node's."""
    return summary, 1.0


@step
def copy_lane(first: Pointer, size: int, ranks: Pointer) -> None:
    """Copy a lane of a tile, given its first element."""
    for i in range(size):
        ranks[i] = first[i * LANES]


@variant
def complete_lane(matrix: Any, rows: Rows, feature: int, tile: Pointer, ranks: Pointer) -> None:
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
