"""Fill tiles from a dense matrix, reading as few cache lines as the node allows.

A large node holds so many of the rows that its candidates are best read as columns. The rows of a deep
node are scattered, a cache miss each; so when a node first fits in a cache, its rows are copied together
and renumbered, for its whole subtree to read. None of this changes a tree.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import Rows
from fastforest.engine.dtypes import RANK
from fastforest.engine.growth.search.tile import (
    Candidates,
    Span,
    as_span,
    enter_node,
    fill_tile,
    no_extremes,
    widen,
)
from fastforest.engine.ranks.transposing import transposed
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, scratch
from fastforest.engine.runtime.simd.lanes import LANES, Lanes
from fastforest.engine.runtime.simd.shuffles import join
from fastforest.engine.runtime.simd.transfers import gather, gather_near, load, load_pairs, store

PREFETCH_ROWS = 48
_WINDOW = 2 * LANES  # ranks in one load
_LINE = 32  # ranks in a cache line
_AS_THEY_LIE, _GATHER = 0, -1  # the ways to read a row, besides shuffling a number of loads
_CACHED_ROWS = 256  # a node this small was read a moment ago, as part of its parent
_COPY_BYTES = 2**21, 2**18  # what a core can count on in the last cache, and in its own
_LARGEST_COPY_BYTES = 2**24  # in a huge matrix, even a copy that outgrows the cache saves misses
_COLUMN_BYTES = 2**22, 2**28  # a smaller matrix stays in the cache, and a larger is too large to hold twice
_ROWS_PER_COLUMN_READ = 24  # a node with a smaller share of the rows would use little of a column


class Copies(NamedTuple):
    """Each worker's copies of the rows of a subtree, and of a smaller subtree after them."""

    ranks: Pointer
    stride: int
    large: int
    small: int
    """The most rows in either copy; zero for none."""


class Dense(NamedTuple):
    """A rank matrix, with padding for loads that pass the end of its last row."""

    ranks: Pointer
    stride: int
    n_rows: int
    n_features: int
    columns: Pointer
    column_rows: int
    """A node with more rows reads `columns`, which is the matrix transposed."""
    copies: Copies


class _Source(NamedTuple):
    """Where to read a tile's rows: each has its ranks at `offsets`, all within `width` of its start."""

    ranks: Pointer
    stride: int
    offsets: Lanes
    width: int


def new_ranks(n_rows: int, n_features: int) -> np.ndarray:
    """Return an empty rank matrix that the grower can use without a copy."""
    padded = np.empty(n_rows * n_features + _WINDOW, RANK)
    padded[-_WINDOW:] = 0
    return padded[:-_WINDOW].reshape(n_rows, n_features)


def _padded(ranks: np.ndarray) -> np.ndarray:
    base = ranks.base
    if (
        isinstance(base, np.ndarray)
        and (base.shape, base.dtype) == ((ranks.size + _WINDOW,), RANK)
        and ranks.flags.c_contiguous
        and base.ctypes.data == ranks.ctypes.data
    ):
        return as_input(base)
    copy = new_ranks(*ranks.shape)
    copy[:] = ranks
    return as_input(copy.base)


