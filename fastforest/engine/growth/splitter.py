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
    where,
)
from fastforest.engine.runtime.pointers import Pointer, copy_record, pick
from fastforest.engine.runtime.randomness import derive

_TIE_STREAM = 2
_SMALL_TILES = 2048


class Splitter(NamedTuple):
    """All that one worker needs to split the nodes of one tree."""

    matrix: Any
    criterion: Any
    cutter: Any
    monotonic: Any
    deck: Deck
    tiles: Pointer
    """Room for two tiles: the one that holds the best split so far, and the one being searched."""
    tile_size: int
    orders: Orders
    min_rows: float
    min_weight: float


class Split(NamedTuple):
    """The best split found so far. Its feature's ranks lie in a lane that starts at `lane_at`."""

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
def _next_tile(splitter: Splitter, best: Split, size: int, n_filled: int) -> int:
    """Return a place for a tile that spares the best one: a fresh one while the node's tiles are small."""
    if (n_filled + 1) * size * LANES <= min(_SMALL_TILES, splitter.tile_size):
        return n_filled * size * LANES
    return splitter.tile_size if n_filled and best.lane_at < splitter.tile_size else 0


@step
def find_split(splitter: Splitter, rows: Rows, summary: Summary, node: Node) -> Split:
    """Search ``max_features`` candidates, and more until one can split. A negative score means none."""
    deck, start, stop, seed = splitter.deck, node.start, node.start + node.size, node.seed
    salt, n_drawn = derive(seed, _TIE_STREAM), int64(0)
    best = Split(NO_GAIN, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn, n_drawn)
    matrix, n_filled = enter_node(splitter.matrix, rows), int64(0)
    while n_drawn < deck.max_features or (n_drawn < deck.size and best.score < 0):
        candidates, n_drawn = deal(deck, n_drawn, seed, start, stop)
        if not candidates.size:
            continue
        tile_at = _next_tile(splitter, best, rows.size, n_filled)
        tile, n_filled = splitter.tiles + tile_at, n_filled + 1
        in_tile, span = fill_tile(matrix, rows, candidates, tile)
        if note_constants(deck, candidates, span, start, stop):
            span = reorder_levels(splitter.orders, candidates, tile, in_tile.size, span)
            own, factor = summary_in_tile(matrix, splitter.criterion, in_tile, summary)
            trend = trend_in(
                splitter.monotonic, node.number, candidates.features, in_tile.target[0], own.scale
            )
            limits = Limits(splitter.min_rows, splitter.min_weight, trend)
            search = Search(splitter.criterion, in_tile, own, limits, candidates.size)
            cuts = find_cuts(splitter.cutter, search, candidates, tile, span, seed, node.depth)
            cuts = Cuts(
                where(cuts.score > 0, cuts.score * float32(factor), cuts.score), cuts.rank, cuts.missing_left
            )
            best = _better(best, cuts, candidates, span, tile_at, salt)
    put_back(deck, n_drawn)
    return best


@step
def _gap_around(tile: Pointer, size: int, k: int, split: Split) -> tuple[int, int]:
    # Distances from the cut wrap around, so the largest is just left of it and the least just right.
    least, greatest = spread(RANK(MISSING)), spread(RANK(0))
    for i in range(size):
        distance = load(tile, i * LANES) - (split.rank + 1)
        least, greatest = minimum(least, distance), maximum(greatest, distance)
    past_cut = split.rank + split.missing_left + 1
    return (lane(greatest, k) + past_cut) & MISSING, lane(least, k) + past_cut


@step
def partition(rows: Rows, tiles: Pointer, lane_at: int, split: Split, target: Rows) -> tuple[int, int, int]:
    """Move left rows to the front of `target` and right rows to its back, without a branch.

    Both sides stay in ascending or descending order, so reads of the matrix keep one direction.
    Returns the left size and the ranks on either side of the cut, plus one where missing goes left.
    """
    ranks, cut, front = tiles + lane_at, uint16(split.rank + split.missing_left), 0
    for i in range(rows.size):
        goes_left = RANK(ranks[i * LANES] + split.missing_left) <= cut
        to = front + pick(goes_left, 0, rows.size - 1 - i)
        copy_record(rows.row, i, target.row, to)
        front += goes_left
    k = lane_at & (LANES - 1)
    below, above = _gap_around(tiles + (lane_at - k), rows.size, k, split)
    return front, below, above
