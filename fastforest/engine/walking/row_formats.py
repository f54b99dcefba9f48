"""Apply a split to one row or to a group of rows, which are ranks or else raw values.

Ranking pays when the trees ask about most values of a row. When they do not, it is quicker to look up
the edge that a threshold stands for, and compare the value with that. Sparse ranks are spread out a
few rows at a time, in space that stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.ranks.ranking import Strided, strided
from fastforest.engine.ranks.transposing import transpose
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, scratch
from fastforest.engine.runtime.simd.lanes import LANES, convert, mask_bits
from fastforest.engine.runtime.simd.transfers import gather_rows
from fastforest.engine.trees.nodes import (
    Routes,
    SplitRule,
    feature_at,
    goes_right,
    lanes_going_left,
    last_left_rank_at,
    rank_goes_right,
    rule_at,
)

_ROWS_PER_COLUMN_READ = 32  # a group thinner than this has a cache line of a column to each row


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


class Entries(NamedTuple):
    """Sparse ranks by row or by column: where each line's entries start, their indices in it, their ranks."""

    start: Pointer
    indices: Pointer
    ranks: Pointer


class Compressed(NamedTuple):
    """Ranks in CSR form, and each worker's dense rows: ranks of zero, but for the rows that it `holds`."""

    entries: Entries
    zero_rank: Pointer
    holds: Pointer
    dense: Ranked


Block = Ranked | Raw
"""A task's rows."""


@variant
def take_block(rows: Ranked, first: int, size: int, worker: int) -> Ranked:
    """Return a task's rows, numbered from zero."""
    ranks, columns = rows.ranks + first * rows.n_features, rows.columns[worker]
    if rows.has_columns:
        transpose(ranks, rows.n_features, columns, size, size, rows.n_features)
    return Ranked(ranks, size, rows.n_features, columns, rows.has_columns)


@variant
def row_goes_right(block: Ranked, routes: Routes, tree: int, node: int, row: int) -> bool:
    """Tell whether a row goes right at a split."""
    return goes_right(routes, tree, node, block.ranks + row * block.n_features)


@variant
def prefetch_split(block: Ranked, routes: Routes, node: int) -> None:
    """Start loading what the split at a node will need."""


@variant
def mark_left_rows(
    block: Ranked, routes: Routes, tree: int, node: int, rows: Pointer, size: int, lefts: Pointer
) -> None:
    """Set a bit of `lefts` for each row that goes left at a split, in whole bytes."""
    feature, rule = feature_at(routes, node), rule_at(routes, tree, node)
    if block.has_columns and size * _ROWS_PER_COLUMN_READ > block.n_rows:
        _mark_left_ranks(rule, rows, size, lefts, block.columns + feature * block.n_rows, 1)
    else:
        _mark_left_ranks(rule, rows, size, lefts, block.ranks + feature, block.n_features)


@step
def _mark_left_ranks(
    rule: SplitRule, rows: Pointer, size: int, lefts: Pointer, ranks: Pointer, stride: int
) -> None:
    for first in range(0, size, LANES):
        lefts[first >> 3] = lanes_going_left(rule, gather_rows(ranks, rows + first, stride))


@take_block.register(Compressed)
def _spread_out(rows: Compressed, first: int, size: int, worker: int) -> Ranked:
    (spaces, _, width, columns, _), held = rows.dense, rows.holds[worker]
    ranks, (row_start, features, entries) = spaces[worker], rows.entries
    for i in range(held[1]):
        for entry in range(row_start[held[0] + i], row_start[held[0] + i + 1]):
            ranks[i * width + features[entry]] = rows.zero_rank[features[entry]]
    for i in range(size):
        for entry in range(row_start[first + i], row_start[first + i + 1]):
            ranks[i * width + features[entry]] = entries[entry]
    held[0], held[1] = first, size
    return Ranked(ranks, size, width, columns[worker], False)


@take_block.register(Raw)
def _take_raw(rows: Raw, first: int, size: int, worker: int) -> Raw:
    items, row_stride, feature_stride = rows.values
    return Raw(Strided(items + first * row_stride, row_stride, feature_stride), rows.edge_start, rows.edges)


@step
def _raw_split(block: Raw, routes: Routes, node: int) -> tuple[Pointer, float, bool]:
    """Return a split's column, the highest value that goes left or else NaN, and if missing ones do."""
    feature, rank = feature_at(routes, node), last_left_rank_at(routes, node)
    edge = block.edges[min(block.edge_start[feature] + max(rank, 0), block.edge_start[feature + 1] - 1)]
    column = block.values.items + feature * block.values.feature_stride
    return column, edge if rank >= 0 else np.nan, not rank_goes_right(routes, node, MISSING)


@prefetch_split.register(Raw)
def _prefetch_edge(block: Raw, routes: Routes, node: int) -> None:
    prefetch(block.edges, block.edge_start[feature_at(routes, node)] + routes.threshold[node])


@row_goes_right.register(Raw)
def _raw_row_goes_right(block: Raw, routes: Routes, tree: int, node: int, row: int) -> bool:
    column, edge, missing_left = _raw_split(block, routes, node)
    value = column[row * block.values.row_stride]
    return not ((value <= edge) | ((value != value) & missing_left))


@mark_left_rows.register(Raw)
def _mark_left_values(
    block: Raw, routes: Routes, tree: int, node: int, rows: Pointer, size: int, lefts: Pointer
) -> None:
    column, edge, missing_left = _raw_split(block, routes, node)
    for first in range(0, size, LANES):
        values = gather_rows(column, rows + first, block.values.row_stride)
        missing = mask_bits(values == values) ^ 255 if missing_left else 0
        lefts[first >> 3] = mask_bits(convert(values, np.float64) <= edge) | missing


def entries_by_row(ranks: SparseRanks) -> Entries:
    """Return sparse ranks, ready for a kernel."""
    csr = ranks.entries
    return Entries(as_input(csr.indptr, np.int64), as_input(csr.indices, np.int32), as_input(csr.data))


def new_source(
    rows: np.ndarray | SparseRanks,
    edges: tuple[np.ndarray, ...],
    rows_per_task: int,
    has_columns: bool,
    n_workers: int,
) -> Ranked | Compressed | Raw:
    """Return rows as a walk reads them: from ranks, `SparseRanks`, or raw floats with their `edges`."""
    n_rows, width = rows.shape
    if isinstance(rows, SparseRanks):
        spaces, holds = np.tile(rows.zero_rank, (n_workers, rows_per_task)), scratch(n_workers, 2, np.int64)
        dense = Ranked(spaces, rows_per_task, width, np.empty((n_workers, 0), RANK), False)
        return Compressed(entries_by_row(rows), as_input(rows.zero_rank), holds, dense)
    if rows.dtype.kind == "f":
        return Raw(strided(rows), *map(as_input, edges))
    columns = scratch(n_workers, rows_per_task * width * has_columns, RANK, np.empty)
    return Ranked(as_input(rows, RANK).ravel(), n_rows, width, columns, has_columns)
