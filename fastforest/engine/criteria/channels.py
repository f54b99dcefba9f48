"""Criteria over several sums: many classes, many outputs, entropy and Poisson deviance.

For each output, a row adds an *amount* to a *channel*: its weight to the channel of its class, or its
moment to the channel of that output. Only the classes present in a node get channels. A formula then
scores each channel from its sums on both sides, and the scores add up.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import float32, int64

from fastforest.engine.criteria.description import Criterion, KernelState, Target
from fastforest.engine.criteria.labels import Labels, new_labels, number_classes
from fastforest.engine.criteria.leaves import Mean, Means, Shares
from fastforest.engine.criteria.moments import (
    NO_GAIN,
    ZERO,
    Rows,
    Sides,
    SquaredError,
    Step,
    Summary,
    centre_among,
    channels_sum_to_weight,
    entries_at,
    entries_per_row,
    has_whole_amounts,
    is_squared_error,
    rescale,
    score_step,
    slots_for,
    squared_gain,
    start_scan,
    sum_moments,
    summarise,
)
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    spread,
    total,
    where,
)
from fastforest.engine.runtime.simd.transfers import load, store

CHANNEL_SLOTS = 2**14
"""Slots times channels that a histogram holds at most, unless it is down to 32 slots."""

_LOG_2 = np.log(2.0)


class Squares(NamedTuple):
    """Gini or squared error."""

    factor: float


class Logs(NamedTuple):
    """Entropy, or Poisson deviance, which needs a positive sum on both sides."""

    factor: float
    needs_positive: bool


Formula = Squares | Logs


class Entries(NamedTuple):
    """The channel and amount of each row of a node, output after output, and the left side's sums."""

    channel: Pointer
    amount: Pointer
    left: Pointer


class Classes(NamedTuple):
    """A channel for each class."""

    formula: Formula
    entries: Entries
    n_outputs: int
    labels: Labels


class Outputs(NamedTuple):
    """A channel for each numeric output."""

    formula: Formula
    entries: Entries
    n_outputs: int
    targets: Pointer


@step
def _sum_weights(rows: Rows) -> float:
    weight = spread(ZERO)
    for first in range(0, rows.size, LANES):
        weight += where(lane_numbers() < rows.size - first, load(rows.weight, first), ZERO)
    return total(weight)


@summarise.register(Classes)
def _summarise_classes(criterion: Classes, rows: Rows, scale: float) -> Summary:
    n_present = number_classes(criterion.labels, rows, criterion.entries.channel)
    n_outputs = criterion.n_outputs
    if n_present == n_outputs:
        return Summary(float32(1), ZERO, scale, False, n_present, 1.0)
    if n_present > 2 and n_outputs == 1:
        weight, extent = _sum_weights(rows), ZERO
    else:
        weight, extent, scale, _ = sum_moments(rows, scale)
        if n_present == 2 and _is_squares(criterion.formula):  # two class numbers are a 0/1 target, stretched
            stretch = scale * (criterion.labels.present[1] - criterion.labels.present[0])
            return Summary(
                weight, extent, scale, True, int64(0), 2 * _gain_unit(criterion.formula, weight, stretch)
            )
    unit = _gain_unit(criterion.formula, weight, np.float64(1)) / n_outputs
    return Summary(weight, extent, scale, True, n_present, unit)


@step
def _output_of(criterion: Outputs, rows: Rows, output: int) -> tuple[Pointer, float]:
    """Return one output's targets, which lie `n_outputs` apart, and their centre in a node."""
    targets, stride, row = criterion.targets + output, criterion.n_outputs, rows.row
    first, middle, last = row[0] * stride, row[rows.size >> 1] * stride, row[rows.size - 1] * stride
    return targets, centre_among(targets[first], targets[middle], targets[last], rows.size)


