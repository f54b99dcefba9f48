"""Kernels that choose bins from sorted values, and turn values into ranks.

A feature with up to `MAX_BINS` distinct values gets a bin for each. Beyond that, a bin is a run of
neighbouring values: the extreme values keep bins of their own, the rest are divided evenly at the
widest gap nearby, and a gap that stands out from its surroundings is always an edge, so that a rare
value is never merged with a distant one. An edge lies halfway across its gap, and a value on an edge
belongs to the bin below.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, prefetch, rows_of
from fastforest.engine.runtime.threads import Kernel

MAX_BINS = 65_024
_TAIL_BINS = 1024
_GAP_BINS = 8192
_EVEN_BINS = MAX_BINS - 2 * _TAIL_BINS - _GAP_BINS - 2
_LARGEST = np.finfo(np.float64).max
BLOCK_ROWS = 256
GUIDE_CELLS = 2**16


class BinJob(NamedTuple):
    """Sorted values, NaN last, a row per feature; and a row each for their bins' lowest and highest."""

    values: Pointer
    n_values: int
    lowest: Pointer
    highest: Pointer
    n_bins: Pointer


@step
def _keep_distinct(values: Pointer, size: int) -> int:
    while size and values[size - 1] != values[size - 1]:
        size -= 1
    n_distinct, previous = min(size, 1), values[0]
    for i in range(1, size):
        value = values[n_distinct] = values[i]
        n_distinct, previous = n_distinct + (value != previous), value
    return n_distinct


@step
def _gap_after(values: Pointer, index: int) -> float:
    return np.float64(values[index + 1]) - np.float64(values[index])


@step
def _merge_values(values: Pointer, size: int, lowest: Pointer, highest: Pointer) -> int:
    n_bins, spare, inner = _TAIL_BINS, _GAP_BINS, size - 1 - 2 * _TAIL_BINS
    lowest[n_bins] = values[_TAIL_BINS]
    for window in range(_EVEN_BINS):
        start = _TAIL_BINS + window * inner // _EVEN_BINS
        stop = _TAIL_BINS + (window + 1) * inner // _EVEN_BINS
        widest, width = start, 0.0
        for index in range(start, stop):
            gap = _gap_after(values, index)
            widest, width = pick(gap > width, index, widest), max(gap, width)
        reach = min(_TAIL_BINS, 2 * (stop - start) + 8)
        wide = min(values[start] - values[start - reach], values[stop + reach] - values[stop])
        for index in range(start, stop) if width > wide else range(widest, widest + 1):
            if index == widest or (spare > 0 and _gap_after(values, index) > wide):
                highest[n_bins], lowest[n_bins + 1] = values[index], values[index + 1]
                n_bins, spare = n_bins + 1, spare - (index != widest)
    highest[n_bins] = values[size - 1 - _TAIL_BINS]
    for i in range(_TAIL_BINS):
        lowest[i] = highest[i] = values[i]
        lowest[n_bins + 1 + i] = highest[n_bins + 1 + i] = values[size - _TAIL_BINS + i]
    return n_bins + 1 + _TAIL_BINS


@Kernel
def choose_bins(job: BinJob, task: int, worker: int) -> None:
    """Find one feature's bins, overwriting its values."""
    feature = rows_of(job, task)
    n_bins = _keep_distinct(feature.values, job.n_values)
    if n_bins > MAX_BINS:
        n_bins = _merge_values(feature.values, n_bins, feature.lowest, feature.highest)
    else:
        for i in range(n_bins):
            feature.lowest[i] = feature.highest[i] = feature.values[i]
    job.n_bins[task] = n_bins


class Guides(NamedTuple):
    """For each feature, an even grid over its bulk that gives the first rank a value can have.

    A search then takes only as many halvings as the fullest cell needs.
    """

    cell_start: Pointer
    first_rank: Pointer
    origin: Pointer
    scale: Pointer
    n_halvings: Pointer


