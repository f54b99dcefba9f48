"""Build a histogram, local to the node, of all lanes of a tile.

1. Each lane's own range of ranks is divided into equal *slots*. As nodes shrink so do their ranges,
   until a slot holds one rank and the search is exact. Missing values take the slot after the last.
2. Each row is added to its slot's *cell* in every lane.

A cell is a run of *strips* of sixteen floats: (weight, moment) pairs; then (rows, 0) pairs, if
``min_samples_leaf`` needs them; then the criterion's channels, two to a strip.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import (
    ZERO,
    Rows,
    Summary,
    channels_sum_to_weight,
    is_squared_error,
    slots_for,
    tally,
)
from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.constraints import Limits
from fastforest.engine.growth.tile import Span, ranks_at
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import (
    LANES,
    Lanes,
    add_together,
    convert,
    halve_quads,
    lane_numbers,
    largest,
    load,
    load_pairs,
    mask_bits,
    maximum,
    spread,
    store,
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


class Slots(NamedTuple):
    """How ranks map to slots. `size` slots hold values; one more holds missing values, if any."""

    low: Lanes
    high: Lanes
    width: Lanes
    size: int
    has_missing: bool
    has_counts: bool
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
    has_counts = search.limits.min_rows > 1
    channels_at = STRIP * (1 + has_counts)
    cell_size = channels_at + STRIP * ((search.summary.n_channels + 1) >> 1)
    has_missing = mask_bits(in_use & (span.top == MISSING)) != 0
    return Slots(span.low, span.high, width, last + 1, has_missing, has_counts, cell_size, channels_at)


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
def _add_row(cells: Pointer, place: int, lane: int, pair: tuple[float, float], counts: bool) -> None:
    if counts:  # four floats a lane for now, so that counting costs no store of its own
        add_together(cells, int64(place) + 2 * lane, (pair[0], pair[1], _ONE, ZERO))
    else:
        add_together(cells, place, pair)


@step
def _add_pairs(search: Search, first: int, count: int, places: Pointer, cells: Pointer, counts: bool) -> None:
    weight, moment, whole = search.rows.weight + first, search.rows.moment + first, count & ~3
    for i in range(0, whole, 4):  # four rows share the loop over lanes
        weights = weight[i], weight[i + 1], weight[i + 2], weight[i + 3]
        moments = moment[i], moment[i + 1], moment[i + 2], moment[i + 3]
        for lane in range(LANES):
            if lane == search.n_lanes:
                break
            for k in range(4):
                _add_row(cells, places[(i + k) * LANES + lane], lane, (weights[k], moments[k]), counts)
    for i in range(whole, count):
        for lane in range(search.n_lanes):
            _add_row(cells, places[i * LANES + lane], lane, (weight[i], moment[i]), counts)


@step
def _add_block(search: Search, slots: Slots, first: int, count: int, places: Pointer, cells: Pointer) -> None:
    """Add `count` rows, from position `first` on, to the cells that `places` locates."""
    if slots.has_counts:
        _add_pairs(search, first, count, places, cells, True)
    elif not channels_sum_to_weight(search.criterion, search.summary):
        _add_pairs(search, first, count, places, cells, False)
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
def _separate_counts(cells: Pointer, size: int, slots: Slots) -> None:
    for at in range(slots.cell_size, size, slots.cell_size):
        pairs, counts = halve_quads(load_pairs(cells, at), load_pairs(cells, at + STRIP))
        store(cells, at, pairs)
        store(cells, at + STRIP, counts)


@step
def _weigh_cells(cells: Pointer, size: int, slots: Slots, n_channels: int) -> None:
    for at in range(slots.cell_size, size, slots.cell_size):
        weight = spread(ZERO)
        for channel in range(n_channels):
            weight += load(cells, at + slots.channels_at + channel * LANES)
        store(cells, at, with_zeros(weight))


@step
def _clear(floats: Pointer, size: int) -> None:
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
    _clear(histogram.cells, size)
    if n_rows > _ROWS_PER_SUM:
        _clear(histogram.tails, size)
    for first in range(0, n_rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, n_rows - first)
        for i in range(count):
            store(histogram.places, i * LANES, locate(slots, ranks_at(tile, first + i)))
        _add_block(search, slots, first, count, histogram.places, histogram.cells + slots.cell_size)
        if (first + count) % _ROWS_PER_SUM == 0 and n_rows > _ROWS_PER_SUM:
            move_strips(histogram.cells, histogram.tails, size)
    if n_rows > _ROWS_PER_SUM:
        move_strips(histogram.tails, histogram.cells, size)
    if slots.has_counts:
        _separate_counts(histogram.cells, size, slots)
    elif channels_sum_to_weight(search.criterion, search.summary):
        _weigh_cells(histogram.cells, size, slots, search.summary.n_channels)
