"""Find each lane's best cut in a histogram.

A scan moves one slot at a time to the left side and scores the cut in all lanes at once. Both sides
are true sums, not a total minus the left, so a light row is never lost to rounding. If any value is
missing, their slot then moves to the front and the scan runs again.
"""

from typing import NamedTuple

import numpy as np
from numba import int32

from fastforest.engine.criteria.moments import (
    NO_GAIN,
    ZERO,
    Sides,
    Step,
    score_step,
    start_scan,
)
from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.constraints import is_allowed
from fastforest.engine.growth.histogram import STRIP, Histogram, Search, Slots, move_strips
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import (
    Lanes,
    load_pairs,
    maximum,
    spread,
    store,
    unzip,
    where,
    zero_pairs,
)
from fastforest.engine.runtime.pointers import Pointer


class Cuts(NamedTuple):
    """Each lane's best cut: its score, the highest rank that goes left, and the side of missing values."""

    score: Lanes
    rank: Lanes
    missing_left: Lanes


@step
def _sum_tails(histogram: Histogram, cell_size: int, first: int, last: int) -> None:
    for strip in range(0, cell_size, STRIP):
        tail = zero_pairs()
        for slot in range(last, first, -1):
            tail += load_pairs(histogram.cells, slot * cell_size + strip)
            store(histogram.tails, (slot - 1) * cell_size + strip, tail)


@step
def _counts(cell: Pointer) -> Lanes:
    return unzip(load_pairs(cell, STRIP))[0]


@step
def _scan(search: Search, slots: Slots, histogram: Histogram, missing_left: bool) -> tuple[Lanes, Lanes]:
    """Return each lane's best score, and how many slots of values lie left of that cut."""
    first = 1 - missing_left
    last = first + slots.size - 1 + slots.has_missing
    _sum_tails(histogram, slots.cell_size, first, last)
    start_scan(search.criterion, search.summary.n_channels)
    missing_left_cell = slots.size * slots.cell_size if missing_left else -1
    best, best_slot = spread(NO_GAIN), spread(np.int32(0))
    left, left_rows, right_rows = zero_pairs(), spread(ZERO), spread(ZERO)
    for slot in range(first, last):
        cell, tail = histogram.cells + slot * slots.cell_size, histogram.tails + slot * slots.cell_size
        left += load_pairs(cell, 0)
        (left_weight, left_moment), (right_weight, right_moment) = unzip(left), unzip(load_pairs(tail, 0))
        sides = Sides(left_weight, left_moment, right_weight, right_moment)
        if slots.has_counts:
            left_rows, right_rows = left_rows + _counts(cell), _counts(tail)
        at, last_left_cell = slots.channels_at, (slot - 1) * slots.cell_size
        moved = Step(cell + at, tail + at, search.summary.n_channels, last_left_cell, missing_left_cell)
        score = score_step(search.criterion, search.rows, sides, moved)
        score = where(is_allowed(search.limits, sides, left_rows, right_rows), score, NO_GAIN)
        best, best_slot = maximum(score, best), where(score > best, slot, best_slot)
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
def best_cuts(search: Search, slots: Slots, histogram: Histogram) -> Cuts:
    """Scan filled cells, with missing values on either side."""
    cuts = no_cuts()
    for missing_left in range(1 + slots.has_missing):
        if missing_left:
            missing = histogram.cells + (slots.size + 1) * slots.cell_size
            move_strips(missing, histogram.cells, slots.cell_size)
        score, n_left = _scan(search, slots, histogram, missing_left == 1)
        # A cut before or after every value parts them from missing ones, whatever values come later.
        rank = slots.low + n_left * slots.width - 1
        rank = where(n_left == 0, -1, where(rank >= slots.high, MISSING - 1, rank))
        cuts = better_cuts(cuts, Cuts(score, rank, spread(int32(missing_left))))
    return cuts
