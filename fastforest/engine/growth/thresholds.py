"""Finish a draft's splits: place each threshold, and choose a side for missing values never seen there.

A threshold goes after the last rank whose raw value is not past the middle of the gap between the two
sides. Each look-up would wait for memory, so a block of splits passes through one stage at a time.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.drafts import N_NODES, Draft
from fastforest.engine.ordering import last_at_most
from fastforest.engine.ranks.search_grids import Guided, cell_at, narrowed
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, prefetch, scratch

_BLOCK_NODES = 256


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


@step
def _find_middles(draft: Draft, centres: Guided, gaps: Gaps, count: int) -> None:
    for i in range(count):
        node = gaps.node[i]
        code = int64(draft.feature_code[node])
        first, last = centres.value_start[code >> 1], centres.value_start[(code >> 1) + 1] - 1
        low = gaps.low[i] = min(first + max(draft.below[node] - (code & 1), 0), last)
        high = gaps.high[i] = min(first + draft.above[node] - (code & 1), last)
        prefetch(centres.values, low)
        prefetch(centres.values, high)
    for i in range(count):
        feature = int64(draft.feature_code[gaps.node[i]] >> 1)
        middle = gaps.middle[i] = centres.values[gaps.low[i]] / 2 + centres.values[gaps.high[i]] / 2
        gaps.cell[i] = cell_at(centres, feature, middle)
        prefetch(centres.n_below, gaps.cell[i])
    for i in range(count):
        feature = int64(draft.feature_code[gaps.node[i]] >> 1)
        gaps.low[i], gaps.high[i] = narrowed(centres, feature, gaps.cell[i], gaps.low[i], gaps.high[i])
        prefetch(centres.values, gaps.low[i])


@step
def _finish_split(draft: Draft, node: int, middle_rank: int, importances: Pointer) -> None:
    code, left = int64(draft.feature_code[node]), node + draft.child[node]
    threshold = middle_rank + (code & 1)
    threshold = pick(draft.below[node] < (code & 1), 0, threshold)  # only missing values go left
    threshold = pick(draft.above[node] - (code & 1) == MISSING, MISSING - 1, threshold)  # or right
    importances[code >> 1] += draft.gain[node]
    weight = draft.gain  # a leaf holds its weight there, and now so does this node
    weight[node] = weight[left] + weight[left + 1]
    turns_left = (draft.saw_missing[node] == 0) & (weight[left] > weight[left + 1])
    draft.feature_code[node], draft.below[node] = code + turns_left, threshold + turns_left


@step
def place_thresholds(draft: Draft, centres: Guided, gaps: Gaps, importances: Pointer) -> None:
    """Turn ``draft.below`` into thresholds, children before parents, and add up gains by feature."""
    for stop in range(draft.sizes[N_NODES], 0, -_BLOCK_NODES):
        count = int64(0)
        for node in range(stop - 1, max(stop - _BLOCK_NODES, 0) - 1, -1):
            gaps.node[count] = node
            count += draft.child[node] > 0
        _find_middles(draft, centres, gaps, count)
        for i in range(count):
            first = centres.value_start[draft.feature_code[gaps.node[i]] >> 1]
            middle_rank = last_at_most(centres.values, gaps.low[i], gaps.high[i], gaps.middle[i]) - first
            _finish_split(draft, gaps.node[i], middle_rank, importances)
