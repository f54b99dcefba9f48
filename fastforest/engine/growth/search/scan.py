"""Find each lane's best cut in a histogram.

A scan moves one slot at a time to the left side and scores the cut in all lanes at once. Both sides
are true sums, not a total minus the left, so a light row is never lost to rounding. If any value is
missing, their slot then moves to the front and the scan runs again.
"""

from typing import NamedTuple

from numba import int32

from fastforest.engine.criteria.moments import NO_GAIN, ZERO, Sides, Step, score_step, start_scan
from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.search.constraints import if_allowed, if_enough_rows
from fastforest.engine.growth.search.histogram import STRIP, Histogram, Layout, Search, move_strips
from fastforest.engine.growth.search.slots import PLACE_BITS, Slots, last_rank_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, maximum, spread, where, zero_pairs
from fastforest.engine.runtime.simd.transfers import load, load_pairs, store


class Cuts(NamedTuple):
    """Each lane's best cut: its score, the highest rank that goes left, and the side of missing values."""

    score: Lanes
    rank: Lanes
    missing_left: Lanes


@step
def _sum_tails(histogram: Histogram, layout: Layout, first: int, last: int) -> None:
    for plane in range(0, layout.size, layout.plane):
        tail = zero_pairs()
        for at in range(plane + last * STRIP, plane + first * STRIP, -STRIP):
            tail += load_pairs(histogram.cells, at)
            store(histogram.tails, at - STRIP, tail)


@step
def _scan(
    search: Search, slots: Slots, layout: Layout, histogram: Histogram, missing_left: bool
) -> tuple[Lanes, Lanes]:
    """Return each lane's best score, and how many slots of values lie left of that cut."""
    first = 1 - missing_left
    last = first + slots.size - 1 + slots.has_missing
    _sum_tails(histogram, layout, first, last)
    start_scan(search.criterion, search.summary.n_channels)
    missing_left_place = slots.size << PLACE_BITS if missing_left else -1
    best, best_slot, n_left = spread(NO_GAIN), spread(int32(0)), spread(int32(first))
    left_weight, left_moment, left_rows = spread(ZERO), spread(ZERO), spread(ZERO)
    for slot in range(first, last):
        cell, tail = histogram.cells + slot * STRIP, histogram.tails + slot * STRIP
        left_weight, left_moment = left_weight + load(cell, 0), left_moment + load(cell, LANES)
        sides, at = Sides(left_weight, left_moment, load(tail, 0), load(tail, LANES)), layout.channels_at
        moved = Step(
            cell + at,
            tail + at,
            search.summary.n_channels,
            layout.plane,
            (slot - 1) << PLACE_BITS,
            missing_left_place,
        )
        score = if_allowed(search.limits, sides, score_step(search.criterion, search.rows, sides, moved))
        if search.limits.min_rows > 1:
            left_rows += load(cell, layout.plane)
            score = if_enough_rows(search.limits, left_rows, load(tail, layout.plane), score)
        best, best_slot, n_left = maximum(score, best), where(score > best, n_left, best_slot), n_left + 1
    return best, best_slot


@step
def no_cuts() -> Cuts:
    """Return cuts that any allowed one beats."""
    return Cuts(spread(NO_GAIN), spread(int32(0)), spread(int32(0)))


@step
def better_cuts(first: Cuts, second: Cuts) -> Cuts:
    """Return each lane's better cut; the first on a tie."""
    wins = second.score > first.score
    rank, side = where(wins, second.rank, first.rank), where(wins, second.missing_left, first.missing_left)
    return Cuts(maximum(second.score, first.score), rank, side)


@step
def best_cuts(search: Search, slots: Slots, layout: Layout, histogram: Histogram) -> Cuts:
    """Scan filled cells, with missing values on either side."""
    cuts = no_cuts()
    for missing_left in range(1 + slots.has_missing):
        if missing_left:
            missing = histogram.cells + (slots.size + 1) * STRIP
            move_strips(missing, histogram.cells, layout.size, layout.plane)
        score, n_left = _scan(search, slots, layout, histogram, missing_left == 1)
        # A cut before or after every value parts them from missing ones, whatever values come later.
        rank = last_rank_of(slots, n_left)
        rank = where(n_left == 0, -1, where(rank >= slots.high, MISSING - 1, rank))
        cuts = better_cuts(cuts, Cuts(score, rank, spread(int32(missing_left))))
    return cuts
