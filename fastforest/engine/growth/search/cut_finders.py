"""Choose how to search a tile: exactly in tiny nodes, by histogram in others, or at random.

Tiny nodes and random cuts reuse the histogram by first rewriting ranks as *keys*: a row's place
within the node, or its side of the cut. The commonest cases take the shortcuts in `pairs` and
`random_cuts`.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.criteria.moments import is_squared_error, slots_for
from fastforest.engine.dtypes import MISSING, RANK, WHOLE_GAP
from fastforest.engine.growth.search.histogram import Histogram, Search, add_rows, has_whole_sums
from fastforest.engine.growth.search.pairs import MAX_WEIGHT, count_below, search_pairs
from fastforest.engine.growth.search.random_cuts import draw_cuts, score_without_histogram
from fastforest.engine.growth.search.scan import Cuts, best_cuts, better_cuts, no_cuts
from fastforest.engine.growth.search.slots import divide_span, widest
from fastforest.engine.growth.search.tile import Candidates, Span, ranks_at, span_of
from fastforest.engine.ranks.search_grids import SearchGrids
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.randomness import derive
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    mask_bits,
    maximum,
    minimum,
    spread,
    where,
)
from fastforest.engine.runtime.simd.shuffles import twice
from fastforest.engine.runtime.simd.transfers import load_pairs, store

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
def _is_plain(search: Search, span: Span) -> bool:
    """Tell whether a weight and a moment on each side of a cut are all that its score depends on."""
    has_missing = mask_bits((span.top == MISSING) & (lane_numbers() < search.n_lanes))
    return is_squared_error(search.criterion, search.summary) and not has_missing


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


@step
def _write_sides(tile: Pointer, size: int, keys: Pointer, cuts: Lanes) -> None:
    for at in range(0, size * LANES, 2 * LANES):
        ranks = load_pairs(tile, at)
        store(keys, at, where(ranks == MISSING, ranks, minimum(ranks - minimum(ranks, cuts), 1)))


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
        can_pack = search.has_whole_weights and search.summary.weight <= MAX_WEIGHT
        if can_pack and _is_plain(search, span):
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
    drawn = draw_cuts(cut_finder.centres, candidates, tile, search.rows.size, span, derive(seed, _CUT_STREAM))
    if _is_plain(search, span) and has_whole_sums(search):
        return score_without_histogram(search, tile, drawn, cut_finder.histogram.block)
    _write_sides(tile, search.rows.size, cut_finder.keys, twice(convert(drawn, RANK)))
    zero = spread(np.int32(0))
    cuts, _ = _search_histogram(search, cut_finder.keys, Span(zero, zero + 1, span.top), cut_finder.histogram)
    rank = where(cuts.rank == 0, drawn, cuts.rank)
    return Cuts(cuts.score, rank, cuts.missing_left)


@variant
def share_of_gap(cut_finder: CutFinder, seed: int) -> int:
    """Return how far across the gap between a split's sides its threshold lies, in parts of `WHOLE_GAP`."""
    return WHOLE_GAP // 2


@share_of_gap.register(RandomCutFinder)
def _random_share_of_gap(cut_finder: RandomCutFinder, seed: int) -> int:
    return derive(derive(seed, _CUT_STREAM), 0) & (WHOLE_GAP - 1)