class RankJob(NamedTuple):
    """Values and ranks with their strides; and each feature's edges, which end in infinity."""

    values: Pointer
    value_strides: tuple[int, int]
    ranks: Pointer
    rank_strides: tuple[int, int]
    n_rows: int
    n_features: int
    rows_per_task: int
    edge_start: Pointer
    edges: Pointer
    guides: Guides
    block: Pointer
    found: Pointer


class GuideJob(NamedTuple):
    """Edges, and the guides to fill."""

    edge_start: Pointer
    edges: Pointer
    guides: Guides


@step
def _cell_of(value: float, origin: float, scale: float, last_cell: float) -> int:
    position = (value - origin) * scale
    position = position if position > 0 else 0.0  # NaN too
    return int32(position if position < last_cell else last_cell)


@Kernel
def build_guides(job: GuideJob, task: int, worker: int) -> None:
    """Fill one feature's guide."""
    guides, edges = job.guides, job.edges + job.edge_start[task]
    n_edges = job.edge_start[task + 1] - job.edge_start[task]
    n_cells = guides.cell_start[task + 1] - guides.cell_start[task]
    first_rank, last = guides.first_rank + guides.cell_start[task], max(0, n_edges - 2)
    outliers = n_edges >> 14
    origin = guides.origin[task] = max(edges[outliers], -_LARGEST)
    scale = n_cells / (edges[last - outliers] - origin)
    scale = guides.scale[task] = scale if 0 < scale < np.inf else 0.0
    for cell in range(n_cells):
        first_rank[cell] = 0
    for rank in range(n_edges - 1):
        first_rank[_cell_of(edges[rank], origin, scale, n_cells - 1.0)] += 1
    fullest = n_below = n_halvings = 0
    for cell in range(n_cells):
        count = int64(first_rank[cell])
        first_rank[cell], n_below, fullest = n_below, n_below + count, max(fullest, count)
    while fullest >> n_halvings:
        n_halvings += 1
    guides.n_halvings[task] = n_halvings


@step
def _rank_block(job: RankJob, feature: int, block: Pointer, size: int, found: Pointer) -> None:
    """Search for a block of values in lockstep, so that cache misses overlap and nothing branches."""
    guides, edges = job.guides, job.edges + job.edge_start[feature]
    last = job.edge_start[feature + 1] - job.edge_start[feature] - 1
    first_rank, origin, scale = (
        guides.first_rank + guides.cell_start[feature],
        guides.origin[feature],
        guides.scale[feature],
    )
    last_cell = guides.cell_start[feature + 1] - guides.cell_start[feature] - 1.0
    for i in range(size):
        found[i] = _cell_of(block[i], origin, scale, last_cell)
    for i in range(size):
        rank = found[i] = first_rank[found[i]]
        prefetch(edges, rank)
    for halving in range(guides.n_halvings[feature] - 1, -1, -1):
        stride = 1 << halving
        for i in range(size):
            rank = int64(found[i])
            found[i] = pick(edges[min(rank + stride - 1, last)] < block[i], rank + stride, rank)


@Kernel
def find_ranks(job: RankJob, task: int, worker: int) -> None:
    """Rank a run of rows in all features."""
    block, found, start = job.block[worker], job.found[worker], task * job.rows_per_task
    stop, (value_stride, _), (rank_stride, _) = (
        min(start + job.rows_per_task, job.n_rows),
        job.value_strides,
        job.rank_strides,
    )
    for feature in range(job.n_features):
        for first in range(start, stop, BLOCK_ROWS):
            size = min(BLOCK_ROWS, stop - first)
            values = job.values + (first * value_stride + feature * job.value_strides[1])
            ranks = job.ranks + (first * rank_stride + feature * job.rank_strides[1])
            for i in range(size):
                block[i] = values[i * value_stride]
            _rank_block(job, feature, block, size, found)
            for i in range(size):
                ranks[i * rank_stride] = pick(block[i] == block[i], found[i], MISSING)
