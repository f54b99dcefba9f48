"""Criteria over several sums: many classes, many outputs, entropy and Poisson deviance.

For each output, a row adds an *amount* to a *channel*: its weight to the channel of its class, or its
moment to the channel of that output. Only the classes present in a node get channels. A formula then
scores each channel from its sums on both sides, and the scores add up.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import (
    NO_GAIN,
    ZERO,
    Rows,
    Sides,
    Step,
    Summary,
    channels_sum_to_weight,
    is_squared_error,
    rescale,
    score_step,
    slots_for,
    squared_gain,
    start_scan,
    sum_moments,
    summarise,
    tally,
)
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.lanes import (
    LANES,
    Lanes,
    convert,
    load,
    maximum,
    minimum,
    reinterpret,
    spread,
    store,
    where,
)
from fastforest.engine.runtime.pointers import Pointer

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


class Entries(NamedTuple):
    """The channel and amount of each row and output of a node, and the left side's sums."""

    channel: Pointer
    amount: Pointer
    left: Pointer


class Labels(NamedTuple):
    """Each row's classes, numbered across outputs, and space to renumber those of a node."""

    label: Pointer
    n_outputs: int
    number_of: Pointer
    present: Pointer


class Classes(NamedTuple):
    """A channel for each class."""

    formula: Any
    entries: Entries
    n_outputs: int
    labels: Labels


class Outputs(NamedTuple):
    """A channel for each numeric output."""

    formula: Any
    entries: Entries
    n_outputs: int
    targets: Pointer


@step
def number_classes(labels: Labels, rows: Rows, numbers: Pointer) -> int:
    """List a node's classes in ``labels.present``; write each row's places in that list to `numbers`."""
    n_present, n_outputs = 0, labels.n_outputs
    for i in range(rows.size):
        for output in range(n_outputs):
            label = (
                np.int32(rows.target[i]) if output == 0 else labels.label[rows.row[i] * n_outputs + output]
            )
            # Stale numbers need no clearing: a number counts only if the list points back at it.
            number = labels.number_of[label]
            if number >= n_present or labels.present[number] != label:
                number = labels.number_of[label] = n_present
                labels.present[n_present] = label
                n_present += 1
            numbers[i * n_outputs + output] = number
    return n_present


@summarise.register(Classes)
def _summarise_classes(criterion: Classes, rows: Rows, scale: float) -> Summary:
    weight, moment, scale, _ = sum_moments(rows, scale)
    n_present, present = (
        number_classes(criterion.labels, rows, criterion.entries.channel),
        criterion.labels.present,
    )
    if n_present == 2 and criterion.n_outputs == 1 and _is_squares(criterion.formula):
        # Two class numbers are a 0/1 target, stretched; so the moments serve.
        unit = 2 * _gain_unit(criterion.formula, weight, scale * (present[1] - present[0]))
        return Summary(weight, moment, scale, n_present > 1, int64(0), unit)
    unit = _gain_unit(criterion.formula, weight, np.float64(1)) / criterion.n_outputs
    return Summary(weight, moment, scale, n_present > criterion.n_outputs, n_present, unit)


@summarise.register(Outputs)
def _summarise_outputs(criterion: Outputs, rows: Rows, scale: float) -> Summary:
    weight, moment, scale, _ = sum_moments(rows, scale)
    n_outputs, reach, is_mixed = criterion.n_outputs, 0.0, False
    first = criterion.targets + rows.row[0] * n_outputs
    for i in range(rows.size):
        for output in range(n_outputs):
            target = criterion.targets[rows.row[i] * n_outputs + output]
            reach = max(reach, abs(_centred(criterion.formula, target, first[output])))
            is_mixed |= target != first[output]
    shared_scale = rescale(np.float64(1), reach)
    for i in range(rows.size):
        for output in range(n_outputs):
            target = criterion.targets[rows.row[i] * n_outputs + output]
            offset = np.float32(_centred(criterion.formula, target, first[output]) * shared_scale)
            criterion.entries.amount[i * n_outputs + output] = rows.weight[i] * offset
    unit = _gain_unit(criterion.formula, weight, shared_scale) / n_outputs
    return Summary(weight, moment, scale, is_mixed, n_outputs, unit)


