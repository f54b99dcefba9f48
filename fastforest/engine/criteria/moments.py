"""The squared-error criterion, and the steps that other criteria replace.

Every search sums two numbers on each side of a cut: the *weight*, and the *moment*, which is weight
times target. That is enough for squared error, and for Gini on two classes, which is twice the squared
error of a 0/1 target. Other criteria add *channels* of their own to the histogram.

Sums are float32, for scoring only. To keep them precise, targets are centred on one of the node's own
values and scaled by a power of two; small integers then stay exact, so that weights equal repeats.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64
from numpy.typing import DTypeLike

from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.dtypes import ROW, WEIGHT
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    largest,
    magnitude,
    maximum,
    reinterpret,
    spread,
    total,
    where,
)
from fastforest.engine.runtime.simd.transfers import load, store

ZERO: float = float32(0)
NO_GAIN: float = float32(-1)
"""The score of a cut that is not allowed. A cut that gains nothing scores zero, and is taken."""

_EXPONENT_BITS = 0x7F800000
_INVERSE_BITS = 0x7F000000  # minus the bits of a power of two, gives those of its inverse
_ANY_CENTRE_ROWS = 2**14  # up to this, an outlier that would round the others away outweighs them anyway


class SquaredError(NamedTuple):
    """Variance of one target, times `factor`."""

    factor: float


class Rows(NamedTuple):
    """The in-bag rows of one node. Targets are float64, or float32 where that changes no result."""

    row: Pointer
    weight: Pointer
    target: Pointer
    moment: Pointer
    size: int


def new_rows(space: Allocate, size: int, target_dtype: DTypeLike) -> Rows:
    """Return each worker's room for `size` rows."""
    return Rows._make([*(space(size, kind) for kind in (ROW, WEIGHT, target_dtype, np.float32)), size])


@step
def rows_in(bag: Rows, start: int, size: int) -> Rows:
    """Return a run of rows. All runs share the room for moments."""
    return Rows(bag.row + start, bag.weight + start, bag.target + start, bag.moment, size)


class Summary(NamedTuple):
    """What a search must know about a node's targets."""

    weight: float
    extent: float
    """The sum of the moments' sizes."""
    scale: float
    is_mixed: bool
    n_channels: int
    gain_unit: float
    """Turns a score into the decrease in impurity times weight."""


class Sides(NamedTuple):
    """The sums on either side of a cut, for each lane."""

    left_weight: Lanes
    left_moment: Lanes
    right_weight: Lanes
    right_moment: Lanes


@step
def rescale(scale: float, reach: float) -> float:
    """Return a power of two that brings `reach` near one: `scale` itself if that does."""
    while reach * scale > 256.0 and scale > 2.0**-1000:
        scale *= 2.0**-8
    while 0.0 < reach * scale < 2.0**-8 and scale < 2.0**1000:
        scale *= 2.0**8
    return scale


@step
def centre_among(first: float, middle: float, last: float, n_rows: int) -> float:
    """Return the target from which a node's moments are measured: in a large node, the median of three."""
    return first if n_rows <= _ANY_CENTRE_ROWS else max(min(first, last), min(max(first, last), middle))


@step
def centre_of(rows: Rows) -> float:
    """Return the centre of the targets that rows carry."""
    return centre_among(rows.target[0], rows.target[rows.size >> 1], rows.target[rows.size - 1], rows.size)


@step
def sum_moments(rows: Rows, scale: float) -> tuple[float, float, float, bool]:
    """Fill ``rows.moment``; return the total weight, the extent, the scale, and if targets differ."""
    centre = centre_of(rows)
    while True:
        weight, extent, reach = spread(ZERO), spread(ZERO), spread(centre - centre)
        for first in range(0, rows.size, LANES):
            inside = lane_numbers() < rows.size - first
            offsets = where(inside, load(rows.target, first) - centre, 0.0)
            weights = where(inside, load(rows.weight, first), ZERO)
            moments = weights * convert(offsets * scale, np.float32)
            store(rows.moment, first, moments)
            weight, extent = weight + weights, extent + magnitude(moments)
            reach = maximum(reach, magnitude(offsets))
        farthest = float64(largest(reach))
        used, scale = scale, rescale(scale, farthest)
        if scale == used:
            return total(weight), total(extent), scale, farthest > 0


@variant
def summarise(criterion: SquaredError, rows: Rows, scale: float) -> Summary:
    """Prepare a node's targets for scoring. `scale` is a first guess, which never changes a result."""
    weight, extent, scale, is_mixed = sum_moments(rows, scale)
    return Summary(weight, extent, scale, is_mixed, int64(0), criterion.factor / (scale * scale * weight))


@variant
def searched_rows(criterion: CriterionState, rows: Rows) -> Rows:
    """Return summarised rows with the weights that a search is to sum."""
    return rows


@step
def moment_units(summary: Summary) -> tuple[Lanes, Lanes]:
    """Return a power of two in units of which any sum of a node's moments fits an int32, and its inverse."""
    power = reinterpret(reinterpret(spread(summary.extent), np.int32) & _EXPONENT_BITS, np.float32)
    unit = maximum(power, 2.0**-64) * 2.0**-29
    return unit, reinterpret(_INVERSE_BITS - reinterpret(unit, np.int32), np.float32)


@variant
def slots_for(criterion: CriterionState, n_rows: int, n_channels: int) -> int:
    """Return how many histogram slots are worth their cost in a node."""
    return min(256, max(32, n_rows >> 2))


@variant
def is_squared_error(criterion: CriterionState, summary: Summary) -> bool:
    """Tell whether weights and moments alone score the cuts of a node."""
    return True


@variant
def channels_sum_to_weight(criterion: CriterionState, summary: Summary) -> bool:
    """Tell whether a node needs no moments, and can get its weights by adding up channels."""
    return False


@variant
def has_whole_amounts(criterion: CriterionState) -> bool:
    """Tell whether whole weights put whole amounts in the channels."""
    return True


@variant
def entries_per_row(criterion: CriterionState, summary: Summary) -> int:
    """Return to how many channels each row adds."""
    return 0


@variant
def entries_at(criterion: CriterionState, rows: Rows, entry: int, position: int) -> tuple[Lanes, Lanes]:
    """Return the channel and the amount of one entry of eight rows, from `position` on."""
    return spread(np.int32(0)), spread(ZERO)


@variant
def note_slots(criterion: CriterionState, position: int, count: int, places: Pointer) -> None:
    """See where `count` rows, from `position` on, belong in each lane."""


@variant
def start_scan(criterion: CriterionState, n_channels: int) -> None:
    """Empty the left side before a scan over the slots."""


@step
def squared_gain(sides: Sides) -> Lanes:
    """Return the decrease in squared error, times the node's weight."""
    gap = sides.left_moment * sides.right_weight - sides.right_moment * sides.left_weight
    return gap * (gap / (sides.left_weight * sides.right_weight))


class Step(NamedTuple):
    """One step of a scan: a slot moves from the right side to the left.

    Channels come two to a strip, and the strips are `plane` apart.
    """

    channels: Pointer
    right_channels: Pointer
    n_channels: int
    plane: int
    last_left_place: int
    missing_left_place: int


@variant
def score_step(criterion: CriterionState, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    """Score the cut after a slot. Scores are at least zero, or `NO_GAIN`."""
    return squared_gain(sides)
