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
from fastforest.engine.runtime.simd.lanes import LANES, lowest_bit, mask_bits
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.runtime.threads import Kernel

WEIGHT, SQUARE_WEIGHT, MOMENT, SQUARES, N_SUMS = range(5)
"""A level's sums, which lie side by side: of weights, squared weights, targets and squared targets."""

FENCE_SAMPLE = 256
_ROWS_PER_MASK = 64
_TAIL_ROWS, _FEW_TAIL_ROWS = 32, 8  # one row in so many may be an outlier: of all, and of the unusual ones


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


@step
def _bulk(rows: Rows, tree: int, output: int, sample: Sample, ignored: float) -> tuple[float, float]:
    """Return the range of all but the most extreme of a tree's targets, leaving out the value `ignored`."""
    keep_apart()
    weights, targets, n_rows = rows.weights[tree], rows.targets + output, int64(0)
    for row in range(rows.n_rows):
        n_rows += (weights[row] > 0) & (targets[row * rows.n_outputs] != ignored)
    stride, size, n_to_skip = 1 + n_rows // FENCE_SAMPLE, int64(0), int64(0)
    for row in range(rows.n_rows):
        n_to_skip -= (weights[row] > 0) & (targets[row * rows.n_outputs] != ignored)
        if n_to_skip < 0:
            sample.values[size] = targets[row * rows.n_outputs]
            size, n_to_skip = size + 1, stride - 1
    if not size:
        return ignored, ignored
    argsort(sample.values, size, sample.order)
    n_extreme = size // (_TAIL_ROWS if ignored != ignored else _FEW_TAIL_ROWS)
    return sample.values[sample.order[n_extreme]], sample.values[sample.order[size - 1 - n_extreme]]


@Kernel
def find_fences(job: FenceJob, tree: int, worker: int) -> None:
    """Bound a tree's targets well outside the bulk of them, so that no outlier drowns the levels' means."""
    sample, fences = rows_of(job.sample, worker), job.rows.fences[tree]
    for output in range(job.rows.n_outputs):
        low, high = _bulk(job.rows, tree, output, sample, np.nan)
        if low == high:  # nearly all targets are one value, as claims are zero
            least, most = _bulk(job.rows, tree, output, sample, low)
            low, high = min(low, least), max(high, most)
        fences[2 * output], fences[2 * output + 1] = low - 2 * (high - low), high + 2 * (high - low)


@step
def _in_bag(weights: Pointer, size: int) -> int:
    """Return a bit for each of a few rows that has weight, so that no branch has to guess which do."""
    bits, whole = int64(0), size & -LANES
    for first in range(0, whole, LANES):
        bits |= mask_bits(load(weights, first) > 0) << first
    for row in range(whole, size):
        bits |= int64(weights[row] > 0) << row
    return bits


@step
def _add_row(own: Pointer, weight: float, target: float) -> None:
    own[WEIGHT] += weight
    own[SQUARE_WEIGHT] += weight * weight
    own[MOMENT] += weight * target
    own[SQUARES] += weight * target * target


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
    for first in range(0, rows.n_rows, _ROWS_PER_MASK):
        in_bag = _in_bag(weights + first, min(_ROWS_PER_MASK, rows.n_rows - first))
        while in_bag:
            row, in_bag = first + lowest_bit(in_bag), in_bag & (in_bag - 1)
            level = int64(codes[row * rows.matrix.n_features])
            target = np.float64(targets[row * rows.n_outputs])
            if has_many_classes:
                target = np.float64(derive(seed, int64(target)) & 255) / 128
            else:
                target = min(max(target, low), high) - centre
            if level != MISSING:
                _add_row(sums + N_SUMS * level, np.float64(weights[row]), target)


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
