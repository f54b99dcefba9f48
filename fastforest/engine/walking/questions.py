"""Ask a split of one row or of a crowd. Rows are ranks, or else raw values.

Ranking pays when the trees ask about most values of a row. When they do not, it is quicker to look up
the edge that a threshold stands for, and compare the value with that. Sparse ranks are spread out a
few rows at a time, in space that stays in the cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.search.sparse import SparseRanks
from fastforest.engine.ranks.ranking import Strided, strided
from fastforest.engine.ranks.transposing import transpose
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, scratch
from fastforest.engine.runtime.simd.lanes import LANES, convert, mask_bits, where
from fastforest.engine.runtime.simd.transfers import gather, gather_rows
from fastforest.engine.trees.forest import Routes, goes_right

_ROWS_PER_COLUMN_READ = 32  # a crowd thinner than this has a cache line of a column to each row


class Ranked(NamedTuple):
    """Ranks by row, and each worker's room for a task's by column, if it has any."""

    ranks: Pointer
    n_rows: int
    n_features: int
    columns: Pointer
    has_columns: bool


class Raw(NamedTuple):
    """Values of numeric features, and the edges that would rank them."""

    values: Strided
    edge_start: Pointer
    edges: Pointer


class Compressed(NamedTuple):
    """Ranks in CSR form, and each worker's dense rows: ranks of zero, but for the rows that it `holds`."""

    row_start: Pointer
    features: Pointer
    entries: Pointer
    zero_rank: Pointer
    holds: Pointer
    dense: Ranked


@variant
def take_block(rows: Any, first: int, size: int, worker: int) -> Any:
    """Return a task's rows, numbered from zero and ready for questions."""
    ranks, columns = rows.ranks + first * rows.n_features, rows.columns[worker]
    if rows.has_columns:
        transpose(ranks, rows.n_features, columns, size, size, rows.n_features)
    return Ranked(ranks, size, rows.n_features, columns, rows.has_columns)


@variant
def ask_row(block: Any, routes: Routes, tree: int, node: int, row: int) -> bool:
    """Tell whether a row goes right at a split."""
    return goes_right(routes, tree, node, block.ranks + row * block.n_features)


@variant
def expect_row(block: Any, routes: Routes, node: int) -> None:
    """Start loading what a row's question at a node will need."""


@variant
def ask_crowd(
    block: Any, routes: Routes, tree: int, node: int, rows: Pointer, size: int, lefts: Pointer
) -> None:
    """Set a bit of `lefts` for each row that goes left at a split, in whole bytes."""
    feature = int64(routes.feature_code[node] >> 1)
    if block.has_columns and size * _ROWS_PER_COLUMN_READ > block.n_rows:
        _ask_ranks(routes, tree, node, rows, size, lefts, block.columns + feature * block.n_rows, 1)
    else:
        _ask_ranks(routes, tree, node, rows, size, lefts, block.ranks + feature, block.n_features)


@step
def _ask_ranks(
    routes: Routes,
    tree: int,
    node: int,
    rows: Pointer,
    size: int,
    lefts: Pointer,
    ranks: Pointer,
    stride: int,
) -> None:
    code, threshold = int64(routes.feature_code[node]), routes.threshold[node]
    levels = routes.level_start[code >> 1] if routes.has_levels else -1
    for first in range(0, size, LANES):
        held = gather_rows(ranks, rows + first, stride)
        if levels >= 0:
            ordered = gather(routes.level_order[tree] + levels, where(held == MISSING, 0, held))
            held = where(held == MISSING, held, ordered)
        lefts[first >> 3] = mask_bits(held + (code & 1) <= threshold)


@take_block.register(Compressed)
def _spread_out(rows: Compressed, first: int, size: int, worker: int) -> Ranked:
    (spaces, _, width, columns, _), held = rows.dense, rows.holds[worker]
    ranks = spaces[worker]
    for i in range(held[1]):
        for entry in range(rows.row_start[held[0] + i], rows.row_start[held[0] + i + 1]):
            ranks[i * width + rows.features[entry]] = rows.zero_rank[rows.features[entry]]
    for i in range(size):
        for entry in range(rows.row_start[first + i], rows.row_start[first + i + 1]):
            ranks[i * width + rows.features[entry]] = rows.entries[entry]
    held[0], held[1] = first, size
    return Ranked(ranks, size, width, columns[worker], False)


@take_block.register(Raw)
def _take_raw(rows: Raw, first: int, size: int, worker: int) -> Raw:
    items, row_stride, feature_stride = rows.values
    return Raw(Strided(items + first * row_stride, row_stride, feature_stride), rows.edge_start, rows.edges)


@step
def _raw_question(block: Raw, routes: Routes, node: int) -> tuple[Pointer, float, bool]:
    """Return a split's column, the highest value that goes left or else NaN, and if missing ones do."""
    code, threshold = int64(routes.feature_code[node]), int64(routes.threshold[node])
    first, last = block.edge_start[code >> 1], block.edge_start[(code >> 1) + 1] - 1
    edge = block.edges[min(first + max(threshold - (code & 1), 0), last)]
    column = block.values.items + (code >> 1) * block.values.feature_stride
    return column, edge if threshold >= code & 1 else np.nan, RANK(MISSING + (code & 1)) <= threshold


@expect_row.register(Raw)
def _prefetch_edge(block: Raw, routes: Routes, node: int) -> None:
    prefetch(block.edges, block.edge_start[routes.feature_code[node] >> 1] + routes.threshold[node])


@ask_row.register(Raw)
def _ask_raw_row(block: Raw, routes: Routes, tree: int, node: int, row: int) -> bool:
    column, edge, missing_left = _raw_question(block, routes, node)
    value = column[row * block.values.row_stride]
    return not ((value <= edge) | ((value != value) & missing_left))


@ask_crowd.register(Raw)
def _ask_raw_crowd(
    block: Raw, routes: Routes, tree: int, node: int, rows: Pointer, size: int, lefts: Pointer
) -> None:
    column, edge, missing_left = _raw_question(block, routes, node)
    for first in range(0, size, LANES):
        values = gather_rows(column, rows + first, block.values.row_stride)
        missing = mask_bits(values == values) ^ 255 if missing_left else 0
        lefts[first >> 3] = mask_bits(convert(values, np.float64) <= edge) | missing


def new_source(
    rows: Any, edges: tuple[np.ndarray, ...], task_rows: int, has_columns: bool, n_workers: int
) -> Any:
    """Return rows as a walk reads them: from ranks, `SparseRanks`, or raw floats with their `edges`."""
    n_rows, width = rows.shape
    if isinstance(rows, SparseRanks):
        csr, spaces = rows.entries, np.tile(rows.zero_rank, (n_workers, task_rows))
        arrays = as_input(csr.indptr, np.int64), as_input(csr.indices, np.int32), csr.data, rows.zero_rank
        dense = Ranked(spaces, task_rows, width, np.empty((n_workers, 0), RANK), False)
        return Compressed._make([*map(as_input, arrays), scratch(n_workers, 2, np.int64), dense])
    if rows.dtype.kind == "f":
        return Raw(strided(rows), *map(as_input, edges))
    columns = scratch(n_workers, task_rows * width * has_columns, RANK, np.empty)
    return Ranked(as_input(rows, RANK).ravel(), n_rows, width, columns, has_columns)
