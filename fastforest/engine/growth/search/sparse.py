"""Search sparse features in time that depends on their entries, not on the node's size.

Only the rows with an entry in some lane are copied to the tile. All others have the rank of zero
in every lane and can never be parted, so one *stand-in* row for each class (or one in all, with their
mean target) takes their place. The usual search then runs on these few rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.criteria.moments import Rows, Summary, new_rows, rows_in, summarise
from fastforest.engine.dtypes import LEAST_WEIGHT, ROW
from fastforest.engine.growth.search.tile import (
    Candidates,
    Span,
    complete_lane,
    copy_lane,
    enter_node,
    fill_tile,
    span_of,
    summary_in_tile,
)
from fastforest.engine.ordering import last_at_most
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, scratch
from fastforest.engine.runtime.simd.lanes import LANES, lane, spread
from fastforest.engine.runtime.simd.transfers import gather, store

_ROWS, _WEIGHT, _MOMENT, _ANY_ROW, _N_SUMS = range(5)
_STEPS_PER_BISECTION = 16


class Sparse(NamedTuple):
    """Ranks by feature, and a worker's space for the rows that it copies to a tile."""

    entry_start: Pointer
    entry_row: Pointer
    entry_rank: Pointer
    zero_rank: Pointer
    n_groups: int
    """Classes that get a stand-in each; one in regression; zero if every row is copied."""
    min_rows: int
    ticket: Pointer
    """A row's position in the node, plus the number of tickets that earlier nodes took."""
    tickets_taken: Pointer
    tile_row_of: Pointer
    position_in: Pointer
    totals: Pointer
    rest: Pointer
    copied: Rows


def new_sparse(ranks: SparseRanks, n_groups: int, min_rows: int, max_rows: int, n_workers: int) -> Sparse:
    """Return sparse ranks as the grower reads them."""
    columns, size = ranks.entries.tocsc(), max_rows + LANES + 1
    arrays = as_input(columns.indptr, np.int64), as_input(columns.indices, ROW), as_input(columns.data)
    shapes = [(ranks.shape[0], np.int64), (2, np.int64), (size, np.int32), (size, np.int32)]
    spaces = [scratch(n_workers, *shape) for shape in shapes + [(n_groups * _N_SUMS, np.float64)] * 2]
    copied = new_rows(partial(scratch, n_workers), size, np.float64)  # for the means of stand-ins
    return Sparse._make([*arrays, as_input(ranks.zero_rank), n_groups, min_rows, *spaces, copied])


@step
def _copied(matrix: Sparse, size: int) -> Rows:
    return rows_in(matrix.copied, int64(0), size)


@step
def _count(matrix: Sparse, sums: Pointer, rows: Rows, position: int, sign: float) -> None:
    target, weight = np.float64(rows.target[position]), sign * rows.weight[position]
    group = sums + (int64(target) * _N_SUMS if matrix.n_groups > 1 else 0)
    group[_ROWS] += sign
    group[_WEIGHT] += weight
    group[_MOMENT] += weight * (target - rows.target[0])
    group[_ANY_ROW] = rows.row[position]


@enter_node.register(Sparse)
def _hand_out_tickets(matrix: Sparse, rows: Rows) -> Sparse:
    first = matrix.tickets_taken[0] = matrix.tickets_taken[1] + 1
    matrix.tickets_taken[1] = first + rows.size
    for i in range(matrix.n_groups * _N_SUMS):
        matrix.totals[i] = 0.0
    for position in range(rows.size):
        matrix.ticket[rows.row[position]] = first + position
        if matrix.n_groups:
            _count(matrix, matrix.totals, rows, position, 1.0)
    return matrix


