"""The pass over all rows that begins a stage: add the last tree, take gradients, and draw the next sample.

A row is drawn with a chance of one over its *count*, and then weighs that many times as much. Where only a
small share is drawn, the rows that fit worst get the best chances.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int32

from fastforest.engine.boosting.losses import Loss, Softmax, derivatives, exp, misfit
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    largest,
    magnitude,
    maximum,
    minimum,
    spread,
    total,
    where,
)
from fastforest.engine.runtime.simd.shuffles import zip_lanes
from fastforest.engine.runtime.simd.transfers import gather, load, store
from fastforest.engine.runtime.threads import Kernel

RATE, SHARE, TYPICAL, N_DIALS = range(4)
"""A chain's dials: the learning rate, the share of rows to draw, and the rows' mean misfit."""

MOST_TOGETHER = 2
"""The most trees whose splits are searched side by side. Each has a node seed and a level seed."""

NODE_SEED, LEVEL_SEED = 0, MOST_TOGETHER
ROW_SEED, CHAIN_SEED, N_STAGES, N_SEEDS = range(2 * MOST_TOGETHER, 2 * MOST_TOGETHER + 4)

N_PROJECTIONS = 4
"""The most directions onto which many classes' gradients are projected, for the search."""

_ZERO, _ONE = np.float32(0), np.float32(1)
_FAVOURING_SHARE = 0.4  # below this, chances follow the misfit
_MOST_COUNT = np.float32(256)
_MOST_MISFIT = np.float32(30)  # times the typical one, so that no outlier sets that


class ChainRows(NamedTuple):
    """What a chain holds for each row. There are rows of no weight up to a whole number of vectors.

    Attributes
    ----------
    weight : float32
        Zero for a row that the chain leaves out.
    leaf : int32
        The row's leaf in the last tree.
    derivatives : float32
        `width` weighted gradients, and then as many weighted curvatures.
    """

    y: Pointer
    weight: Pointer
    score: Pointer
    leaf: Pointer
    derivatives: Pointer
    width: int
    n_rows: int
    chunk_rows: int


class Sample(NamedTuple):
    """What the next tree is grown on: weights, and the gradient or a few random projections of it."""

    weights: Pointer
    first: Pointer
    projected: Pointer
    projections: Pointer
    n_projections: int


class RowJob(NamedTuple):
    """A chain's rows, and the last tree's `steps`, `width` to a leaf. `misfits` has a sum for each chunk."""

    loss: Loss
    rows: ChainRows
    steps: Pointer
    sample: Sample
    dials: Pointer
    seeds: Pointer
    misfits: Pointer


@step
def _uniform(rows: Lanes, seed: int) -> Lanes:
    bits = (rows + int32(seed)) * 0x2C1B3C6D
    bits = (bits ^ (bits >> 15 & 0x1FFFF) ^ int32(seed >> 32)) * 0x297A2D39
    bits = (bits ^ (bits >> 14 & 0x3FFFF)) * 0x1B873593
    return convert(bits >> 8 & 0xFFFFFF, np.float32) * float32(2.0**-24)


@step
def _draw(job: RowJob, first: int, misfits: Lanes) -> Lanes:
    """Write the sample's weights of eight rows, and return their weighted misfits."""
    share, typical, weights = (
        float32(job.dials[SHARE]),
        float32(job.dials[TYPICAL]),
        load(job.rows.weight, first),
    )
    misfits, chance = (
        minimum(misfits, _MOST_MISFIT * typical),
        _uniform(lane_numbers() + first, job.seeds[ROW_SEED]),
    )
    if share < _FAVOURING_SHARE:
        # Whole counts keep histograms in integers.
        counts = minimum(float32(1.3) * typical / (share * (misfits + float32(0.3) * typical)), _MOST_COUNT)
        counts = maximum(convert(convert(counts + float32(0.5), np.int32), np.float32), _ONE)
        store(job.sample.weights, first, where(chance * counts < _ONE, weights * counts, _ZERO))
    else:
        store(job.sample.weights, first, where(chance < share, weights, _ZERO))
    return weights * misfits


@variant
def _advance(loss: Loss, job: RowJob, first: int) -> Lanes:
    """Bring the scores and derivatives of eight rows up to date, and return their misfits."""
    rows = job.rows
    y, score = load(rows.y, first), load(rows.score, first) + gather(job.steps, load(rows.leaf, first))
    gradient, curvature = derivatives(loss, y, score, float32(job.dials[TYPICAL]))
    weights = load(rows.weight, first)
    store(rows.score, first, score)
    store(rows.derivatives, 2 * first, zip_lanes(gradient * weights, curvature * weights))
    store(job.sample.first, first, gradient)
    return misfit(loss, y, score, gradient)


@step
def _softmax(scores: Pointer, steps: Pointer, n_classes: int, shares: Pointer) -> float:
    """Add a leaf's steps to a row's scores; write their exponentials, and return one over their sum."""
    highest, sums = spread(float32(-np.inf)), spread(_ZERO)
    for first in range(0, n_classes, LANES):
        some = load(scores, first) + load(steps, first)
        store(scores, first, some)
        highest = maximum(highest, where(lane_numbers() < n_classes - first, some, highest))
    top = largest(highest)
    for first in range(0, n_classes, LANES):
        powers = where(lane_numbers() < n_classes - first, exp(load(scores, first) - top), _ZERO)
        store(shares, first, powers)
        sums += powers
    return _ONE / total(sums)


@_advance.register(Softmax)
def _advance_classes(loss: Softmax, job: RowJob, first: int) -> Lanes:
    rows, sample, width, misfits = job.rows, job.sample, job.rows.width, spread(_ZERO)
    for row in range(first, first + LANES):
        gradients, label, weight = rows.derivatives + 2 * width * row, int32(rows.y[row]), rows.weight[row]
        scale = _softmax(
            rows.score + width * row, job.steps + width * rows.leaf[row], loss.n_classes, gradients
        )
        sizes, a, b, c, d = spread(_ZERO), spread(_ZERO), spread(_ZERO), spread(_ZERO), spread(_ZERO)
        for at in range(0, width, LANES):
            shares = load(gradients, at) * scale
            gradient = where(lane_numbers() + at == label, _ONE - shares, _ZERO - shares)
            store(gradients, at, gradient * weight)
            store(gradients, width + at, shares * (_ONE - shares) * weight)
            signs = sample.projections + at
            sizes += magnitude(gradient)
            a, b = a + gradient * load(signs, 0), b + gradient * load(signs, width)
            c, d = c + gradient * load(signs, 2 * width), d + gradient * load(signs, 3 * width)
        sums, projected = (
            (total(a), total(b), total(c), total(d)),
            sample.projected + row * sample.n_projections,
        )
        sample.first[row] = sums[0]
        for k in range(sample.n_projections):
            projected[k] = sums[k]
        misfits = where(lane_numbers() == row - first, total(sizes), misfits)
    return misfits


@Kernel
def advance_rows(job: RowJob, chunk: int, worker: int) -> None:
    """Begin a stage for a chunk of rows."""
    start, sums = chunk * job.rows.chunk_rows, spread(_ZERO)
    for first in range(start, min(start + job.rows.chunk_rows, job.rows.n_rows), LANES):
        sums += _draw(job, first, _advance(job.loss, job, first))
    job.misfits[chunk] = total(sums)
