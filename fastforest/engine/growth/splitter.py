"""Find a node's best split over all its candidates, and divide its rows."""

from typing import Any, NamedTuple

from numba import float32, int64, uint16

from fastforest.engine.criteria.moments import NO_GAIN, Rows, Summary
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.candidates import Deck, deal, note_constants, put_back
from fastforest.engine.growth.constraints import Limits, trend_in
from fastforest.engine.growth.cutters import find_cuts
from fastforest.engine.growth.frontier import Node
from fastforest.engine.growth.histogram import Search
from fastforest.engine.growth.scan import Cuts
from fastforest.engine.growth.tile import (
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
from fastforest.engine.runtime.lanes import (
    LANES,
    lane,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from fastforest.engine.runtime.pointers import Pointer, copy_record, pick
from fastforest.engine.runtime.randomness import derive

SMALL_TILES = 2048
_TIE_STREAM = 2


class Splitter(NamedTuple):
    """All that one worker needs to split the nodes of one tree."""

    matrix: Any
    criterion: Any
    cutter: Any
    monotonic: Any
    deck: Deck
    small_tiles: Pointer
    best_ranks: Pointer
    orders: Orders
    min_rows: float
    min_weight: float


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
    trend = trend_in(splitter.monotonic, node.number, candidates.features, rows.target[0], own.scale)
    limits = Limits(splitter.min_rows, splitter.min_weight, trend)
    search = Search(splitter.criterion, rows, own, limits, candidates.size)
    cuts = find_cuts(splitter.cutter, search, candidates, tile, span, node.seed, node.depth)
    return Cuts(where(cuts.score > 0, cuts.score * float32(factor), cuts.score), cuts.rank, cuts.missing_left)


@step
def find_split(splitter: Splitter, rows: Rows, summary: Summary, node: Node, spare: Pointer) -> Split:
    """Search ``max_features`` candidates, and more until one can split. A negative score means none.

    The winner's ranks are left in ``splitter.best_ranks``. `spare` is room for one tile.
    """
    deck, start, stop, salt = (
        splitter.deck,
        node.start,
        node.start + node.size,
        derive(node.seed, _TIE_STREAM),
    )
    matrix, n_drawn, n_filled = enter_node(splitter.matrix, rows), int64(0), int64(0)
    best = Split(NO_GAIN, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn)
    while n_drawn < deck.max_features or (n_drawn < deck.size and best.score < 0):
        candidates, n_drawn = deal(deck, n_drawn, node.seed, start, stop)
        if not candidates.size:
            continue
        # Small tiles all stay, so that the search of one need not wait to hear if the last has won.
        tile_at, n_filled = n_filled, n_filled + rows.size * LANES
        tile = splitter.small_tiles + tile_at if n_filled <= SMALL_TILES else spare
        in_tile, span = fill_tile(matrix, rows, candidates, tile)
        if note_constants(deck, candidates, span, start, stop):
            cuts = _search_tile(splitter, node, summary, candidates, tile, in_tile, span)
            best = _better(best, cuts, candidates, span, tile_at, salt)
            if n_filled > SMALL_TILES and best.lane_at >= tile_at:
                copy_lane(tile + (best.lane_at - tile_at), in_tile.size, splitter.best_ranks)
    put_back(deck, n_drawn)
    if best.score >= 0:
        if (best.lane_at & -LANES) + rows.size * LANES <= SMALL_TILES:
            copy_lane(splitter.small_tiles + best.lane_at, rows.size, splitter.best_ranks)
        complete_lane(matrix, rows, best.feature, spare, splitter.best_ranks)
    return best


@step
def _gap_around(ranks: Pointer, size: int, split: Split) -> tuple[int, int]:
    # Distances from the cut wrap around, so the largest is just left of it and the least just right.
    least, greatest = spread(RANK(MISSING)), spread(RANK(0))
    store(ranks, size, spread(ranks[0]))
    for first in range(0, size, LANES):
        distance = load(ranks, first) - (split.rank + 1)
        least, greatest = minimum(least, distance), maximum(greatest, distance)
    past_cut = split.rank + split.missing_left + 1
    return (largest(greatest) + past_cut) & MISSING, MISSING - largest(MISSING - least) + past_cut


@step
def partition(rows: Rows, ranks: Pointer, split: Split, target: Rows) -> tuple[int, int, int]:
    """Move left rows to the front of `target` and right rows to its back, without a branch.

    Both sides stay in ascending or descending order, so reads of the matrix keep one direction.
    Returns the left size and the ranks on either side of the cut, plus one where missing goes left.
    """
    cut, front = uint16(split.rank + split.missing_left), 0
    for i in range(rows.size):
        goes_left = RANK(ranks[i] + split.missing_left) <= cut
        to = front + pick(goes_left, 0, rows.size - 1 - i)
        copy_record(rows.row, i, target.row, to)
        front += goes_left
    below, above = _gap_around(ranks, rows.size, split)
    return front, below, above