@summarise.register(Outputs)
def _summarise_outputs(criterion: Outputs, rows: Rows, scale: float) -> Summary:
    weight, extent, scale, _ = sum_moments(rows, scale)
    n_outputs, reach, is_mixed = criterion.n_outputs, 0.0, False
    for output in range(n_outputs):
        targets, centre = _output_of(criterion, rows, output)
        for i in range(rows.size):
            target = targets[rows.row[i] * n_outputs]
            reach = max(reach, abs(_centred(criterion.formula, target, centre)))
            is_mixed = is_mixed | (target != centre)
    shared_scale = rescale(np.float64(1), reach)
    for output in range(n_outputs):
        targets, centre = _output_of(criterion, rows, output)
        for i in range(rows.size):
            offset = _centred(criterion.formula, targets[rows.row[i] * n_outputs], centre) * shared_scale
            criterion.entries.amount[output * rows.size + i] = rows.weight[i] * np.float32(offset)
    unit = _gain_unit(criterion.formula, weight, shared_scale) / n_outputs
    return Summary(weight, extent, scale, is_mixed, n_outputs, unit)


@slots_for.register(Classes, Outputs)
def _slots_for_channels(criterion: Classes | Outputs, n_rows: int, n_channels: int) -> int:
    return max(32, min(256, min(n_rows >> 1, CHANNEL_SLOTS) // max(2, n_channels)))


@is_squared_error.register(Classes, Outputs)
def _has_no_channels(criterion: Classes | Outputs, summary: Summary) -> bool:
    return summary.n_channels == 0


@channels_sum_to_weight.register(Classes)
def _classes_sum_to_weight(criterion: Classes, summary: Summary) -> bool:
    return criterion.n_outputs == 1 and summary.n_channels > 2  # monotonic trends need the moments of two


@has_whole_amounts.register(Outputs)
def _has_moments(criterion: Outputs) -> bool:
    return False


@entries_per_row.register(Classes, Outputs)
def _one_for_each_output(criterion: Classes | Outputs, summary: Summary) -> int:
    return criterion.n_outputs if summary.n_channels else 0


@entries_at.register(Classes)
def _class_entries(criterion: Classes, rows: Rows, entry: int, position: int) -> tuple[Lanes, Lanes]:
    return load(criterion.entries.channel, entry * rows.size + position), load(rows.weight, position)


@entries_at.register(Outputs)
def _output_entries(criterion: Outputs, rows: Rows, entry: int, position: int) -> tuple[Lanes, Lanes]:
    return spread(np.int32(entry)), load(criterion.entries.amount, entry * rows.size + position)


@start_scan.register(Classes, Outputs)
def _start_channel_scan(criterion: Classes | Outputs, n_channels: int) -> None:
    for channel in range(n_channels):
        store(criterion.entries.left, channel * LANES, spread(ZERO))


@score_step.register(Classes, Outputs)
def _score_channels(criterion: Classes | Outputs, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    if moved.n_channels == 0:
        return squared_gain(sides)
    score, lowest = spread(ZERO), spread(np.float32(1))
    at, stride = 0, LANES
    for own in range(0, moved.n_channels * LANES, LANES):
        left = load(criterion.entries.left, own) + load(moved.channels, at)
        right = load(moved.right_channels, at)
        store(criterion.entries.left, own, left)
        at, stride = at + stride, moved.plane - stride
        score += _channel_score(criterion.formula, sides, left, right)
        lowest = minimum(lowest, minimum(left, right))
    return _total_score(criterion.formula, sides, score, lowest)


@variant
def _is_squares(formula: Formula) -> bool:
    return True


@variant
def _centred(formula: Formula, target: float, centre: float) -> float:
    return target - centre


@variant
def _gain_unit(formula: Formula, weight: float, scale: float) -> float:
    return formula.factor / (scale * scale * weight)


@variant
def _channel_score(formula: Formula, sides: Sides, left: Lanes, right: Lanes) -> Lanes:
    gap = left * sides.right_weight - right * sides.left_weight
    return gap * (gap * (1.0 / (sides.left_weight * sides.right_weight)))


@variant
def _total_score(formula: Formula, sides: Sides, score: Lanes, lowest_sum: Lanes) -> Lanes:
    return score


@_is_squares.register(Logs)
def _is_logs(formula: Logs) -> bool:
    return False


@_centred.register(Logs)
def _uncentred(formula: Logs, target: float, centre: float) -> float:
    return target


@_gain_unit.register(Logs)
def _log_unit(formula: Logs, weight: float, scale: float) -> float:
    return formula.factor / scale


@_channel_score.register(Logs)
def _log_score(formula: Logs, sides: Sides, left: Lanes, right: Lanes) -> Lanes:
    # Ratios to the node's own mean keep the terms small, so that little cancels.
    inverse_mean = (sides.left_weight + sides.right_weight) / (left + right)
    left_ratio = left * inverse_mean / sides.left_weight
    right_ratio = right * inverse_mean / sides.right_weight
    return left * _log(left_ratio) + right * _log(right_ratio)


@_total_score.register(Logs)
def _total_log_score(formula: Logs, sides: Sides, score: Lanes, lowest_sum: Lanes) -> Lanes:
    score = maximum(score, ZERO)
    return where(lowest_sum > ZERO, score, NO_GAIN) if formula.needs_positive else score


@step
def _log(x: Lanes) -> Lanes:
    """Take logarithms by plain arithmetic, so that all platforms agree. Zero gives a finite value."""
    bits = reinterpret(x, np.int32)
    exponent = ((bits + 0x4AFB0D) >> 23) - 127  # rounds so that the mantissa lies around one
    mantissa = reinterpret(bits - (exponent << 23), np.float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9))))
    return ratio * series + convert(exponent, np.float32) * _LOG_2


