"""The innermost loop of growth: add each row of a block to its slot in every lane."""

from typing import NamedTuple

from numba import int64

from fastforest.engine.runtime.compiling import keep_apart, step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import LANES
from fastforest.engine.runtime.simd.transfers import add_bits


class Additions(NamedTuple):
    """Rows to add to `cells`: int64 pairs, or int32 amounts that each go to the channel at an offset."""

    cells: Pointer
    places: Pointer
    amounts: Pointer
    offsets: Pointer | None
    size: int


@variant
def _cells_of(offsets: Pointer, cells: Pointer, row: int) -> tuple[Pointer, int]:
    """Return the cells that a row adds to, and how many of them make a pair."""
    return cells + offsets[row], 2


@_cells_of.register(None)
def _cells_of_pairs(offsets: None, cells: Pointer, row: int) -> tuple[Pointer, int]:
    return cells, 1


@step
def _add_in_lanes(additions: Additions, n_lanes: int, is_whole: bool) -> None:
    cells, places, amounts, offsets, size = additions
    for i in range(size):
        (own, spacing), amount = _cells_of(offsets, cells, i), amounts[i]
        for lane in range(n_lanes):
            add_bits(own + lane, spacing * int64((places + i * LANES)[lane]), amount, is_whole)


@step
def _add_in_few_lanes(additions: Additions, fewest: int, n_lanes: int, is_whole: bool) -> None:
    if n_lanes == fewest:
        _add_in_lanes(additions, fewest, is_whole)
    elif n_lanes == fewest + 1:
        _add_in_lanes(additions, fewest + 1, is_whole)
    elif n_lanes == fewest + 2:
        _add_in_lanes(additions, fewest + 2, is_whole)
    else:
        _add_in_lanes(additions, fewest + 3, is_whole)


@step
def _add_unrolled(additions: Additions, n_lanes: int, is_whole: bool) -> None:
    if n_lanes <= 4:
        _add_in_few_lanes(additions, 1, n_lanes, is_whole)
    else:
        _add_in_few_lanes(additions, 5, n_lanes, is_whole)


@step
def add_all(additions: Additions, n_lanes: int, is_whole: bool) -> None:
    """Add integers, or else floats. Constants give each case a loop of its own, with no branch inside."""
    keep_apart()
    if is_whole:
        _add_unrolled(additions, n_lanes, True)
    else:
        _add_unrolled(additions, n_lanes, False)
