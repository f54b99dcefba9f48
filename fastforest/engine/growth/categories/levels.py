"""Each tree's own order of each category's levels, which it then splits like a number.

A level's place is a random draw from what the tree's in-bag rows say of its mean target: the level's
own mean, shrunk towards the column's by how much levels truly differ, plus noise for the doubt that is
left. Well-known levels are thus ordered by their means and rare ones at random, so that no order
leaks the target. Out-of-bag rows play no part. There are three exceptions:

- A frequent level whose mean *stands out* is placed by it, however alike the others are.
- Very many rare levels that differ no more than by chance only identify rows, and share one place.
- Some trees keep the sorted order: most where means say nothing, as columns may still act together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import RANK
from fastforest.engine.growth.categories.level_sums import (
    FENCE_SAMPLE,
    MOMENT,
    N_SUMS,
    WEIGHT,
    FenceJob,
    Rows,
    Sample,
    Variation,
    effective_rows,
    find_fences,
    sum_levels,
    variation_of,
)
from fastforest.engine.growth.search.dense import Dense
from fastforest.engine.growth.search.sparse import Sparse
from fastforest.engine.growth.search.tile import Orders
from fastforest.engine.growth.settings import SortedShares
from fastforest.engine.ordering import argsort, starts_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of, scratch
from fastforest.engine.runtime.randomness import derive, uniform
from fastforest.engine.runtime.threads import Kernel

LEAST_IDENTIFIERS = 100
_MANY_LEVELS = 1000
_LONE_ROWS = 1.05
_RARE_ROWS = 8.0
_SURE = 3.0  # standard errors
_FEW_LEVELS = 5
_LEAST_SORTED_ROWS = 2.5  # a level; identifiers are often sorted by the target, which would leak it


class _Space(NamedTuple):
    sums: Pointer
    key: Pointer
    order: Pointer


class _Job(NamedTuple):
    rows: Rows
    seeds: Pointer
    categories: Pointer
    n_categories: int
    n_levels: Pointer
    sorted_shares: SortedShares
    orders: Orders
    space: _Space


@step
def _draw_output(job: _Job, tree: int, feature: int, seed: int, sums: Pointer) -> int:
    """Draw an output, with a chance in proportion to the variance that the levels surely explain of it."""
    chosen, total = int64(0), 0.0
    for output in range(job.rows.n_outputs if job.rows.n_outputs > 1 else 0):
        sum_levels(job.rows, tree, feature, output, derive(seed, -1), sums, job.n_levels[feature])
        levels = variation_of(sums, job.n_levels[feature], np.inf)
        explained = levels.variance * levels.signal if levels.evidence > _SURE else 1e-300
        total += explained
        if uniform(derive(seed, -2), output) * total <= explained:
            chosen = output
    return chosen


@step
def _draw_key(own: Pointer, peers: Variation, signal: float, seed: int, level: int) -> float:
    """Draw a level's mean, given the share of the variance of its `peers` that lies between levels."""
    n_rows, noise = effective_rows(own), uniform(seed, 2 * level) - uniform(seed, 2 * level + 1)
    trust = n_rows * signal / (n_rows * signal + 1 - signal)
    offset = own[MOMENT] / own[WEIGHT] - peers.mean if n_rows > 0 else 0.0
    spread = np.sqrt(6 * signal * (1 - trust) * (peers.variance if peers.variance > 0 else 1.0))
    return peers.mean + trust * offset + noise * spread


@step
def _own_signal(own: Pointer, levels: Variation) -> float:
    """Return a level's squared distance from the mean, in variances, if it stands out; otherwise zero."""
    n_rows = effective_rows(own)
    if n_rows < _RARE_ROWS or levels.variance == 0:
        return 0.0
    offset = own[MOMENT] / own[WEIGHT] - levels.mean
    distance, n_bits = offset * offset / levels.variance, 0
    while 1 << n_bits < levels.n_levels:
        n_bits += 1
    # The largest of n chance deviations has a square of about 2 ln n, which is 1.4 times the bits of n.
    return min(distance, 0.99) if distance * n_rows > 1.4 * n_bits + 2 * _SURE else 0.0


@step
def _chance_of_sorted(levels: Variation, shares: SortedShares) -> float:
    if not levels.rows_per_level >= _LEAST_SORTED_ROWS:
        return 0.0
    for_variety = shares.with_few_levels * (1 - levels.signal) * (levels.n_levels <= _FEW_LEVELS)
    return max(for_variety, shares.without_signal * min(1.0, _SURE + 1 - levels.evidence))


