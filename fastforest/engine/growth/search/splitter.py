"""Find a node's best split over all its candidates."""

from typing import NamedTuple

from numba import float32, int64

from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.criteria.moments import NO_GAIN, Rows, Summary, centre_of, searched_rows
from fastforest.engine.growth.frontier import Node
from fastforest.engine.growth.search.candidates import (
    FeaturePool,
    draw_candidates,
    list_varying,
    next_listed,
    note_constants,
    undo_draws,
)
from fastforest.engine.growth.search.constraints import Limits, Monotonic, trend_in
from fastforest.engine.growth.search.cut_finders import CutFinder, find_cuts
from fastforest.engine.growth.search.dense import Dense
from fastforest.engine.growth.search.histogram import Search
from fastforest.engine.growth.search.scan import Cuts
from fastforest.engine.growth.search.sparse import Sparse
from fastforest.engine.growth.search.tile import (
    Candidates,
    Orders,
    Span,
    complete_lane,
    copy_lane,
    enter_node,
    fill_tile,
    reorder_levels,
    summary_in_tile,
)
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick
from fastforest.engine.runtime.randomness import derive
from fastforest.engine.runtime.simd.lanes import LANES, lane, lane_numbers, largest, where

SMALL_TILES = 2048
_TIE_STREAM = 2


class Splitter(NamedTuple):
    """All that one worker needs to split the nodes of one tree."""

    matrix: Dense | Sparse
    criterion: CriterionState
    cut_finder: CutFinder
    monotonic: Monotonic | None
    pool: FeaturePool
    small_tiles: Pointer
    large_tile: Pointer
    best_ranks: Pointer
    orders: Orders
    min_rows: float
    min_weight: float
    has_whole_weights: bool


class Split(NamedTuple):
    """The best split found so far. `lane_at` locates its lane among all the node's tiles, end to end."""

    score: float
    priority: int
    feature: int
    lane_at: int
    rank: int
    missing_left: int
    top: int


@step
def _better(best: Split, cuts: Cuts, candidates: Candidates, span: Span, tile_at: int, salt: int) -> Split:
    scores = where(lane_numbers() < candidates.size, cuts.score, NO_GAIN)
    score = largest(scores)
    # Ties go by a hash of the feature, so that they favour no column.
    hashes = (candidates.features ^ salt) * 0x2C1B3C6D
    hashes = ((hashes ^ (hashes >> 15)) * 0x297A2D39 >> 4) << 3
    priority = int64(largest(where(scores == score, hashes | lane_numbers(), -1)))
    wins = (score > best.score) | ((score == best.score) & (priority > best.priority))
    k = priority & (LANES - 1)
    return Split(  # without a branch, so that the next lanes need not wait for these
        max(score, best.score),
        pick(wins, priority, best.priority),
        pick(wins, lane(candidates.features, k), best.feature),
        pick(wins, tile_at + k, best.lane_at),
        pick(wins, lane(cuts.rank, k), best.rank),
        pick(wins, lane(cuts.missing_left, k), best.missing_left),
        pick(wins, lane(span.top, k), best.top),
    )


@step
def _search_tile(
    splitter: Splitter,
    node: Node,
    summary: Summary,
    candidates: Candidates,
    tile: Pointer,
    rows: Rows,
    span: Span,
) -> Cuts:
    span = reorder_levels(splitter.orders, candidates, tile, rows.size, span)
    own, factor = summary_in_tile(splitter.matrix, splitter.criterion, rows, summary)
    trend = trend_in(splitter.monotonic, node.number, candidates.features, centre_of(rows), own.scale)
    limits = Limits(splitter.min_rows, splitter.min_weight, trend)
    rows = searched_rows(splitter.criterion, rows)
    search = Search(splitter.criterion, rows, own, limits, candidates.size, splitter.has_whole_weights)
    cuts = find_cuts(splitter.cut_finder, search, candidates, tile, span, node.seed, node.depth)
    return Cuts(where(cuts.score > 0, cuts.score * float32(factor), cuts.score), cuts.rank, cuts.missing_left)


@step
def find_split(splitter: Splitter, rows: Rows, summary: Summary, node: Node) -> Split:
    """Search ``max_features`` candidates, and more until one can split. A negative score means none.

    The winner's ranks are left in ``splitter.best_ranks``.
    """
    pool = splitter.pool
    start = node.start
    stop = node.start + node.size
    salt = derive(node.seed, _TIE_STREAM)
    matrix, n_drawn, n_filled = enter_node(splitter.matrix, rows), int64(0), int64(0)
    best = Split(NO_GAIN, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn)
    n_wanted = list_varying(pool, start, stop) if pool.takes_all else pool.max_features
    while n_drawn < n_wanted or (not pool.takes_all and n_drawn < pool.size and best.score < 0):
        if pool.takes_all:
            candidates, n_drawn = next_listed(pool, n_drawn, n_wanted)
        else:
            candidates, n_drawn = draw_candidates(pool, n_drawn, node.seed, start, stop)
        if not candidates.size:
            continue
        # Small tiles all stay, so that the search of one need not wait to hear if the last has won.
        tile_at, n_filled = n_filled, n_filled + rows.size * LANES
        tile = splitter.small_tiles + tile_at if n_filled <= SMALL_TILES else splitter.large_tile
        in_tile, span = fill_tile(matrix, rows, candidates, tile)
        if note_constants(pool, candidates, span, start, stop):
            cuts = _search_tile(splitter, node, summary, candidates, tile, in_tile, span)
            best = _better(best, cuts, candidates, span, tile_at, salt)
            if n_filled > SMALL_TILES and best.lane_at >= tile_at:
                copy_lane(tile + (best.lane_at - tile_at), in_tile.size, splitter.best_ranks)
    undo_draws(pool, 0 if pool.takes_all else n_drawn)
    if best.score >= 0:
        if (best.lane_at & -LANES) + rows.size * LANES <= SMALL_TILES:
            copy_lane(splitter.small_tiles + best.lane_at, rows.size, splitter.best_ranks)
        complete_lane(matrix, rows, best.feature, splitter.large_tile, splitter.best_ranks)
    return best
