"""Build a histogram, local to the node, of all lanes of a tile.

A *strip* is two sums for each lane, and a *plane* is a strip for each slot, after a spare one. The first
plane holds weights and moments. Then comes one of row counts, if ``min_samples_leaf`` needs them, and
then the criterion's channels, two to a plane.

Whole weights are summed as integers, with moments in fixed point beside them, so that one instruction
adds a row to a lane. Either way the finished sums are float32.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.channels import CHANNEL_SLOTS
from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.criteria.moments import (
    ZERO,
    Rows,
    Summary,
    channels_sum_to_weight,
    entries_at,
    entries_per_row,
    has_whole_amounts,
    moment_units,
    note_slots,
)
from fastforest.engine.dtypes import RANK
from fastforest.engine.growth.search.adding import Additions, add_all
from fastforest.engine.growth.search.constraints import Limits
from fastforest.engine.growth.search.slots import Slots, locate
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, convert, reinterpret, spread, where, zero_pairs
from fastforest.engine.runtime.simd.shuffles import unzip, zip_lanes
from fastforest.engine.runtime.simd.transfers import load, load_pairs, store

STRIP = 2 * LANES
BLOCK_ROWS = 128
_ROWS_PER_SUM = 2**20  # float32 stops counting at 2**24, so huge nodes are summed in parts
_MOST_WHOLE_WEIGHT = 2**22  # past this, fixed point leaves too few bits to a row
_HALF = np.float32(0.5)


class Block(NamedTuple):
    """Where a few rows belong and what they add: as pairs, and to one channel each."""

    places: Pointer
    pairs: Pointer
    pair_words: Pointer
    offsets: Pointer
    amounts: Pointer


class Histogram(NamedTuple):
    """Scratch space: the sums, under three types, and those of all slots after each."""

    cells: Pointer
    cell_words: Pointer
    cell_pairs: Pointer
    tails: Pointer
    block: Block


class Search(NamedTuple):
    """A node, and what its cuts are judged by."""

    criterion: CriterionState
    rows: Rows
    summary: Summary
    limits: Limits
    n_lanes: int
    has_whole_weights: bool


class Layout(NamedTuple):
    """The floats in a plane, where the channels begin, and where the last plane ends."""

    plane: int
    channels_at: int
    size: int


def new_histogram(space: Allocate, n_channels: int) -> Histogram:
    """Return space for nodes of up to `n_channels` channels."""
    n_slots = 256 + 3
    size = STRIP * (3 * n_slots + min(n_slots * n_channels, CHANNEL_SLOTS + 35 * n_channels) // 2)
    cells, pairs = space(size, np.float32), space(BLOCK_ROWS, np.int64)
    singles = space(BLOCK_ROWS, np.int32), space(BLOCK_ROWS, np.int32)
    block = Block(space(BLOCK_ROWS * LANES, RANK), pairs, pairs.view(np.int32), *singles)
    return Histogram(cells, cells.view(np.int32), cells.view(np.int64), space(size, np.float32), block)


@step
def _as_bits(amounts: Lanes, is_whole: bool) -> Lanes:
    return convert(amounts, np.int32) if is_whole else reinterpret(amounts, np.int32)


@step
def _as_amounts(bits: Lanes, is_whole: bool) -> Lanes:
    return convert(reinterpret(bits, np.int32), np.float32) if is_whole else bits


@step
def write_pairs(search: Search, first: int, count: int, block: Block, is_whole: bool) -> None:
    """Write the weight and the moment of `count` rows to a block, as integers or as the bits of floats."""
    _, inverse = moment_units(search.summary)
    for i in range(0, count, LANES):
        weights, moments = load(search.rows.weight, first + i), load(search.rows.moment, first + i)
        if is_whole:
            moments = moments * inverse + where(moments < ZERO, spread(-_HALF), _HALF)
        store(block.pair_words, 2 * i, zip_lanes(_as_bits(weights, is_whole), _as_bits(moments, is_whole)))


@step
def _write_entries(
    search: Search, layout: Layout, entry: int, first: int, count: int, block: Block, is_whole: bool
) -> None:
    """Prepare to add each row to one channel. Entry -1 counts the rows."""
    for i in range(0, count, LANES):
        offsets, amounts = spread(np.int32(layout.plane)), spread(np.float32(1))
        if entry >= 0:
            channel, amounts = entries_at(search.criterion, search.rows, entry, first + i)
            offsets = (channel >> 1) * layout.plane + (channel & 1) * LANES + layout.channels_at
        store(block.offsets, i, offsets)
        store(block.amounts, i, _as_bits(amounts, is_whole))


@step
def _add_block(
    search: Search, layout: Layout, first: int, count: int, histogram: Histogram, is_whole: bool
) -> None:
    block, criterion, n_lanes = histogram.block, search.criterion, search.n_lanes
    note_slots(criterion, first, count, block.places)
    if not channels_sum_to_weight(criterion, search.summary):
        write_pairs(search, first, count, block, is_whole)
        add_all(
            Additions(histogram.cell_pairs + LANES, block.places, block.pairs, None, count), n_lanes, is_whole
        )
    for entry in range(-int64(search.limits.min_rows > 1), entries_per_row(criterion, search.summary)):
        _write_entries(search, layout, entry, first, count, block, is_whole)
        add_all(
            Additions(histogram.cell_words + STRIP, block.places, block.amounts, block.offsets, count),
            n_lanes,
            is_whole,
        )


@step
def _finish(search: Search, layout: Layout, cells: Pointer, is_whole: bool) -> None:
    """Turn the sums into floats, with a vector of weights and one of moments in the first plane."""
    for at in range(layout.plane, layout.size if is_whole else 0, STRIP):
        store(cells, at, _as_amounts(load_pairs(cells, at), True))
    if channels_sum_to_weight(search.criterion, search.summary):
        for at in range(STRIP, layout.plane, STRIP):
            weight = spread(ZERO)
            for strip in range(layout.channels_at + at, layout.size, layout.plane):
                weight += load(cells, strip) + load(cells, strip + LANES)
            store(cells, at, weight)
        return
    unit = moment_units(search.summary)[0] if is_whole else spread(np.float32(1))
    for at in range(STRIP, layout.plane, STRIP):
        weights, moments = unzip(_as_amounts(load_pairs(cells, at), is_whole))
        store(cells, at, weights)
        store(cells, at + LANES, moments * unit)


@step
def _clear(floats: Pointer, size: int) -> None:
    """Zero whole strips."""
    for at in range(0, size, STRIP):
        store(floats, at, zero_pairs())


@step
def move_strips(source: Pointer, target: Pointer, size: int, stride: int) -> None:
    """Add strips that are `stride` apart to others, and zero them."""
    for at in range(0, size, stride):
        store(target, at, load_pairs(target, at) + load_pairs(source, at))
        store(source, at, zero_pairs())


@step
def has_whole_sums(search: Search) -> bool:
    """Tell whether a node is summed in integers."""
    is_light = search.summary.weight <= _MOST_WHOLE_WEIGHT
    return search.has_whole_weights & is_light & has_whole_amounts(search.criterion)


@step
def add_rows(search: Search, slots: Slots, tile: Pointer, histogram: Histogram) -> Layout:
    """Fill the planes. The first strip of each is left empty, for missing values to move to."""
    plane, n_rows = (slots.size + 2) * STRIP, search.rows.size
    channels_at = plane * (1 + (search.limits.min_rows > 1))
    layout = Layout(plane, channels_at, channels_at + plane * ((search.summary.n_channels + 1) >> 1))
    is_whole = has_whole_sums(search)
    sums_in_parts = n_rows > _ROWS_PER_SUM and not is_whole
    _clear(histogram.cells, layout.size)
    if sums_in_parts:
        _clear(histogram.tails, layout.size)
    for first in range(0, n_rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, n_rows - first)
        locate(slots, tile + first * LANES, count, histogram.block.places)
        _add_block(search, layout, first, count, histogram, is_whole)
        if sums_in_parts and (first + count) % _ROWS_PER_SUM == 0:
            move_strips(histogram.cells, histogram.tails, layout.size, STRIP)
    if sums_in_parts:
        move_strips(histogram.tails, histogram.cells, layout.size, STRIP)
    _finish(search, layout, histogram.cells, is_whole)
    return layout
