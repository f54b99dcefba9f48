"""Finish a buffer's splits: place each threshold, and choose a side for missing values never seen there.

A threshold goes after the last rank whose raw value is not past the middle of the gap between the two
sides, or with random cuts a random point of it. Each look-up would wait for memory, so a block of splits
passes through one stage at a time.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING, WHOLE_GAP
from fastforest.engine.growth.tree_buffers import N_NODES, TreeBuffer
from fastforest.engine.ordering import last_at_most_in_lanes
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.ranks.search_grids import (
    SearchGrids,
    build_search_grids,
    cell_at,
    narrowed,
    single_cell_grids,
)
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, prefetch, scratch
from fastforest.engine.runtime.simd.lanes import LANES, lane_numbers, maximum, where
from fastforest.engine.runtime.simd.transfers import load, store
from fastforest.engine.trees.nodes import (
    feature_at,
    is_leaf_at,
    last_left_rank_at,
    left_child_at,
    missing_left_at,
    split_code,
)

_BLOCK_NODES = 256
_CENTRES_PER_LEAF = 256  # building grids for more takes longer than a hundred trees' searches without


class Gaps(NamedTuple):
    """A block of splits. `low` and `high` index all features' centres."""

    node: Pointer
    low: Pointer
    high: Pointer
    cell: Pointer
    middle: Pointer


def new_gaps(n_workers: int) -> Gaps:
    """Return space for each worker's block."""
    return Gaps._make(scratch(n_workers, _BLOCK_NODES, kind) for kind in [np.int64] * 4 + [np.float64])


def searchable_centres(features: Features, max_leaves: int, random_cuts: bool, n_workers: int) -> SearchGrids:
    """Return the centres with search grids, of single cells where trees would make too few searches."""
    start, centres = features.centre_start, features.centres
    if random_cuts or len(centres) <= _CENTRES_PER_LEAF * max_leaves:
        return build_search_grids(start, centres, n_workers)
    return single_cell_grids(start, centres)


@step
def _find_middles(buffer: TreeBuffer, centres: SearchGrids, gaps: Gaps, count: int) -> None:
    for i in range(count):
        node = gaps.node[i]
        feature = feature_at(buffer, node)
        first, last = centres.value_start[feature], centres.value_start[feature + 1] - 1
        low = gaps.low[i] = min(first + max(last_left_rank_at(buffer, node), 0), last)
        high = gaps.high[i] = min(first + buffer.above[node] - missing_left_at(buffer, node), last)
        prefetch(centres.values, low)
        prefetch(centres.values, high)
    for i in range(count):
        feature, share = feature_at(buffer, gaps.node[i]), buffer.share[gaps.node[i]] / WHOLE_GAP
        middle = gaps.middle[i] = (
            centres.values[gaps.low[i]] * (1 - share) + centres.values[gaps.high[i]] * share
        )
        gaps.cell[i] = cell_at(centres, feature, middle)
        prefetch(centres.n_below, gaps.cell[i])
    for i in range(count):
        feature = feature_at(buffer, gaps.node[i])
        gaps.low[i], gaps.high[i] = narrowed(centres, feature, gaps.cell[i], gaps.low[i], gaps.high[i])
        prefetch(centres.values, gaps.low[i])


@step
def _raise_lows_to_middles(centres: SearchGrids, gaps: Gaps, count: int) -> None:
    for first in range(0, count, LANES):
        low, high = load(gaps.low, first), load(gaps.high, first)
        size = where(lane_numbers() < count - first, maximum(high - low, 0), 0)
        store(gaps.low, first, last_at_most_in_lanes(centres.values, low, size, load(gaps.middle, first)))


@step
def _finish_split(buffer: TreeBuffer, node: int, middle_rank: int, importances: Pointer) -> None:
    feature, missing_left = feature_at(buffer, node), missing_left_at(buffer, node)
    left, threshold = left_child_at(buffer, node), middle_rank + missing_left
    threshold = pick(last_left_rank_at(buffer, node) < 0, 0, threshold)  # only missing values go left
    threshold = pick(buffer.above[node] - missing_left == MISSING, MISSING - 1, threshold)  # or right
    importances[feature] += buffer.gain[node]
    weight = buffer.gain  # a leaf holds its weight there, and now so does this node
    weight[node] = weight[left] + weight[left + 1]
    turns_left = (buffer.saw_missing[node] == 0) & (weight[left] > weight[left + 1])
    buffer.feature_code[node] = split_code(feature, missing_left + turns_left)
    buffer.threshold[node] = threshold + turns_left


@step
def place_thresholds(buffer: TreeBuffer, centres: SearchGrids, gaps: Gaps, importances: Pointer) -> None:
    """Turn gaps into thresholds, children before parents, and add up gains by feature."""
    for stop in range(buffer.sizes[N_NODES], 0, -_BLOCK_NODES):
        count = int64(0)
        for node in range(stop - 1, max(stop - _BLOCK_NODES, 0) - 1, -1):
            gaps.node[count] = node
            count += not is_leaf_at(buffer, node)
        _find_middles(buffer, centres, gaps, count)
        _raise_lows_to_middles(centres, gaps, count)
        for i in range(count):
            first = centres.value_start[feature_at(buffer, gaps.node[i])]
            _finish_split(buffer, gaps.node[i], gaps.low[i] - first, importances)
