"""Squared error of the target, and of its distance from the node's mean.

A feature that acts only together with another, as in a product, shifts no mean, so squared error
passes it over. It does change how far targets scatter. One channel sums those distances.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.description import Criterion, KernelState, Target
from fastforest.engine.criteria.leaves import Mean
from fastforest.engine.criteria.moments import (
    ZERO,
    Rows,
    Sides,
    Step,
    Summary,
    entries_at,
    entries_per_row,
    has_whole_amounts,
    is_squared_error,
    score_step,
    squared_gain,
    start_scan,
    sum_moments,
    summarise,
)
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, magnitude, spread, total
from fastforest.engine.runtime.simd.transfers import load, store

_LEAST_ROWS = 200  # in smaller nodes, differences in spread are mostly noise
_STRETCH = np.float32(2)  # a feature shifts the distances far less than it would shift a mean


class MeanAndSpread(NamedTuple):
    """Each row's weighted distance from the node's mean, and the left side's sums of them."""

    distance: Pointer
    left: Pointer


@summarise.register(MeanAndSpread)
def _summarise_distances(criterion: MeanAndSpread, rows: Rows, scale: float) -> Summary:
    weight, extent, scale, is_mixed = sum_moments(rows, scale)
    n_channels, moments = int64(rows.size >= _LEAST_ROWS), spread(ZERO)
    for first in range(0, rows.size * n_channels, LANES):
        moments += load(rows.moment, first)  # zero past the last row
    mean = total(moments) / weight
    for first in range(0, rows.size * n_channels, LANES):
        offsets = load(rows.moment, first) - load(rows.weight, first) * mean
        store(criterion.distance, first, magnitude(offsets) * _STRETCH)
    return Summary(weight, extent, scale, is_mixed, n_channels, 1 / (scale * scale * weight))


@is_squared_error.register(MeanAndSpread)
def _ignores_distances(criterion: MeanAndSpread, summary: Summary) -> bool:
    return summary.n_channels == 0


@has_whole_amounts.register(MeanAndSpread)
def _has_distances(criterion: MeanAndSpread) -> bool:
    return False


@entries_per_row.register(MeanAndSpread)
def _one_distance(criterion: MeanAndSpread, summary: Summary) -> int:
    return summary.n_channels


@entries_at.register(MeanAndSpread)
def _distances_at(criterion: MeanAndSpread, rows: Rows, entry: int, position: int) -> tuple[Lanes, Lanes]:
    return spread(np.int32(0)), load(criterion.distance, position)


@start_scan.register(MeanAndSpread)
def _start_distance_scan(criterion: MeanAndSpread, n_channels: int) -> None:
    store(criterion.left, 0, spread(ZERO))


@score_step.register(MeanAndSpread)
def _score_with_distances(criterion: MeanAndSpread, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    if moved.n_channels == 0:
        return squared_gain(sides)
    left = load(criterion.left, 0) + load(moved.channels, 0)
    store(criterion.left, 0, left)
    distances = Sides(sides.left_weight, left, sides.right_weight, load(moved.right_channels, 0))
    return squared_gain(sides) + squared_gain(distances)


def _new_state(target: Target, space: Allocate, n_rows: int) -> KernelState:
    criterion = MeanAndSpread(space(n_rows + LANES, np.float32), space(LANES, np.float32))
    return KernelState(criterion, Mean(True), 1)


def _check_one_output(values: np.ndarray, weights: np.ndarray | None) -> None:
    if values.shape[1] > 1:
        raise ValueError(f"criterion='mean_and_spread' needs one output, but y has {values.shape[1]}.")


MEAN_AND_SPREAD = Criterion(
    name="mean_and_spread",
    sklearn_name="squared_error",
    for_classes=False,
    new_state=_new_state,
    check=_check_one_output,
    gains_are_impurities=False,
    merges_rows=False,  # a mean has no spread
)
