"""Kernels that turn values into ranks: a value's rank is the number of its feature's edges below it."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.ranks.search_grids import SearchGrids, cell_of, last_cell
from fastforest.engine.ranks.transposing import transpose
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, pick, rows_of, stream
from fastforest.engine.runtime.simd.lanes import LANES, count_bits, mask_bits
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.runtime.threads import Kernel

BLOCK_ROWS = 256
GROUP = 1024
"""The most features whose values are copied into columns at once."""

_HALVINGS_PER_VECTOR = 3
_EDGES_PER_ROW = 16  # up to this, loading all edges in order is quicker than waiting for each


class Strided(NamedTuple):
    """A matrix in either order."""

    items: Pointer
    row_stride: int
    feature_stride: int


class Scratch(NamedTuple):
    """A worker's space: a task's rows of a group of features, by column, and a block of one feature."""

    values: Pointer
    ranks: Pointer
    block: Pointer
    found: Pointer


class RankJob(NamedTuple):
    """Values in either order, their ranks by row, and edges that end in infinity."""

    values: Strided
    ranks: Pointer
    n_rows: int
    n_features: int
    rows_per_task: int
    edges: SearchGrids
    scratch: Scratch


class EntryJob(NamedTuple):
    """Scattered values, the feature of each, and the ranks to fill."""

    values: Pointer
    features: Pointer
    ranks: Pointer
    task_start: Pointer
    edges: SearchGrids
    found: Pointer


@step
def _compare_with_all(edges: Pointer, last: int, block: Pointer, size: int, found: Pointer) -> None:
    for i in range(size):
        found[i] = 0
    for edge in range(last):
        limit = edges[edge]
        for i in range(size):
            found[i] += limit < block[i]


@step
def _search(grids: SearchGrids, feature: int, block: Pointer, size: int, found: Pointer) -> None:
    """Narrow each value down to a vector of edges, all in lockstep so that cache misses overlap."""
    edges, n_below = grids.values + grids.value_start[feature], grids.n_below + grids.cell_start[feature]
    last = grids.value_start[feature + 1] - grids.value_start[feature] - 1
    origin, scale, cells = grids.origin[feature], grids.scale[feature], float(last_cell(grids, feature))
    for i in range(size):
        found[i] = cell_of(block[i], origin, scale, cells)
    if grids.n_halvings[feature] <= 1:
        for i in range(size):
            found[i] = n_below[found[i]] + (edges[n_below[found[i]]] < block[i])
        return
    for i in range(size):
        found[i] = n_below[found[i]]
    for halving in range(grids.n_halvings[feature] - 1, _HALVINGS_PER_VECTOR - 1, -1):
        stride = 1 << halving
        for i in range(size):
            rank = int64(found[i])
            found[i] = pick(edges[min(rank + stride - 1, last)] < block[i], rank + stride, rank)
    for i in range(size):
        first = min(found[i], last + 1 - LANES)
        found[i] = first + count_bits(mask_bits(load(edges, first) < block[i]))


@step
def _rank_block(grids: SearchGrids, feature: int, block: Pointer, size: int, found: Pointer) -> None:
    last = grids.value_start[feature + 1] - grids.value_start[feature] - 1
    if last < LANES:
        _compare_with_all(grids.values + grids.value_start[feature], last, block, size, found)
    else:
        _search(grids, feature, block, size, found)
    for i in range(size):
        found[i] = found[i] if block[i] == block[i] else MISSING


@step
def _rank_column(
    grids: SearchGrids, feature: int, values: Pointer, size: int, ranks: Pointer, space: Scratch
) -> None:
    if size * _EDGES_PER_ROW > grids.value_start[feature + 1] - grids.value_start[feature]:
        stream(grids.values, grids.value_start[feature], grids.value_start[feature + 1])
        stream(grids.n_below, grids.cell_start[feature], grids.cell_start[feature + 1])
    for first in range(0, size, BLOCK_ROWS):
        count, some_values, some_ranks = min(BLOCK_ROWS, size - first), values + first, ranks + first
        for i in range(count):
            space.block[i] = some_values[i]
        _rank_block(grids, feature, space.block, count, space.found)
        for i in range(count):
            some_ranks[i] = space.found[i]


@Kernel
def find_ranks(job: RankJob, task: int, worker: int) -> None:
    """Rank a run of rows in all features, each from a column so that its edges stay in the cache."""
    space, values, start = rows_of(job.scratch, worker), job.values, task * job.rows_per_task
    size = min(job.rows_per_task, job.n_rows - start)
    for first in range(0, job.n_features, GROUP):
        count, stride = min(GROUP, job.n_features - first), values.feature_stride
        columns = values.items + (start * values.row_stride + first * values.feature_stride)
        if values.row_stride > 1:
            transpose(columns, values.row_stride, space.values, size, size, count)
            columns, stride = space.values, size
        for k in range(count):
            _rank_column(job.edges, first + k, columns + k * stride, size, space.ranks + k * size, space)
        transpose(
            space.ranks, size, job.ranks + (start * job.n_features + first), job.n_features, count, size
        )


@Kernel
def rank_entries(job: EntryJob, task: int, worker: int) -> None:
    """Rank a run of a sparse matrix's entries."""
    for entry in range(job.task_start[task], job.task_start[task + 1]):
        _rank_block(job.edges, int64(job.features[entry]), job.values + entry, int64(1), job.found[worker])
        job.ranks[entry] = job.found[worker][0]


def strided(matrix: np.ndarray) -> Strided:
    """Return a matrix for a kernel, with no copy if it is contiguous in either order."""
    if matrix.flags.f_contiguous:
        return Strided(as_input(matrix.ravel("F")), 1, len(matrix))
    return Strided(as_input(matrix.ravel()), matrix.shape[1], 1)
