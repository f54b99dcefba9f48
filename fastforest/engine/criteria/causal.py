"""The criterion of a causal forest (Athey, Tibshirani and Wager, 2019).

The target's two outputs are the outcome and the treatment, each less what the features predict of it. A
node fits the slope of one on the other, and relabels each row with its pull on that slope. Two channels
count the rows on either side of the expected treatment, since a child with only one *arm* has no slope.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from fastforest.engine.criteria.description import Criterion, KernelState, Target
from fastforest.engine.criteria.leaves import Means
from fastforest.engine.criteria.moments import (
    NO_GAIN,
    ZERO,
    Rows,
    Sides,
    Step,
    Summary,
    entries_at,
    entries_per_row,
    is_squared_error,
    score_step,
    squared_gain,
    start_scan,
    summarise,
)
from fastforest.engine.criteria.relabelling import labels_at, relabel
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, convert, minimum, spread, where
from fastforest.engine.runtime.simd.transfers import load, store

_LEAST_SHARE = np.float32(
    0.05
)  # of a node's weight, in a child; noise would otherwise win with cuts at the ends


class Causal(NamedTuple):
    """All targets; a node's treatments and weights; and the rows of each arm on the left side."""

    targets: Pointer
    treatment: Pointer
    weight: Pointer
    left: Pointer


class _Line(NamedTuple):
    """A node's mean outcome and treatment, and the slope through them."""

    outcome: float
    treatment: float
    slope: float


def causal_target(outcomes: np.ndarray, treatments: np.ndarray) -> Target:
    """Return centred outcomes and treatments as a target, scaled so that float32 holds their products."""
    values = np.column_stack([outcomes, treatments])
    values = np.ldexp(values, -np.frexp(np.abs(values).max(axis=0))[1])
    y, w = (values - values.mean(axis=0)).T
    return Target(values, relabelled=w * (y - w * np.sum(w * y) / np.sum(w * w)))


@step
def _fit_line(criterion: Causal, rows: Rows) -> _Line:
    weight = outcome = treatment = products = squares = 0.0
    for i in range(rows.size):
        y, w = rows.target[i], criterion.targets[2 * rows.row[i] + 1]
        criterion.treatment[i], weighted = w, rows.weight[i] * w
        weight, outcome, treatment = (
            weight + rows.weight[i],
            outcome + rows.weight[i] * y,
            treatment + weighted,
        )
        products, squares = products + weighted * y, squares + weighted * w
    variation = squares - treatment * treatment / weight
    slope = (products - treatment * outcome / weight) / variation if variation > 2.0**-40 * squares else 0.0
    return _Line(outcome / weight, treatment / weight, slope)


@labels_at.register(Causal)
def _pulls_at(criterion: Causal, rows: Rows, fitted: _Line, position: int) -> tuple[Lanes, Lanes]:
    w = load(criterion.treatment, position) - fitted.treatment
    y = convert(load(rows.target, position), np.float64) - fitted.outcome
    weights = load(rows.weight, position)
    return weights, weights * convert(w * (y - w * fitted.slope), np.float32)


@summarise.register(Causal)
def _summarise_effects(criterion: Causal, rows: Rows, scale: float) -> Summary:
    return relabel(criterion, rows, _fit_line(criterion, rows), criterion.weight, 2)


@is_squared_error.register(Causal)
def _counts_arms(criterion: Causal, summary: Summary) -> bool:
    return False


@entries_per_row.register(Causal)
def _one_arm(criterion: Causal, summary: Summary) -> int:
    return 1


@entries_at.register(Causal)
def _arms_at(criterion: Causal, rows: Rows, entry: int, position: int) -> tuple[Lanes, Lanes]:
    is_treated = convert(load(criterion.treatment, position), np.float32) > ZERO
    return 0 - convert(is_treated, np.int32), spread(float32(1))


@start_scan.register(Causal)
def _start_arm_scan(criterion: Causal, n_channels: int) -> None:
    store(criterion.left, 0, spread(ZERO))
    store(criterion.left, LANES, spread(ZERO))


@score_step.register(Causal)
def _score_with_both_arms(criterion: Causal, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    fewest = spread(float32(1))
    for arm in range(0, 2 * LANES, LANES):
        left = load(criterion.left, arm) + load(moved.channels, arm)
        store(criterion.left, arm, left)
        fewest = minimum(fewest, minimum(left, load(moved.right_channels, arm)))
    least = (sides.left_weight + sides.right_weight) * _LEAST_SHARE
    is_allowed = (fewest > ZERO) & (minimum(sides.left_weight, sides.right_weight) >= least)
    return where(is_allowed, squared_gain(sides), NO_GAIN)


def _new_state(target: Target, space: Allocate, n_rows: int) -> KernelState:
    targets, size = target.flattened(), n_rows + LANES
    criterion = Causal(
        targets, space(size, np.float64), space(size, np.float32), space(2 * LANES, np.float32)
    )
    return KernelState(criterion, Means(targets, 2, False), 2)


CAUSAL = Criterion(
    name="causal",
    sklearn_name="squared_error",
    for_classes=False,
    new_state=_new_state,
    sums_leaves=False,
    gains_are_impurities=False,
    looks_up_targets=True,
    merges_rows=False,
)