def new_dense(ranks: np.ndarray, max_rows: int, copies_rows: bool, spare_bytes: int, n_workers: int) -> Dense:
    """Return ranks as the grower reads them, in columns too if those take no more than `spare_bytes`."""
    (n_rows, n_features), padded = ranks.shape, _padded(ranks)
    columns, column_rows = np.empty(0, RANK), n_rows
    repays = n_features > LANES and max_rows * _ROWS_PER_COLUMN_READ > 4 * n_rows
    if repays and _COLUMN_BYTES[0] < ranks.nbytes <= min(_COLUMN_BYTES[1], spare_bytes):
        columns, column_rows = transposed([ranks], n_workers).ravel(), n_rows // _ROWS_PER_COLUMN_READ
    # No copied row straddles more cache lines than it must.
    stride = 1 << (n_features - 1).bit_length() if n_features < _LINE else -(-n_features // _LINE) * _LINE
    sizes = max(_COPY_BYTES[0], min(_LARGEST_COPY_BYTES, ranks.nbytes // 32)), _COPY_BYTES[1]
    large, small = (
        min(column_rows, size // (2 * stride)) * (copies_rows and ranks.nbytes > 4 * size) for size in sizes
    )
    copies = Copies(
        scratch(n_workers, (large + small + 2 * _WINDOW) * stride * copies_rows, RANK, np.empty),
        stride,
        large,
        small,
    )
    return Dense(padded, n_features, n_rows, n_features, columns, column_rows, copies)


@step
def _holder_of(matrix: Dense, row: int) -> Dense:
    """Return the matrix or the copies, whichever holds a row. Copied rows are numbered on from the others."""
    ranks, stride, n_rows, n_features, columns, column_rows, copies = matrix
    if row >= n_rows:
        ranks, stride = copies.ranks + -n_rows * copies.stride, copies.stride
    return Dense(ranks, stride, n_rows, n_features, columns, column_rows, copies)


@step
def _copy_rows(source: Dense, rows: Rows, first_number: int) -> None:
    target = source.copies.ranks + (first_number - source.n_rows) * source.copies.stride
    for i in range(rows.size):
        ahead = rows.row[i + PREFETCH_ROWS] * source.stride
        prefetch(source.ranks, ahead)
        prefetch(source.ranks, ahead + source.n_features - 1)
        old, new = source.ranks + rows.row[i] * source.stride, target + i * source.copies.stride
        for feature in range(0, source.n_features, _WINDOW):
            store(new, feature, load_pairs(old, feature))
        rows.row[i] = first_number + i


@enter_node.register(Dense)
def _copy_subtree(matrix: Dense, rows: Rows) -> Dense:
    _, _, large, small = matrix.copies
    if rows.size > _CACHED_ROWS:
        # The copies lie a little apart, since copying writes past the last row.
        first = matrix.n_rows + (large + _WINDOW if rows.size <= small else 0)
        if rows.size <= max(large, small) and rows.row[0] < first:
            _copy_rows(_holder_of(matrix, int64(rows.row[0])), rows, first)
    return _holder_of(matrix, int64(rows.row[0]))


@step
def _ranks_in(row: Pointer, offsets: Lanes, width: int, n_loads: int) -> Lanes:
    if n_loads == _GATHER:
        return gather(row, offsets)
    if n_loads == _AS_THEY_LIE:
        return load(row, 0)
    return gather_near(row, offsets, max(width, _WINDOW), n_loads)


@step
def _fill(source: _Source, rows: Rows, tile: Pointer, n_loads: int) -> Span:
    """Fill a tile two rows at a time. `n_loads` is a constant, so that each way has a loop of its own."""
    extremes, (ranks, stride, offsets, width) = no_extremes(), source
    for i in range(0, rows.size, 2):
        first, second = ranks + rows.row[i] * stride, ranks + rows.row[min(i + 1, rows.size - 1)] * stride
        held = join(_ranks_in(first, offsets, width, n_loads), _ranks_in(second, offsets, width, n_loads))
        store(tile, i * LANES, held)
        extremes = widen(extremes, held)
    return as_span(extremes)


@fill_tile.register(Dense)
def _fill_dense(matrix: Dense, rows: Rows, candidates: Candidates, tile: Pointer) -> tuple[Rows, Span]:
    features, _, first, width, are_consecutive = candidates
    if rows.size > matrix.column_rows:
        columns = _Source(matrix.columns, int64(1), features * matrix.n_rows, width)
        return rows, _fill(columns, rows, tile, _GATHER)
    source = _Source(matrix.ranks + first, matrix.stride, features - first, width)
    if are_consecutive:
        return rows, _fill(source, rows, tile, _AS_THEY_LIE)
    if width <= _WINDOW:
        return rows, _fill(source, rows, tile, 1)
    if width <= 2 * _WINDOW:
        return rows, _fill(source, rows, tile, 2)
    return rows, _fill(source, rows, tile, 4) if width <= 4 * _WINDOW else _fill(source, rows, tile, _GATHER)
