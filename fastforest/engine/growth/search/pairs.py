"""Search a tiny node for squared error by comparing all pairs of its rows.

Most nodes of a full tree are tiny. Trying each row's rank as the cut is quadratic, but exact and free
of branches. A row's weight and moment share one int32, so a pair costs a comparison, a mask and a sum.
"""

import numpy as np
from numba import int32

from fastforest.engine.criteria.moments import Rows, Sides, Summary, moment_units, squared_gain
from fastforest.engine.growth.search.constraints import if_allowed, if_enough_rows
from fastforest.engine.growth.search.histogram import Search
from fastforest.engine.growth.search.scan import Cuts, no_cuts
from fastforest.engine.growth.search.tile import ranks_at
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    maximum,
    minimum,
    spread,
    total,
    where,
)
from fastforest.engine.runtime.simd.shuffles import doubled_halves
from fastforest.engine.runtime.simd.transfers import load, store

MAX_WEIGHT = 255
"""The whole weights of a node must fit in the low byte."""

_HALF = LANES // 2


@step
def _pack(rows: Rows, summary: Summary, packed: Pointer) -> tuple[Lanes, Lanes]:
    """Pack each row; return the sum, and the power of two that turns upper bytes back into moments."""
    (unit, inverse), sums = moment_units(summary), spread(int32(0))
    for first in range(0, rows.size, LANES):  # moments are zero up to the end of the last vector
        moments = convert(load(rows.moment, first) * inverse, np.int32) & ~MAX_WEIGHT
        store(packed, first, moments | convert(load(rows.weight, first), np.int32))
        sums += moments
    return spread(total(sums)), unit


@step
def count_below(tile: Pointer, size: int, limit: Lanes) -> Lanes:
    """Return how many rows of a tile have a rank below `limit`."""
    count = spread(int32(0))
    for j in range(size):
        count -= convert(ranks_at(tile, j) < limit, np.int32)
    return count


@step
def score_cut(search: Search, tile: Pointer, cut: Lanes, sides: Sides) -> Lanes:
    """Return the score by squared error of one cut in each lane, given the sums on its sides."""
    score = if_allowed(search.limits, sides, squared_gain(sides))
    if search.limits.min_rows > 1:
        left_rows = convert(count_below(tile, search.rows.size, cut + 1), np.float32)
        score = if_enough_rows(search.limits, left_rows, search.rows.size - left_rows, score)
    return score


@step
def _better_cut(best: Cuts, score: Lanes, cut: Lanes) -> Cuts:
    better = (score > best.score) | ((score == best.score) & (cut < best.rank))  # as a scan breaks ties
    return Cuts(maximum(score, best.score), where(better, cut, best.rank), best.missing_left)


@step
def _try_cut(
    search: Search, tile: Pointer, cut: Lanes, right: Lanes, whole: tuple[Lanes, Lanes], best: Cuts
) -> Cuts:
    moment, unit = whole
    right_weight, right_moment = convert(right & MAX_WEIGHT, np.float32), right & ~MAX_WEIGHT
    left_moment = convert(moment - right_moment, np.float32) * unit
    sides = Sides(
        search.summary.weight - right_weight,
        left_moment,
        right_weight,
        convert(right_moment, np.float32) * unit,
    )
    return _better_cut(best, score_cut(search, tile, cut, sides), cut)


@step
def _cuts_at(ranks: Pointer, size: int, row: int, is_doubled: bool) -> Lanes:
    """Return a row's ranks as cuts. In the second half of doubled lanes, they are those of a later row."""
    cut = load(ranks, min(row, size - 1) * LANES)
    if is_doubled:
        return where(lane_numbers() < _HALF, cut, load(ranks, min(row + 2, size - 1) * LANES))
    return cut


@step
def _try_all_cuts(
    search: Search, tile: Pointer, ranks: Pointer, whole: tuple[Lanes, Lanes], is_doubled: bool
) -> Cuts:
    size, zero, best = search.rows.size, spread(int32(0)), no_cuts()
    packed = ranks + size * LANES
    for i in range(0, size, 4 if is_doubled else 2):  # two cuts share the loads
        cut, next_cut = _cuts_at(ranks, size, i, is_doubled), _cuts_at(ranks, size, i + 1, is_doubled)
        right, next_right = zero, zero
        for j in range(size):
            other, row = load(ranks, j * LANES), spread(packed[j])
            right += convert(other > cut, np.int32) & row
            next_right += convert(other > next_cut, np.int32) & row
        best = _try_cut(search, tile, cut, right, whole, best)
        best = _try_cut(search, tile, next_cut, next_right, whole, best)
    return best


@step
def search_pairs(search: Search, tile: Pointer, space: Pointer) -> Cuts:
    """Return each lane's best cut. `space` has int32 room for the tile and a few vectors more."""
    size, zero = search.rows.size, spread(int32(0))
    ranks, packed = space, space + size * LANES
    whole = _pack(search.rows, search.summary, packed)
    if size == 2:  # a third of all splits, and there is only one cut to try
        low, high = ranks_at(tile, 0), ranks_at(tile, 1)
        right = where(low < high, spread(packed[1]), where(high < low, spread(packed[0]), zero))
        return _try_cut(search, tile, minimum(low, high), right, whole, no_cuts())
    # Idle lanes can try other cuts of the same features, unless a limit needs to know a lane's own feature.
    if search.n_lanes <= _HALF and search.limits.min_rows <= 1 and search.limits.trend is None:
        for i in range(size):
            store(ranks, i * LANES, doubled_halves(ranks_at(tile, i))[0])
        best = _try_all_cuts(search, tile, ranks, whole, True)
        return _better_cut(best, doubled_halves(best.score)[1], doubled_halves(best.rank)[1])
    for i in range(size):
        store(ranks, i * LANES, ranks_at(tile, i))
    return _try_all_cuts(search, tile, ranks, whole, False)
