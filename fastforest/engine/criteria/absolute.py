"""The absolute-error criterion.

With targets in order, the absolute error around the median is a sum over the gaps between neighbours:
each gap counts once for every unit of weight on its lighter side. So one pass scores a cut in all
lanes, and no median is needed.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.description import Criterion, KernelState, Target
from fastforest.engine.criteria.leaves import write_values
from fastforest.engine.criteria.moments import (
    ZERO,
    Rows,
    Sides,
    Step,
    Summary,
    is_squared_error,
    note_slots,
    rescale,
    score_step,
    slots_for,
    sum_moments,
    summarise,
)
from fastforest.engine.ordering import argsort
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, convert, maximum, minimum, spread, where
from fastforest.engine.runtime.simd.transfers import load, store


class Sorter(NamedTuple):
    """All targets, and space to put those of a node in order."""

    targets: Pointer
    n_outputs: int
    keys: Pointer
    order: Pointer


class AbsoluteError(NamedTuple):
    """For each output, the gaps between a node's sorted targets; for each row, its places."""

    sorter: Sorter
    gaps: Pointer
    places: Pointer


@step
def sort_targets(sorter: Sorter, rows: Rows, output: int) -> tuple[Pointer, Pointer]:
    """Return one output's targets in a node, and the positions that sort them."""
    keys, order = sorter.keys + output * rows.size, sorter.order + output * rows.size
    for i in range(rows.size):
        keys[i] = sorter.targets[rows.row[i] * sorter.n_outputs + output]
    argsort(keys, rows.size, order)
    return keys, order


@summarise.register(AbsoluteError)
def _summarise_absolute(criterion: AbsoluteError, rows: Rows, scale: float) -> Summary:
    weight, extent, scale, _ = sum_moments(rows, scale)
    sorter, reach = criterion.sorter, 0.0
    for output in range(sorter.n_outputs):
        keys, order = sort_targets(sorter, rows, output)
        reach = max(reach, keys[order[rows.size - 1]] - keys[order[0]])
    shared_scale = rescale(np.float64(1), reach)
    for first in range(0, sorter.n_outputs * rows.size, rows.size):
        keys, order = sorter.keys + first, sorter.order + first
        for i in range(rows.size - 1):
            criterion.gaps[first + i] = (keys[order[i + 1]] - keys[order[i]]) * shared_scale
    return Summary(weight, extent, scale, reach > 0, int64(0), 1 / (shared_scale * sorter.n_outputs))


@slots_for.register(AbsoluteError)
def _slots_for_absolute(criterion: AbsoluteError, n_rows: int, n_channels: int) -> int:
    return 64 if n_rows > 256 else 32  # each slot costs a pass over the rows


@is_squared_error.register(AbsoluteError)
def _needs_medians(criterion: AbsoluteError, summary: Summary) -> bool:
    return False


@note_slots.register(AbsoluteError)
def _remember_places(criterion: AbsoluteError, position: int, count: int, places: Pointer) -> None:
    for i in range(count):
        store(criterion.places, (position + i) * LANES, convert(load(places, i * LANES), np.int32))


@score_step.register(AbsoluteError)
def _score_absolute(criterion: AbsoluteError, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    score, weight = spread(ZERO), sides.left_weight + sides.right_weight
    for first in range(0, criterion.sorter.n_outputs * rows.size, rows.size):
        left, both = spread(ZERO), spread(ZERO)
        for i in range(first, first + rows.size - 1):
            position = criterion.sorter.order[i]
            places = load(criterion.places, position * LANES)
            is_left = (places <= moved.last_left_place) | (places == moved.missing_left_place)
            left = left + where(is_left, spread(rows.weight[position]), ZERO)
            both = both + rows.weight[position]
            right = both - left
            apart = minimum(left, sides.left_weight - left) + minimum(right, sides.right_weight - right)
            score += (minimum(both, weight - both) - apart) * criterion.gaps[i]
    return maximum(score, ZERO)


@write_values.register(Sorter)
def _write_medians(
    kind: Sorter, rows: Rows, weight: float, values: Pointer, columns: Pointer
) -> tuple[int, float]:
    loss = 0.0
    for output in range(kind.n_outputs):
        targets, order = sort_targets(kind, rows, output)
        middle, below = 0, np.float64(rows.weight[order[0]])
        while below < weight / 2:
            middle += 1
            below += rows.weight[order[middle]]
        median = targets[order[middle]]
        if below == weight / 2:
            median += (targets[order[middle + 1]] - median) / 2
        values[output] = median
        for i in range(rows.size):
            loss += rows.weight[i] * abs(targets[i] - median)
    return kind.n_outputs, loss / (weight * kind.n_outputs)


def _new_state(target: Target, space: Allocate, n_rows: int) -> KernelState:
    size = n_rows * target.n_outputs
    sorter = Sorter(target.flattened(), target.n_outputs, space(size, np.float64), space(size, np.int32))
    criterion = AbsoluteError(sorter, space(size, np.float32), space(n_rows * LANES, np.int32))
    return KernelState(criterion, sorter, 0)


ABSOLUTE_ERROR = Criterion(
    name="absolute_error",
    sklearn_name="absolute_error",
    for_classes=False,
    new_state=_new_state,
    sums_leaves=False,
    looks_up_targets=True,
    merges_rows=False,
)
