"""Kernels that turn values into ranks: a value's rank is the number of its feature's edges below it."""

from typing import NamedTuple

from numba import int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.guides import Guided, cell_of, last_cell
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, prefetch
from fastforest.engine.runtime.threads import Kernel

BLOCK_ROWS = 256


class Strided(NamedTuple):
    """A matrix in either order."""

    items: Pointer
    row_stride: int
    feature_stride: int


class RankJob(NamedTuple):
    """Values, the ranks to fill, and edges that end in infinity. `block` and `found` are scratch."""

    values: Strided
    ranks: Strided
    n_rows: int
    n_features: int
    rows_per_task: int
    edges: Guided
    block: Pointer
    found: Pointer


class EntryJob(NamedTuple):
    """Scattered values, the feature of each, and the ranks to fill."""

    values: Pointer
    features: Pointer
    ranks: Pointer
    task_start: Pointer
    edges: Guided
    found: Pointer


@step
def _rank_block(guided: Guided, feature: int, block: Pointer, size: int, found: Pointer) -> None:
    """Search for a block of values in lockstep, so that cache misses overlap and nothing branches."""
    edges, n_below = guided.values + guided.value_start[feature], guided.n_below + guided.cell_start[feature]
    last = guided.value_start[feature + 1] - guided.value_start[feature] - 1
    origin, scale, cells = guided.origin[feature], guided.scale[feature], float(last_cell(guided, feature))
    for i in range(size):
        found[i] = cell_of(block[i], origin, scale, cells)
    for i in range(size):
        rank = found[i] = n_below[found[i]]
        prefetch(edges, rank)
    for halving in range(guided.n_halvings[feature] - 1, -1, -1):
        stride = 1 << halving
        for i in range(size):
            rank = int64(found[i])
            found[i] = pick(edges[min(rank + stride - 1, last)] < block[i], rank + stride, rank)
    for i in range(size):
        found[i] = found[i] if block[i] == block[i] else MISSING


@Kernel
def find_ranks(job: RankJob, task: int, worker: int) -> None:
    """Rank a run of rows in all features."""
    block, found, start = job.block[worker], job.found[worker], task * job.rows_per_task
    stop = min(start + job.rows_per_task, job.n_rows)
    for feature in range(job.n_features):
        for first in range(start, stop, BLOCK_ROWS):
            size = min(BLOCK_ROWS, stop - first)
            values = job.values.items + (first * job.values.row_stride + feature * job.values.feature_stride)
            ranks = job.ranks.items + (first * job.ranks.row_stride + feature * job.ranks.feature_stride)
            for i in range(size):
                block[i] = values[i * job.values.row_stride]
            _rank_block(job.edges, feature, block, size, found)
            for i in range(size):
                ranks[i * job.ranks.row_stride] = found[i]


@Kernel
def rank_entries(job: EntryJob, task: int, worker: int) -> None:
    """Rank a run of a sparse matrix's entries."""
    for entry in range(job.task_start[task], job.task_start[task + 1]):
        _rank_block(job.edges, int64(job.features[entry]), job.values + entry, int64(1), job.found[worker])
        job.ranks[entry] = job.found[worker][0]
