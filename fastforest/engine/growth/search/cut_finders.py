"""Choose how to search a tile: exactly in tiny nodes, by histogram in others, or at random.

Tiny nodes and random cuts reuse the histogram by first rewriting ranks as *keys*: a row's place
within the node, or its side of the cut. The commonest tiny nodes take the shortcut in `pairs`.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import is_squared_error, slots_for
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.search.histogram import Histogram, Search, add_rows
from fastforest.engine.growth.search.pairs import MAX_WEIGHT, count_below, search_pairs
from fastforest.engine.growth.search.scan import Cuts, best_cuts, better_cuts, no_cuts
from fastforest.engine.growth.search.slots import divide_span, widest
from fastforest.engine.growth.search.tile import Candidates, Span, ranks_at, span_of
from fastforest.engine.ranks.search_grids import SearchGrids, cell_at, narrowed
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.randomness import derive, uniform
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane,
    lane_numbers,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    spread,
    where,
)
from fastforest.engine.runtime.simd.transfers import gather, store

EXACT_ROWS = 24
"""Nodes of up to this many rows are searched exactly."""

REFINED_ROWS = 2**14
"""Up to this size, the first splits of a tree get a second, finer histogram. All later ones build on them."""

_REFINED_DEPTH = 3
_CUT_STREAM = 3


class BestCutFinder(NamedTuple):
    """Searches for the best cut."""

    histogram: Histogram
    keys: Pointer


class RandomCutFinder(NamedTuple):
    """Draws one cut for each candidate, uniformly between its raw values in the node."""

    histogram: Histogram
    keys: Pointer
    centres: SearchGrids


CutFinder = BestCutFinder | RandomCutFinder


@step
def _search_histogram(search: Search, tile: Pointer, span: Span, histogram: Histogram) -> tuple[Cuts, Lanes]:
    slots = divide_span(
        span, search.n_lanes, slots_for(search.criterion, search.rows.size, search.summary.n_channels)
    )
    return best_cuts(search, slots, add_rows(search, slots, tile, histogram), histogram), widest(slots)


@step
def _write_places(tile: Pointer, size: int, keys: Pointer) -> Span:
    for i in range(size):
        ranks = ranks_at(tile, i)
        store(keys, i * LANES, convert(where(ranks == MISSING, ranks, count_below(tile, size, ranks)), RANK))
    return span_of(keys, size)


@step
def _rank_of_place(tile: Pointer, size: int, keys: Pointer, place: Lanes) -> Lanes:
    rank = spread(np.int32(-1))
    for i in range(size):
        rank = maximum(rank, where(ranks_at(keys, i) <= place, ranks_at(tile, i), -1))
    return rank


@step
def _zoom_in(tile: Pointer, size: int, keys: Pointer, first: Lanes, last: Lanes) -> Span:
    for i in range(size):
        ranks = ranks_at(tile, i)
        store(
            keys,
            i * LANES,
            convert(where(ranks == MISSING, ranks, minimum(maximum(ranks, first), last)), RANK),
        )
    return span_of(keys, size)


@variant
def find_cuts(
    cut_finder: CutFinder,
    search: Search,
    candidates: Candidates,
    tile: Pointer,
    span: Span,
    seed: int,
    depth: int,
) -> Cuts:
    """Return a cut for each lane of a tile."""
    size, keys = search.rows.size, tile
    if size <= EXACT_ROWS:
        has_missing = mask_bits((span.top == MISSING) & (lane_numbers() < search.n_lanes))
        can_pack = search.has_whole_weights and search.summary.weight <= MAX_WEIGHT
        if is_squared_error(search.criterion, search.summary) and can_pack and not has_missing:
            return search_pairs(search, tile, cut_finder.histogram.cell_words)
        keys, span = cut_finder.keys, _write_places(tile, size, cut_finder.keys)
    refines = depth < _REFINED_DEPTH and size <= REFINED_ROWS
    cuts = no_cuts()
    while True:
        found, width = _search_histogram(search, keys, span, cut_finder.histogram)
        cuts = better_cuts(cuts, found)
        if not (refines and mask_bits((width > 1) & (lane_numbers() < search.n_lanes))):
            break
        # Search again between the neighbours of each lane's best cut.
        keys, refines = cut_finder.keys, False
        span = _zoom_in(
            tile, size, keys, maximum(cuts.rank - width, 0), minimum(cuts.rank + width + 1, MISSING - 1)
        )
    if size <= EXACT_ROWS:
        return Cuts(cuts.score, _rank_of_place(tile, size, keys, cuts.rank), cuts.missing_left)
    return cuts


@step
def _draw_ranks(centres: SearchGrids, candidates: Candidates, span: Span, seed: int) -> Lanes:
    varies, value = (span.low < span.high) & (lane_numbers() < candidates.size), spread(0.0)
    low, size, lanes = spread(int64(0)), spread(int64(0)), mask_bits(varies)
    while lanes:
        k, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        feature, is_own = int64(lane(candidates.features, k)), lane_numbers() == k
        first, share = centres.value_start[feature], uniform(seed, feature)
        start, stop = first + lane(span.low, k), first + lane(span.high, k)
        drawn = centres.values[start] * (1 - share) + centres.values[stop] * share
        start, stop = narrowed(centres, feature, cell_at(centres, feature, drawn), start, stop)
        value = where(is_own, drawn, value)
        low = where(is_own, start, low)
        size = where(is_own, max(stop - start, 0), size)
    while mask_bits(size > 1):  # all lanes bisect together, so that their cache misses overlap
        middle = low + (size >> 1)
        low, size = where(gather(centres.values, middle) <= value, middle, low), size - (size >> 1)
    # Where there is one value, only missingness can split.
    return where(
        varies, convert(low - gather(centres.value_start, candidates.features), np.int32), MISSING - 1
    )


@find_cuts.register(RandomCutFinder)
def _cut_at_random(
    cut_finder: RandomCutFinder,
    search: Search,
    candidates: Candidates,
    tile: Pointer,
    span: Span,
    seed: int,
    depth: int,
) -> Cuts:
    drawn = _draw_ranks(cut_finder.centres, candidates, span, derive(seed, _CUT_STREAM))
    for i in range(search.rows.size):
        ranks = ranks_at(tile, i)
        side = 0 - convert(ranks > drawn, np.int32)
        store(cut_finder.keys, i * LANES, convert(where(ranks == MISSING, ranks, side), RANK))
    zero = spread(np.int32(0))
    cuts, _ = _search_histogram(search, cut_finder.keys, Span(zero, zero + 1, span.top), cut_finder.histogram)
    rank = where(cuts.rank == 0, drawn, cuts.rank)
    return Cuts(cuts.score, rank, cuts.missing_left)


@variant
def gap_at(cut_finder: CutFinder, cut: int, below: int, above: int) -> tuple[int, int]:
    """Return the ranks between which the threshold will be placed: those of the rows around the cut."""
    return below, above


@gap_at.register(RandomCutFinder)
def _gap_at_drawn_cut(cut_finder: RandomCutFinder, cut: int, below: int, above: int) -> tuple[int, int]:
    return cut, cut + 1