@step
def _draw_keys(space: _Space, n_levels: int, seed: int, shares: SortedShares, coin: float) -> None:
    """Give each level the key by which it is ordered. All of a tree's columns share the `coin`."""
    levels = variation_of(space.sums, n_levels, np.inf)
    rare = variation_of(space.sums, n_levels, _RARE_ROWS)
    least = LEAST_IDENTIFIERS if rare.rows_per_level < _LONE_ROWS else _MANY_LEVELS
    are_identifiers = rare.n_levels > least and rare.evidence <= _SURE
    is_sorted = coin < _chance_of_sorted(levels, shares)
    are_identifiers &= not (is_sorted and rare.rows_per_level >= _LEAST_SORTED_ROWS)
    for level in range(n_levels):
        own = space.sums + N_SUMS * level
        own_signal = _own_signal(own, levels)
        if are_identifiers and effective_rows(own) < _RARE_ROWS:
            space.key[level] = rare.mean
        elif is_sorted and (own_signal == 0 or levels.n_levels <= _FEW_LEVELS):
            space.key[level] = levels.mean + 1e-9 * level * (np.sqrt(levels.variance) or 1.0)
        else:
            space.key[level] = _draw_key(own, levels, max(levels.signal, own_signal), seed, level)


@Kernel
def _order_levels(job: _Job, task: int, worker: int) -> None:
    tree, feature = task // job.n_categories, job.categories[task % job.n_categories]
    space, seed = rows_of(job.space, worker), derive(job.seeds[tree], feature)
    n_levels, output = job.n_levels[feature], _draw_output(job, tree, feature, seed, space.sums)
    sum_levels(job.rows, tree, feature, output, derive(seed, -1), space.sums, n_levels)
    _draw_keys(space, n_levels, seed, job.sorted_shares, uniform(job.seeds[tree], -1))
    argsort(space.key, n_levels, space.order)
    places, place = job.orders.level_order[tree] + job.orders.level_start[feature], 0
    places[space.order[0]] = 0
    for i in range(1, n_levels):
        place += space.key[space.order[i]] > space.key[space.order[i - 1]]
        places[space.order[i]] = place


class LevelOrderer:
    """Orders the levels of every category for each tree, whose in-bag weights are a row of `weights`.

    It reads `weights`, `seeds` and the target's arrays anew on each run, and overwrites `orders`.
    """

    def __init__(
        self,
        matrix: Dense | Sparse,
        n_levels: np.ndarray,
        target: Target,
        weights: np.ndarray,
        seeds: np.ndarray,
        sorted_shares: SortedShares,
        n_workers: int,
    ) -> None:
        starts, categories = starts_of(n_levels), np.flatnonzero(n_levels)
        level_order = np.zeros((len(seeds), max(1, starts[-1])), RANK)
        self.orders = Orders(np.where(n_levels > 0, starts[:-1], -1), level_order, len(categories) > 0)
        self.launches: list[Callable[[], None]] = []
        if not (self.orders.has_levels and isinstance(matrix, Dense)):  # sparse input has no categories
            return
        if target.relabelled is not None:
            target = Target(target.relabelled[:, None])
        targets = target.first if target.n_outputs == 1 else target.flattened()
        n_classes = np.array(target.n_classes or [0] * target.n_outputs, np.int64)
        fences = np.tile([-np.inf, np.inf], (len(weights), target.n_outputs))
        rows = Rows(matrix, weights.shape[1], weights, targets, target.n_outputs, n_classes, fences)
        if not target.n_classes:
            sample = Sample(*(scratch(n_workers, FENCE_SAMPLE, kind) for kind in (np.float64, np.int64)))
            self.launches.append(find_fences.bind(FenceJob(rows, sample), len(weights), n_workers))
        sizes, kinds = np.array([N_SUMS, 1, 1]) * n_levels.max(), (np.float64, np.float64, np.int64)
        space = _Space(*(scratch(n_workers, size, kind) for size, kind in zip(sizes, kinds, strict=True)))
        job = _Job(rows, seeds, categories, len(categories), n_levels, sorted_shares, self.orders, space)
        self.launches.append(_order_levels.bind(job, len(seeds) * len(categories), n_workers))

    def run(self) -> Orders:
        """Return the orders."""
        for launch in self.launches:
            launch()
        return self.orders
