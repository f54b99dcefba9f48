"""Search all lanes of a tile for their best cut, with a histogram local to the node.

1. Each lane's own range of ranks is divided into equal *slots*. As nodes shrink so do their ranges,
   until a slot holds one rank and the search is exact. Missing values take the slot after the last.
2. Each row is added to its slot's *cell* in every lane.
3. A scan moves one slot at a time to the left side and scores the cut in all lanes at once. Both
   sides are true sums, not a total minus the left, so a light row is never lost to rounding.
4. If any value is missing, their slot moves to the front and the scan runs again.

A cell is a run of *strips* of sixteen floats: (weight, moment) pairs; then row counts, if
``min_samples_leaf`` needs them; then the criterion's channels, two to a strip.
"""

from typing import Any, NamedTuple

import numpy as np

from fastforest.engine.criteria.moments import (
    NO_GAIN,
    ZERO,
    Rows,
    Sides,
    Step,
    Summary,
    channels_sum_to_weight,
    is_squared_error,
    score_step,
    slots_for,
    start_scan,
    tally,
)
from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.constraints import Limits, is_allowed
from fastforest.engine.growth.tile import Span, ranks_at
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import (
    LANES,
    Lanes,
    add_pair,
    convert,
    lane_numbers,
    largest,
    load,
    load_pairs,
    mask_bits,
    maximum,
    minimum,
    spread,
    store,
    unzip,
    where,
    with_zeros,
    zero_pairs,
)
from fastforest.engine.runtime.pointers import Pointer

STRIP = 2 * LANES
BLOCK_ROWS = 64
_ROWS_PER_SUM = 2**20  # float32 stops counting at 2**24, so huge nodes are summed in parts
_ONE = np.float32(1)


class Histogram(NamedTuple):
    """Scratch space: the cells, the sums of the cells after each, and where a block's rows belong."""

    cells: Pointer
    tails: Pointer
    places: Pointer


class Search(NamedTuple):
    """A node, and what its cuts are judged by."""

    criterion: Any
    rows: Rows
    summary: Summary
    limits: Limits
    n_lanes: int


class Cuts(NamedTuple):
    """Each lane's best cut: its score, the highest rank that goes left, and the side of missing values."""

    score: Lanes
    rank: Lanes
    missing_left: Lanes


class Slots(NamedTuple):
    """How ranks map to slots. `size` slots hold values; one more holds missing values, if any."""

    low: Lanes
    width: Lanes
    size: int
    has_missing: bool
    cell_size: int
    channels_at: int


@step
def divide_span(search: Search, span: Span) -> Slots:
    """Divide each lane's range into slots of a whole number of ranks."""
    in_use = lane_numbers() < search.n_lanes
    extent = convert(maximum(span.high - span.low, 0), np.float32) + 0.5
    most = slots_for(search.criterion, search.rows.size, search.summary.n_channels)
    width = convert(extent / most, np.int32) + 1
    last = largest(where(in_use, convert(extent / convert(width, np.float32), np.int32), 0))
    channels_at = STRIP * (1 + (search.limits.min_rows > 1))
    cell_size = channels_at + STRIP * ((search.summary.n_channels + 1) >> 1)
    has_missing = mask_bits(in_use & (span.top == MISSING)) != 0
    return Slots(span.low, width, last + 1, has_missing, cell_size, channels_at)


@step
def locate(slots: Slots, ranks: Lanes) -> Lanes:
    """Return where each lane's pair lies, counted from the first slot."""
    # Half a rank of margin makes the rounded product land in the right slot.
    offsets = convert(ranks, np.float32) - (convert(slots.low, np.float32) - 0.5)
    slot = convert(offsets * (1.0 / convert(slots.width, np.float32)), np.int32)
    if slots.has_missing:
        slot = where(ranks == MISSING, slots.size, slot)
    return slot * slots.cell_size + lane_numbers() * 2


@step
def _add_pairs(rows: Rows, first: int, count: int, places: Pointer, n_lanes: int, cells: Pointer) -> None:
    weight, moment, whole = rows.weight + first, rows.moment + first, count & ~3
    for i in range(0, whole, 4):  # four rows share the loop over lanes
        pairs = (
            (weight[i], moment[i]),
            (weight[i + 1], moment[i + 1]),
            (weight[i + 2], moment[i + 2]),
            (weight[i + 3], moment[i + 3]),
        )
        for lane in range(LANES):
            if lane == n_lanes:
                break
            for k in range(4):
                add_pair(cells, places[(i + k) * LANES + lane], pairs[k][0], pairs[k][1])
    for i in range(whole, count):
        for lane in range(n_lanes):
            add_pair(cells, places[i * LANES + lane], weight[i], moment[i])