def _new_entries(space: Allocate, n_entries: int, n_channels: int) -> Entries:
    size = n_entries + LANES
    return Entries(space(size, np.int32), space(size, np.float32), space(n_channels * LANES, np.float32))


def _new_classes(formula: Formula, target: Target, space: Allocate, n_rows: int) -> KernelState:
    n_entries, n_channels = n_rows * target.n_outputs, sum(target.n_classes)
    entries, labels = _new_entries(space, n_entries, n_channels), new_labels(target, space)
    leaf = Shares(labels, entries.channel) if target.has_shares else Mean(False)
    return KernelState(Classes(formula, entries, target.n_outputs, labels), leaf, min(n_channels, n_entries))


def _new_outputs(formula: Formula, target: Target, space: Allocate, n_rows: int) -> KernelState:
    targets, n_outputs = target.flattened(), target.n_outputs
    criterion = Outputs(formula, _new_entries(space, n_rows * n_outputs, n_outputs), n_outputs, targets)
    return KernelState(criterion, Means(targets, n_outputs, isinstance(formula, Logs)), n_outputs)


def _new_gini(target: Target, space: Allocate, n_rows: int) -> KernelState:
    if target.has_shares:
        return _new_classes(Squares(1.0), target, space, n_rows)
    return KernelState(SquaredError(2.0), Mean(False), 0)


def _new_squared_error(target: Target, space: Allocate, n_rows: int) -> KernelState:
    if target.n_outputs > 1:
        return _new_outputs(Squares(1.0), target, space, n_rows)
    return KernelState(SquaredError(1.0), Mean(True), 0)


def _check_counts(values: np.ndarray, weights: np.ndarray | None) -> None:
    if values.min() < 0:
        raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
    if not (values if weights is None else values[weights > 0]).any():
        raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")


GINI = Criterion(name="gini", sklearn_name="gini", for_classes=True, new_state=_new_gini)
ENTROPY = Criterion(
    name="entropy",
    sklearn_name="entropy",
    for_classes=True,
    new_state=partial(_new_classes, Logs(1 / math.log(2), False)),
    synonyms=("log_loss",),
)
SQUARED_ERROR = Criterion(
    name="squared_error",
    sklearn_name="squared_error",
    for_classes=False,
    new_state=_new_squared_error,
    synonyms=("friedman_mse",),
)
POISSON = Criterion(
    name="poisson",
    sklearn_name="poisson",
    for_classes=False,
    new_state=partial(_new_outputs, Logs(1.0, True)),
    check=_check_counts,
    looks_up_targets=True,
    merges_rows=False,
)
