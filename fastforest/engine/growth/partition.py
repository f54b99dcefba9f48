"""Divide a node's rows between its children, eight at a time and without a branch.

The larger side closes up in place, and the smaller waits in spare room to be put after it. Both keep
their order, so reads of the matrix always move forward.
"""

from typing import NamedTuple

from numba import int64

from fastforest.engine.criteria.moments import Rows
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.search.splitter import Split
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    count_bits,
    lane_numbers,
    largest,
    mask_bits,
    maximum,
    minimum,
    spread,
    where,
)
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load, store


class Aside(NamedTuple):
    """A bit for each row that goes left, and spare room under the types of a row's fields."""

    lefts: Pointer
    as_rows: Pointer
    as_weights: Pointer
    as_targets: Pointer


@step
def _mark_lefts(size: int, ranks: Pointer, split: Split, lefts: Pointer) -> tuple[int, int, int]:
    cut, n_left = split.rank + split.missing_left, int64(0)
    # Distances from the cut wrap around, so the largest is just left of it and the least just right.
    least, greatest = spread(RANK(MISSING)), spread(RANK(0))
    for first in range(0, size, LANES):
        inside = convert(lane_numbers(), RANK) < min(size - first, LANES)
        held = where(inside, load(ranks, first), ranks[0])
        distance = held - (split.rank + 1)
        least, greatest = minimum(least, distance), maximum(greatest, distance)
        bits = lefts[first >> 3] = mask_bits(inside & (held + split.missing_left <= cut))
        n_left += count_bits(bits)
    return n_left, (largest(greatest) + cut + 1) & MISSING, MISSING - largest(MISSING - least) + cut + 1


@step
def _load_rows(rows: Rows, at: int) -> tuple[Lanes, Lanes, Lanes]:
    return load(rows.row, at), load(rows.weight, at), load(rows.target, at)


@step
def _store_rows(rows: Rows, at: int, fields: tuple[Lanes, Lanes, Lanes]) -> None:
    store(rows.row, at, fields[0])
    store(rows.weight, at, fields[1])
    store(rows.target, at, fields[2])


@step
def _store_some_rows(rows: Rows, at: int, fields: tuple[Lanes, Lanes, Lanes], bits: int) -> int:
    store_some(rows.row, at, fields[0], bits)
    store_some(rows.weight, at, fields[1], bits)
    store_some(rows.target, at, fields[2], bits)
    return at + count_bits(bits)


@step
def partition(rows: Rows, ranks: Pointer, split: Split, aside: Aside) -> tuple[int, int, int]:
    """Return the left size and the ranks on either side of the cut, plus one where missing goes left."""
    n_left, below, above = _mark_lefts(rows.size, ranks, split, aside.lefts)
    n_first = max(n_left, rows.size - n_left)
    room, flip = rows.size - n_first + 2 * LANES, pick(n_left == n_first, 0, 255)
    spare = Rows(aside.as_rows + 2 * room, aside.as_weights + 3 * room, aside.as_targets, rows.moment, room)
    neighbours, n_kept, n_moved = _load_rows(rows, rows.size), int64(0), int64(0)
    for first in range(0, rows.size, LANES):
        fields, stay = _load_rows(rows, first), aside.lefts[first >> 3] ^ flip
        n_kept = _store_some_rows(rows, n_kept, fields, stay)
        n_moved = _store_some_rows(spare, n_moved, fields, stay ^ 255)
    for first in range(0, rows.size - n_first, LANES):
        _store_rows(rows, n_first + first, _load_rows(spare, first))
    _store_rows(rows, rows.size, neighbours)  # whole vectors have run over them
    return n_left, below, above


@step
def starts_of_children(start: int, n_left: int, n_right: int) -> tuple[int, int]:
    """Return where the left and the right rows of a divided node begin."""
    is_left_first = n_left >= n_right
    return start + pick(is_left_first, 0, n_right), start + pick(is_left_first, n_left, 0)