@step
def _next_entry(matrix: Sparse, rows: Rows, feature: int, cursor: int) -> tuple[int, int, int]:
    """Return the position and rank of a feature's next entry in the node, or -1, and a new cursor."""
    start, stop = matrix.entry_start[feature], matrix.entry_start[feature + 1]
    if rows.size * _STEPS_PER_BISECTION < stop - start:
        for position in range(cursor, rows.size):
            entry = last_at_most(matrix.entry_row, start, stop, rows.row[position])
            if matrix.entry_row[entry] == rows.row[position]:
                return position, int64(matrix.entry_rank[entry]), position + 1
    else:
        first_ticket = matrix.tickets_taken[0]
        for entry in range(start + cursor, stop):
            position = matrix.ticket[matrix.entry_row[entry]] - first_ticket
            if position >= 0:
                return position, int64(matrix.entry_rank[entry]), entry + 1 - start
    return -1, cursor, cursor


@step
def _copy_rows(matrix: Sparse, rows: Rows, candidates: Candidates, tile: Pointer, copies_all: bool) -> int:
    zeros, n_copied = gather(matrix.zero_rank, candidates.features), rows.size if copies_all else 0
    for position in range(n_copied):
        matrix.tile_row_of[position] = matrix.position_in[position] = position
        store(tile, position * LANES, zeros)
    for k in range(candidates.size):
        cursor = int64(0)
        while True:
            position, rank, cursor = _next_entry(matrix, rows, lane(candidates.features, k), cursor)
            if position < 0:
                break
            tile_row = int64(matrix.tile_row_of[position])
            if tile_row >= n_copied or matrix.position_in[tile_row] != position:
                tile_row, n_copied = n_copied, n_copied + 1
                matrix.tile_row_of[position], matrix.position_in[tile_row] = tile_row, position
                store(tile, tile_row * LANES, zeros)
            tile[tile_row * LANES + k] = rank
    return n_copied


@step
def _add_stand_ins(matrix: Sparse, rows: Rows, n_copied: int) -> int:
    copied, rest = _copied(matrix, n_copied), matrix.rest
    for i in range(matrix.n_groups * _N_SUMS):
        rest[i] = matrix.totals[i]
    for tile_row in range(n_copied):
        _count(matrix, rest, rows, int64(matrix.position_in[tile_row]), -1.0)
    for group in range(matrix.n_groups):
        sums = rest + group * _N_SUMS
        weight = max(sums[_WEIGHT], LEAST_WEIGHT)
        target = group if matrix.n_groups > 1 else rows.target[0] + sums[_MOMENT] / weight
        for _ in range(
            min(int64(sums[_ROWS]), matrix.min_rows)
        ):  # weightless copies satisfy min_samples_leaf
            copied.row[n_copied] = sums[_ANY_ROW]
            copied.weight[n_copied] = weight
            copied.target[n_copied] = target
            n_copied, weight = n_copied + 1, 0.0
    return n_copied


@fill_tile.register(Sparse)
def _fill_sparse_tile(matrix: Sparse, rows: Rows, candidates: Candidates, tile: Pointer) -> tuple[Rows, Span]:
    size = _copy_rows(matrix, rows, candidates, tile, matrix.n_groups == 0)
    for tile_row in range(size):
        copied, at = matrix.copied, matrix.position_in[tile_row]
        copied.row[tile_row] = rows.row[at]
        copied.weight[tile_row] = rows.weight[at]
        copied.target[tile_row] = rows.target[at]
    if size < rows.size:
        n_copied, size = size, _add_stand_ins(matrix, rows, size) if size else 1
        for tile_row in range(n_copied, size):
            store(tile, tile_row * LANES, gather(matrix.zero_rank, candidates.features))
    return _copied(matrix, size), span_of(tile, size)


@summary_in_tile.register(Sparse)
def _summarise_copied(
    matrix: Sparse, criterion: CriterionState, copied: Rows, summary: Summary
) -> tuple[Summary, float]:
    own = summarise(criterion, copied, summary.scale)
    return own, own.gain_unit / summary.gain_unit if own.gain_unit != summary.gain_unit else 1.0


@complete_lane.register(Sparse)
def _fill_whole_lane(matrix: Sparse, rows: Rows, feature: int, tile: Pointer, ranks: Pointer) -> None:
    _copy_rows(
        matrix,
        rows,
        Candidates(spread(np.int32(feature)), int64(1), feature, int64(1), boolean(False)),
        tile,
        rows.size > 0,
    )
    copy_lane(tile, rows.size, ranks)
