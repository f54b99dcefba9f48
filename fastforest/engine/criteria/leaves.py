"""What a leaf predicts: means or class shares, from float64 sums."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.labels import Labels, number_classes
from fastforest.engine.criteria.moments import Rows
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer


class Mean(NamedTuple):
    """The mean of the one target that rows carry with them."""

    keeps_impurity: bool


class Means(NamedTuple):
    """The mean of each output."""

    targets: Pointer
    n_outputs: int
    is_poisson: bool


class Shares(NamedTuple):
    """The share of each class that is present."""

    labels: Labels
    numbers: Pointer


@step
def mean_of(rows: Rows) -> float:
    """Return the weighted mean of the targets that rows carry; exactly the target if all are equal."""
    weight, moment = 0.0, 0.0
    for i in range(rows.size):
        weight += rows.weight[i]
        moment += rows.weight[i] * (np.float64(rows.target[i]) - rows.target[0])
    return rows.target[0] + moment / weight


@variant
def write_values(
    kind: Mean, rows: Rows, weight: float, values: Pointer, columns: Pointer
) -> tuple[int, float]:
    """Write a leaf's prediction; return how many values that took, and the leaf's impurity."""
    mean = values[0] = mean_of(rows)
    squares = 0.0
    for i in range(rows.size if kind.keeps_impurity else 0):
        squares += rows.weight[i] * (rows.target[i] - mean) * (rows.target[i] - mean)
    return int64(1), squares / weight


@write_values.register(Means)
def _write_means(
    kind: Means, rows: Rows, weight: float, values: Pointer, columns: Pointer
) -> tuple[int, float]:
    loss = 0.0
    for output in range(kind.n_outputs):
        targets = kind.targets + output
        first, moment = targets[rows.row[0] * kind.n_outputs], 0.0
        for i in range(rows.size):
            moment += rows.weight[i] * (targets[rows.row[i] * kind.n_outputs] - first)
        mean = values[output] = first + moment / weight
        for i in range(rows.size):
            target = targets[rows.row[i] * kind.n_outputs]
            if not kind.is_poisson:
                loss += rows.weight[i] * (target - mean) * (target - mean)
            elif target > 0:
                loss += rows.weight[i] * target * np.log(target / mean)
    return kind.n_outputs, max(loss, 0.0) / (weight * kind.n_outputs)


@write_values.register(Shares)
def _write_shares(
    kind: Shares, rows: Rows, weight: float, values: Pointer, columns: Pointer
) -> tuple[int, float]:
    n_present, n_outputs = number_classes(kind.labels, rows, kind.numbers), kind.labels.n_outputs
    for number in range(n_present):
        values[number], columns[number] = n_present == n_outputs, kind.labels.present[number]
    if n_present > n_outputs:
        for output in range(n_outputs):
            for i in range(rows.size):
                values[kind.numbers[output * rows.size + i]] += rows.weight[i]
        for number in range(n_present):
            values[number] /= weight
    return n_present, 0.0