@step
def _add_block(search: Search, slots: Slots, first: int, count: int, places: Pointer, cells: Pointer) -> None:
    """Add `count` rows, from position `first` on, to the cells that `places` locates."""
    if not channels_sum_to_weight(search.criterion, search.summary):
        _add_pairs(search.rows, first, count, places, search.n_lanes, cells)
    if slots.channels_at > STRIP:
        for i in range(count):
            for lane in range(LANES):
                if lane == search.n_lanes:
                    break
                cells[places[i * LANES + lane] + STRIP - lane] += _ONE
    if not is_squared_error(search.criterion, search.summary):
        for i in range(count):
            tally(
                search.criterion,
                search.rows,
                first + i,
                places + i * LANES,
                search.n_lanes,
                cells + slots.channels_at,
            )


@step
def _weigh_cells(cells: Pointer, size: int, slots: Slots, n_channels: int) -> None:
    for at in range(slots.cell_size, size, slots.cell_size):
        weight = spread(ZERO)
        for channel in range(n_channels):
            weight += load(cells, at + slots.channels_at + channel * LANES)
        store(cells, at, with_zeros(weight))


@step
def clear(floats: Pointer, size: int) -> None:
    """Zero whole strips."""
    for at in range(0, size, STRIP):
        store(floats, at, zero_pairs())


@step
def move_strips(source: Pointer, target: Pointer, size: int) -> None:
    """Add whole strips to others, and zero them."""
    for at in range(0, size, STRIP):
        store(target, at, load_pairs(target, at) + load_pairs(source, at))
        store(source, at, zero_pairs())


@step
def add_rows(search: Search, slots: Slots, tile: Pointer, histogram: Histogram) -> None:
    """Fill the cells. The first is left empty, for missing values to move to."""
    size, n_rows = (slots.size + 2) * slots.cell_size, search.rows.size
    clear(histogram.cells, size)
    if n_rows > _ROWS_PER_SUM:
        clear(histogram.tails, size)
    for first in range(0, n_rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, n_rows - first)
        for i in range(count):
            store(histogram.places, i * LANES, locate(slots, ranks_at(tile, first + i)))
        _add_block(search, slots, first, count, histogram.places, histogram.cells + slots.cell_size)
        if (first + count) % _ROWS_PER_SUM == 0 and n_rows > _ROWS_PER_SUM:
            move_strips(histogram.cells, histogram.tails, size)
    if n_rows > _ROWS_PER_SUM:
        move_strips(histogram.tails, histogram.cells, size)
    if channels_sum_to_weight(search.criterion, search.summary):
        _weigh_cells(histogram.cells, size, slots, search.summary.n_channels)


@step
def _sum_tails(histogram: Histogram, cell_size: int, first: int, last: int) -> None:
    for strip in range(0, cell_size, STRIP):
        tail = zero_pairs()
        for slot in range(last, first, -1):
            tail += load_pairs(histogram.cells, slot * cell_size + strip)
            store(histogram.tails, (slot - 1) * cell_size + strip, tail)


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
        if slots.channels_at > STRIP:
            left_rows, right_rows = left_rows + load(cell, STRIP), load(tail, STRIP)
        at, last_left_cell = slots.channels_at, (slot - 1) * slots.cell_size
        moved = Step(cell + at, tail + at, search.summary.n_channels, last_left_cell, missing_left_cell)
        score = score_step(search.criterion, search.rows, sides, moved)
        score = where(is_allowed(search.limits, sides, left_rows, right_rows), score, NO_GAIN)
        best, best_slot = maximum(score, best), where(score > best, slot, best_slot)
    return best, best_slot


@step
def best_cuts(search: Search, slots: Slots, histogram: Histogram) -> Cuts:
    """Scan filled cells, with missing values on either side."""
    cuts = Cuts(spread(NO_GAIN), spread(np.int32(0)), spread(np.int32(0)))
    for missing_left in range(1 + slots.has_missing):
        if missing_left:
            missing = histogram.cells + (slots.size + 1) * slots.cell_size
            move_strips(missing, histogram.cells, slots.cell_size)
        score, n_left = _scan(search, slots, histogram, missing_left == 1)
        rank, better = minimum(slots.low + n_left * slots.width, MISSING) - 1, score > cuts.score
        cuts = Cuts(
            maximum(score, cuts.score),
            where(better, rank, cuts.rank),
            where(better, missing_left, cuts.missing_left),
        )
    return cuts
