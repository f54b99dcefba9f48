"""What a tree's in-bag rows say of a category: its sums of targets by level, and how much they differ."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.growth.search.dense import Dense
from fastforest.engine.ordering import argsort
from fastforest.engine.runtime.compiling import keep_apart, step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.randomness import derive
from fastforest.engine.runtime.threads import Kernel

WEIGHT, SQUARE_WEIGHT, MOMENT, SQUARES, N_SUMS = range(5)
"""A level's sums, which lie side by side: of weights, squared weights, targets and squared targets."""

FENCE_SAMPLE = 256
_TAIL_ROWS = 32  # one row in so many may be an outlier


class Rows(NamedTuple):
    """The training rows, with each tree's weights, and its lowest and highest target for each output."""

    matrix: Dense
    n_rows: int
    weights: Pointer
    targets: Pointer
    n_outputs: int
    n_classes: Pointer
    fences: Pointer


class Sample(NamedTuple):
    """A worker's space for a few targets."""

    values: Pointer
    order: Pointer


class FenceJob(NamedTuple):
    """Rows, and the space in which their fences are found."""

    rows: Rows
    sample: Sample


class Variation(NamedTuple):
    """How the targets of some levels vary.

    Attributes
    ----------
    signal : float
        The variance between levels, beyond what chance explains, as a share of all variance.
    evidence : float
        That excess in standard errors.
    """

    mean: float
    variance: float
    signal: float
    evidence: float
    n_levels: float
    rows_per_level: float


@Kernel
def find_fences(job: FenceJob, tree: int, worker: int) -> None:
    """Bound a tree's targets well outside the bulk of them, so that no outlier drowns the levels' means."""
    rows, sample, n_in_bag = job.rows, rows_of(job.sample, worker), int64(0)
    weights, fences = rows.weights[tree], rows.fences[tree]
    for row in range(rows.n_rows):
        n_in_bag += weights[row] > 0
    stride = 1 + n_in_bag // FENCE_SAMPLE
    for output in range(rows.n_outputs):
        size = n_to_skip = int64(0)
        for row in range(rows.n_rows):
            n_to_skip -= weights[row] > 0
            if n_to_skip < 0:
                sample.values[size] = rows.targets[row * rows.n_outputs + output]
                size, n_to_skip = size + 1, stride - 1
        argsort(sample.values, size, sample.order)
        low = sample.values[sample.order[size // _TAIL_ROWS]]
        high = sample.values[sample.order[size - 1 - size // _TAIL_ROWS]]
        if low < high:
            fences[2 * output], fences[2 * output + 1] = low - 2 * (high - low), high + 2 * (high - low)


@step
def sum_levels(
    rows: Rows, tree: int, feature: int, output: int, seed: int, sums: Pointer, n_levels: int
) -> None:
    """Sum one output by level. Many classes give no one order, so `seed` draws a score for each."""
    keep_apart()
    for i in range(N_SUMS * n_levels):
        sums[i] = 0.0
    weights, codes, targets = rows.weights[tree], rows.matrix.ranks + feature, rows.targets + output
    low, high = rows.fences[tree][2 * output], rows.fences[tree][2 * output + 1]
    first_in_bag, has_many_classes = 0, rows.n_classes[output] > 2
    while weights[first_in_bag] == 0:
        first_in_bag += 1
    centre = min(max(np.float64(targets[first_in_bag * rows.n_outputs]), low), high)
    for row in range(rows.n_rows):
        level, weight = int64(codes[row * rows.matrix.n_features]), np.float64(weights[row])
        target = np.float64(targets[row * rows.n_outputs])
        if has_many_classes:
            target = np.float64(derive(seed, int64(target)) & 255) / 128
        else:
            target = min(max(target, low), high) - centre
        if level != MISSING:
            own = sums + N_SUMS * level
            own[WEIGHT] += weight
            own[SQUARE_WEIGHT] += weight * weight
            own[MOMENT] += weight * target
            own[SQUARES] += weight * target * target


@step
def effective_rows(own: Pointer) -> float:
    """Return how many rows of equal weight would tell as much as a level's do."""
    return own[WEIGHT] * own[WEIGHT] / own[SQUARE_WEIGHT] if own[WEIGHT] > 0 else 0.0


@step
def variation_of(sums: Pointer, n_levels: int, most_rows: float) -> Variation:
    """Analyse the variance of the levels that have rows, but fewer than `most_rows`."""
    keep_apart()
    weight = n_rows = moment = squares = between = chance = concentration = n_present = 0.0
    for level in range(n_levels):
        own = sums + N_SUMS * level
        if 0 < effective_rows(own) < most_rows:
            weight, n_rows = weight + own[WEIGHT], n_rows + effective_rows(own)
            moment, squares, n_present = moment + own[MOMENT], squares + own[SQUARES], n_present + 1
            between += own[MOMENT] * own[MOMENT] / own[WEIGHT]
            chance += own[SQUARE_WEIGHT] / own[WEIGHT]
            concentration += own[WEIGHT] * own[WEIGHT]
    mean = moment / weight if weight > 0 else 0.0
    variance = max(0.0, squares / weight - mean * mean) if weight > 0 else 0.0
    unexplained = between - moment * mean - chance * variance
    excess = unexplained / (weight - concentration / weight)
    signal = min(excess / variance, 0.99) if variance > 0 and excess > 1e-6 * variance else 1e-6
    evidence = unexplained / (np.sqrt(2 / n_present) * chance * variance) if variance > 0 else 0.0
    return Variation(mean, variance, signal, evidence, n_present, n_rows / n_present)
