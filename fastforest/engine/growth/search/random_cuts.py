"""Draw one cut for each lane, uniformly between its raw values in the node, and score it.

Only the side of each row matters here. Given those sides, the cut is uniform in the gap between them, so
the winner's threshold is drawn afresh in that gap when the tree is packed.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, int64

from fastforest.engine.criteria.moments import Sides, moment_units
from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.search.histogram import BLOCK_ROWS, Block, Search, write_pairs
from fastforest.engine.growth.search.pairs import score_cut
from fastforest.engine.growth.search.scan import Cuts
from fastforest.engine.growth.search.tile import Candidates, Span, ranks_at
from fastforest.engine.ordering import last_at_most_in_lanes
from fastforest.engine.ranks.search_grids import SearchGrids, cell_at, narrowed
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane,
    lane_numbers,
    lowest_bit,
    mask_bits,
    maximum,
    spread,
    where,
)
from fastforest.engine.runtime.simd.transfers import gather

_OWN_VALUE_ROWS = 3  # for each lane in use; up to this, reading every row's value is quicker than a search


class _Columns(NamedTuple):
    """The raw value of each rank, which for the feature in each lane begin at `first`."""

    values: Pointer
    first: Lanes
    n_lanes: int


@step
def _shares(features: Lanes, seed: int) -> Lanes:
    """Return a number in [0, 1) for each feature, by a hash that is narrow enough for lanes."""
    bits = (features + seed) * 0x21F0AAAD
    bits = (bits ^ (bits >> 16) ^ (seed >> 32)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return convert((bits ^ (bits >> 15)) >> 1, np.float64) * 2.0**-31


@step
def _values_of(columns: _Columns, ranks: Lanes) -> Lanes:
    places = columns.first + convert(ranks, np.int64)
    if columns.n_lanes <= LANES // 2:  # a constant mask spares the other loads
        return where(lane_numbers() < LANES // 2, gather(columns.values, places), 0.0)
    return gather(columns.values, places)


@step
def _last_row_up_to(columns: _Columns, tile: Pointer, size: int, span: Span, drawn: Lanes) -> Lanes:
    """Return the highest rank of a row whose value is at most `drawn`. The parent has just read them."""
    cut = span.low
    for i in range(size):
        ranks = ranks_at(tile, i)
        ranks = where(ranks < span.high, ranks, span.low)
        cut = maximum(cut, where(_values_of(columns, ranks) <= drawn, ranks, 0))
    return cut


@step
def _last_rank_up_to(centres: SearchGrids, features: Lanes, first: Lanes, span: Span, drawn: Lanes) -> Lanes:
    low, size, lanes = first, spread(int64(0)), mask_bits(span.low < span.high)
    while lanes:
        k, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        feature, is_own = int64(lane(features, k)), lane_numbers() == k
        cell = cell_at(centres, feature, lane(drawn, k))
        start, stop = lane(first, k) + lane(span.low, k), lane(first, k) + lane(span.high, k)
        start, stop = narrowed(centres, feature, cell, start, stop)
        low, size = where(is_own, start, low), where(is_own, max(stop - start, 0), size)
    return convert(last_at_most_in_lanes(centres.values, low, size, drawn) - first, np.int32)


@step
def draw_cuts(
    centres: SearchGrids, candidates: Candidates, tile: Pointer, size: int, span: Span, seed: int
) -> Lanes:
    """Return the highest rank that goes left in each lane: any but missing, in a lane of one value."""
    varies = (span.low < span.high) & (lane_numbers() < candidates.size)
    span = Span(where(varies, span.low, 0), where(varies, span.high, 0), span.top)
    if size == 2:  # a third of all splits, and every draw parts the rows in the same way
        return where(varies, span.low, MISSING - 1)
    first, share = (
        gather(centres.value_start, candidates.features),
        _shares(candidates.features, seed),
    )
    columns = _Columns(centres.values, first, candidates.size)
    lowest, highest = (
        _values_of(columns, span.low),
        _values_of(columns, span.high),
    )
    drawn = lowest * (1.0 - share) + highest * share
    if size <= _OWN_VALUE_ROWS * candidates.size:
        return where(varies, _last_row_up_to(columns, tile, size, span, drawn), MISSING - 1)
    return where(varies, _last_rank_up_to(centres, candidates.features, first, span, drawn), MISSING - 1)


@step
def score_without_histogram(search: Search, tile: Pointer, cut: Lanes, block: Block) -> Cuts:
    """Score cuts by squared error, where sums are whole and no value is missing."""
    zero, moment = spread(int32(0)), spread(int32(0))
    right_weight, right_moment = zero, zero
    for first in range(0, search.rows.size, BLOCK_ROWS):
        count = min(BLOCK_ROWS, search.rows.size - first)
        write_pairs(search, first, count, block, True)
        for i in range(count):
            is_right = convert(ranks_at(tile, first + i) > cut, np.int32)
            own = spread(block.pair_words[2 * i + 1])
            right_weight += is_right & block.pair_words[2 * i]
            right_moment, moment = right_moment + (is_right & own), moment + own
    unit, weight = moment_units(search.summary)[0], convert(right_weight, np.float32)
    sides = Sides(
        search.summary.weight - weight,
        convert(moment - right_moment, np.float32) * unit,
        weight,
        convert(right_moment, np.float32) * unit,
    )
    return Cuts(score_cut(search, tile, cut, sides), cut, zero)