@slots_for.register(Classes, Outputs)
def _slots_for_channels(criterion: Any, n_rows: int, n_channels: int) -> int:
    return max(32, min(256, min(n_rows >> 1, CHANNEL_SLOTS) // max(2, n_channels)))


@is_squared_error.register(Classes, Outputs)
def _has_no_channels(criterion: Any, summary: Summary) -> bool:
    return summary.n_channels == 0


@channels_sum_to_weight.register(Classes)
def _classes_sum_to_weight(criterion: Classes, summary: Summary) -> bool:
    return criterion.n_outputs == 1 and summary.n_channels > 2  # monotonic trends need the moments of two


@step
def _add_to_channel(sums: Pointer, amount: float, cells: Pointer, n_lanes: int) -> None:
    for lane in range(LANES):
        if lane == n_lanes:
            break
        sums[int64(cells[lane]) - lane] += amount


@tally.register(Classes)
def _tally_classes(
    criterion: Classes, rows: Rows, position: int, cells: Pointer, n_lanes: int, channels: Pointer
) -> None:
    if criterion.n_outputs == 1:
        _add_to_channel(
            channels + criterion.entries.channel[position] * LANES, rows.weight[position], cells, n_lanes
        )
        return
    for entry in range(position * criterion.n_outputs, (position + 1) * criterion.n_outputs):
        _add_to_channel(
            channels + criterion.entries.channel[entry] * LANES, rows.weight[position], cells, n_lanes
        )


@tally.register(Outputs)
def _tally_outputs(
    criterion: Outputs, rows: Rows, position: int, cells: Pointer, n_lanes: int, channels: Pointer
) -> None:
    for output in range(criterion.n_outputs):
        amount = criterion.entries.amount[position * criterion.n_outputs + output]
        _add_to_channel(channels + output * LANES, amount, cells, n_lanes)


@start_scan.register(Classes, Outputs)
def _start_channel_scan(criterion: Any, n_channels: int) -> None:
    for channel in range(n_channels):
        store(criterion.entries.left, channel * LANES, spread(ZERO))


@score_step.register(Classes, Outputs)
def _score_channels(criterion: Any, rows: Rows, sides: Sides, moved: Step) -> Lanes:
    if moved.n_channels == 0:
        return squared_gain(sides)
    score, lowest = spread(ZERO), spread(np.float32(1))
    for at in range(0, moved.n_channels * LANES, LANES):
        left, right = (
            load(criterion.entries.left, at) + load(moved.channels, at),
            load(moved.right_channels, at),
        )
        store(criterion.entries.left, at, left)
        score += _channel_score(criterion.formula, sides, left, right)
        lowest = minimum(lowest, minimum(left, right))
    return _total_score(criterion.formula, sides, score, lowest)


@variant
def _is_squares(formula: Any) -> bool:
    return True


@variant
def _centred(formula: Any, target: float, centre: float) -> float:
    return target - centre


@variant
def _gain_unit(formula: Any, weight: float, scale: float) -> float:
    return formula.factor / (scale * scale * weight)


@variant
def _channel_score(formula: Any, sides: Sides, left: Lanes, right: Lanes) -> Lanes:
    gap = left * sides.right_weight - right * sides.left_weight
    return gap * (gap * (1.0 / (sides.left_weight * sides.right_weight)))


@variant
def _total_score(formula: Any, sides: Sides, score: Lanes, lowest_sum: Lanes) -> Lanes:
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
    left_ratio, right_ratio = (
        left * inverse_mean / sides.left_weight,
        right * inverse_mean / sides.right_weight,
    )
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
