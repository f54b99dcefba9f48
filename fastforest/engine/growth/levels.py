"""Each tree's own order of each category's levels, which it then splits like a number.

A level's place is a random draw from what the tree's in-bag rows say of its mean target: the level's
own mean, shrunk towards the column's by how much levels truly differ, plus noise for the doubt that is
left. Well-known levels are thus ordered by their means and rare ones at random, so that no order
leaks the target. Very many rare levels that differ no more than by chance only identify rows, and the
tree sees them as one. Out-of-bag rows play no part.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.forest import starts_of
from fastforest.engine.growth.dense import Dense
from fastforest.engine.growth.tile import Orders
from fastforest.engine.ordering import argsort
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, rows_of, scratch
from fastforest.engine.runtime.randomness import below, derive, uniform
from fastforest.engine.runtime.threads import Kernel

_MANY_LEVELS = 1000
_RARE_ROWS = 8


class _Sums(NamedTuple):
    weight: Pointer
    square_weight: Pointer
    moment: Pointer
    key: Pointer
    order: Pointer


class _Job(NamedTuple):
    matrix: Dense
    n_rows: int
    weights: Pointer
    targets: Pointer
    n_outputs: int
    n_classes: Pointer
    seeds: Pointer
    categories: Pointer
    n_categories: int
    n_levels: Pointer
    orders: Orders
    sums: _Sums


@step
def _sum_levels(job: _Job, sums: _Sums, weights: Pointer, feature: int, seed: int) -> float:
    """Sum weights and targets by level; return the sum of squared targets."""
    for level in range(job.n_levels[feature]):
        sums.weight[level] = sums.square_weight[level] = sums.moment[level] = 0.0
    # Many outputs or classes give no one order, so each tree draws an output, and a score per class.
    sides, squares, codes = derive(seed, -1), 0.0, job.matrix.ranks + feature
    first_in_bag = 0
    while weights[first_in_bag] == 0:
        first_in_bag += 1
    output = below(seed, -2, job.n_outputs)
    targets, has_many_classes = job.targets + output, job.n_classes[output] > 2
    centre = np.float64(targets[first_in_bag * job.n_outputs])
    for row in range(job.n_rows):
        level, weight, target = (
            codes[row * job.matrix.n_features],
            np.float64(weights[row]),
            targets[row * job.n_outputs],
        )
        target = np.float64(derive(sides, int64(target)) & 255) if has_many_classes else target - centre
        if level != MISSING:
            sums.weight[level] += weight
            sums.square_weight[level] += weight * weight
            sums.moment[level] += weight * target
            squares += weight * target * target
    return squares


@step
def _draw_keys(sums: _Sums, n_levels: int, squares: float, seed: int) -> bool:
    """Give each level its key; tell whether the column is of any use."""
    weight = moment = between = chance = concentration = square_weight = n_present = 0.0
    for level in range(n_levels):
        if sums.weight[level] > 0:
            weight, moment = weight + sums.weight[level], moment + sums.moment[level]
            between += sums.moment[level] * sums.moment[level] / sums.weight[level]
            chance += sums.square_weight[level] / sums.weight[level]
            square_weight, n_present = square_weight + sums.square_weight[level], n_present + 1
            concentration += sums.weight[level] * sums.weight[level]
    mean = moment / weight
    variance = max(0.0, squares / weight - mean * mean)
    # The variance between levels, beyond what chance explains, as a share of all variance.
    unexplained = between - moment * mean - chance * variance
    excess = unexplained / (weight - concentration / weight)
    signal = min(excess / variance, 0.99) if excess > 1e-6 * variance else 1e-6
    for level in range(n_levels):
        n_effective = sums.weight[level] * sums.weight[level] / sums.square_weight[level]
        trust, offset = 0.0, 0.0
        if sums.weight[level] > 0 and variance > 0:
            trust = n_effective * signal / (n_effective * signal + 1 - signal)
            offset = (sums.moment[level] / sums.weight[level] - mean) / np.sqrt(variance)
        noise = (uniform(seed, 2 * level) - uniform(seed, 2 * level + 1)) * np.sqrt(6.0)
        sums.key[level] = trust * offset + noise * np.sqrt(signal * (1 - trust))
    are_rare = n_present > _MANY_LEVELS and weight * weight / square_weight < _RARE_ROWS * n_present
    return not are_rare or unexplained > 3 * np.sqrt(2 / n_present) * chance * variance  # standard errors


@Kernel
def _order_levels(job: _Job, task: int, worker: int) -> None:
    tree, feature = task // job.n_categories, job.categories[task % job.n_categories]
    sums, seed, n_levels = rows_of(job.sums, worker), derive(job.seeds[tree], feature), job.n_levels[feature]
    squares = _sum_levels(job, sums, job.weights[tree], feature, seed)
    if not _draw_keys(sums, n_levels, squares, seed):
        return  # all levels keep rank zero
    argsort(sums.key, n_levels, sums.order)
    ranks = job.orders.level_order[tree] + job.orders.level_start[feature]
    for rank in range(n_levels):
        ranks[sums.order[rank]] = rank


def order_levels(
    matrix: Any,
    n_levels: np.ndarray,
    target: Target,
    weights: np.ndarray,
    seeds: np.ndarray,
    n_workers: int,
) -> Orders:
    """Order the levels of every category for each tree, whose in-bag weights are a row of `weights`."""
    starts, categories = starts_of(n_levels), np.flatnonzero(n_levels)
    level_order = np.zeros((len(seeds), max(1, starts[-1])), RANK)
    orders = Orders(np.where(n_levels > 0, starts[:-1], -1), level_order, len(categories) > 0)
    if orders.has_levels:
        sums = _Sums(*(scratch(n_workers, n_levels.max(), kind) for kind in [np.float64] * 4 + [np.int64]))
        targets = target.first if target.n_outputs == 1 else as_input(target.values, np.float64).ravel()
        n_classes = np.array(target.n_classes or [0] * target.n_outputs, np.int64)
        rows = matrix, weights.shape[1], weights, targets, target.n_outputs, n_classes
        job = _Job(*rows, seeds, categories, len(categories), n_levels, orders, sums)
        _order_levels(job, len(seeds) * len(categories), n_workers)
    return orders
