"""Divide each lane's own range of ranks into equal *slots*.

As nodes shrink so do their ranges, until a slot holds one rank and the search is exact. Missing values
take the slot after the last. A rank's slot is ``(rank - low + 1) * scale >> 16``, which 16-bit lanes
work out for two rows at once.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.search.tile import Span
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    largest,
    mask_bits,
    maximum,
    minimum,
    multiply_high,
    where,
)
from fastforest.engine.runtime.simd.shuffles import twice
from fastforest.engine.runtime.simd.transfers import load_pairs, store

PLACE_BITS = 3
"""A *place* is a slot shifted left by this: where its strip lies, counted in pairs."""

_EXACT = 2**16 - 1


class Slots(NamedTuple):
    """How ranks map to slots, of which `size` hold values."""

    low: Lanes
    high: Lanes
    scale: Lanes
    size: int
    has_missing: bool


@step
def divide_span(span: Span, n_lanes: int, most: int) -> Slots:
    """Divide each lane's range into up to about `most` slots."""
    in_use, n_ranks = lane_numbers() < n_lanes, maximum(span.high - span.low, 0) + 1
    scale = minimum(convert(((most << 16) - 1) / convert(n_ranks, np.float32), np.int32), _EXACT)
    last = largest(where(in_use, n_ranks * scale >> 16, 0))
    return Slots(span.low, span.high, scale, last + 1, mask_bits(in_use & (span.top == MISSING)) != 0)


@step
def locate(slots: Slots, tile: Pointer, count: int, places: Pointer) -> None:
    """Write the places of a tile's rows, two at a time."""
    below, scale = twice(convert(slots.low - 1, RANK)), twice(convert(slots.scale, RANK))
    for at in range(0, count * LANES, 2 * LANES):
        ranks = load_pairs(tile, at)
        slot = multiply_high(ranks - below, scale)
        if slots.has_missing:
            slot = where(ranks == MISSING, slots.size, slot)
        store(places, at, slot << PLACE_BITS)


@step
def last_rank_of(slots: Slots, n_slots: Lanes) -> Lanes:
    """Return the highest rank that would lie in the first `n_slots` slots."""
    limit = (n_slots << 16) - 1
    count = convert(convert(limit, np.float32) / convert(slots.scale, np.float32), np.int32)
    return slots.low - 1 + where(count * slots.scale > limit, count - 1, count)  # if it was rounded up


@step
def widest(slots: Slots) -> Lanes:
    """Return how many ranks a slot holds at most."""
    return convert((_EXACT - 1) / convert(slots.scale, np.float32), np.int32) + 1
