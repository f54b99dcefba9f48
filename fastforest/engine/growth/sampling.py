"""Which rows each tree sees, and with what weight.

Draws depend on the tree's seed alone, so in-bag rows are drawn again when needed and never stored.
What is drawn is a *unit*: a row, or a whole group of rows. Rows of zero weight are no units at all.

With a bootstrap, a row's weight is its chance of being drawn, as in scikit-learn. A heavy row would
then be in every tree and have no out-of-bag estimate. So each tree first sets heavy rows aside, just
often enough that they are out of bag as often as an ordinary row, and draws them more often otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import LEAST_WEIGHT, ROW, WEIGHT
from fastforest.engine.ordering import starts_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.randomness import below, derive, derive_seeds, uniform
from fastforest.engine.runtime.threads import Kernel

ROW_STREAM, NODE_STREAM, LEVEL_STREAM, FEATURE_STREAM = range(4)
_NONE = np.empty(0)
_TRIES_PER_DRAW = 128
_ROWS_PER_SPARSE_DRAW = 8  # past this, sorting the draws is quicker than counting them by row


class _Odds(NamedTuple):
    """Unequal chances: cumulative, with a guide table: the first unit past each of as many even steps."""

    are_unequal: bool
    cumulative: Pointer
    guide: Pointer
    set_aside: Pointer


class _Job(NamedTuple):
    seeds: Pointer
    counts: Pointer
    stratum_start: Pointer
    n_strata: int
    n_draws: int
    replaces: bool
    odds: _Odds
    tallies: Pointer


@step
def _draw_by_odds(odds: _Odds, seed: int, n_draws: int, counts: Pointer, n_units: int) -> None:
    aside_seed, position = derive(seed, -1), np.int64(0)
    # If the rows set aside hold nearly all the weight, drawing around them would never end.
    patience = _TRIES_PER_DRAW * (n_draws + 8)
    while n_draws:
        share, position = uniform(seed, position), position + 1
        unit = odds.guide[np.int64(share * n_units)]
        while odds.cumulative[unit] <= share:
            unit += 1
        chance = odds.set_aside[unit]
        if chance == 0 or position > patience or uniform(aside_seed, unit) >= chance:
            counts[unit] += 1
            n_draws -= 1


@step
def _draw_evenly(seed: int, n_draws: int, counts: Pointer, n_units: int, tallies: Pointer) -> None:
    """Count draws in bytes, of which a cache holds more, and carry what overflows."""
    for position in range(n_draws):
        unit = below(seed, position, n_units)
        tallies[unit] += 1
        if tallies[unit] == 0:
            counts[unit] += WEIGHT(256)
    for unit in range(n_units):
        counts[unit] += WEIGHT(tallies[unit])
        tallies[unit] = 0


@Kernel
def _draw(job: _Job, task: int, worker: int) -> None:
    for stratum in range(job.n_strata):
        counts, seed = job.counts[task] + job.stratum_start[stratum], derive(job.seeds[task], stratum)
        n_units, n_draws = job.stratum_start[stratum + 1] - job.stratum_start[stratum], job.n_draws
        for unit in range(n_units):
            counts[unit] = 0
        if job.odds.are_unequal:
            _draw_by_odds(job.odds, seed, n_draws, counts, n_units)
        elif job.replaces:
            _draw_evenly(seed, n_draws, counts, n_units, job.tallies[worker])
        else:
            for unit in range(n_units):
                is_drawn = below(seed, unit, n_units - unit) < n_draws
                counts[unit] = is_drawn
                n_draws -= is_drawn


def _chance_to_miss(expected_draws: np.ndarray | float) -> np.ndarray:
    """Return about ``exp(-expected_draws)``, by arithmetic that is the same on every platform."""
    chance = 1 / (1 + np.asarray(expected_draws) / 256)
    for _ in range(8):
        chance = chance * chance
    return chance


def _odds_of(weights: np.ndarray, n_draws: int) -> _Odds:
    draws_per_unit = n_draws / len(weights)
    missed = _chance_to_miss(weights * (n_draws / np.cumsum(weights)[-1]))
    set_aside = np.maximum(_chance_to_miss(draws_per_unit) - missed, 0) / np.maximum(1 - missed, 2**-53)
    set_aside = np.minimum(set_aside * (weights > weights.min()), 0.5)
    cumulative = np.cumsum(weights / (1 - set_aside))
    cumulative /= cumulative[-1]
    guide = np.searchsorted(cumulative, np.arange(len(weights) + 1) / len(weights), side="left")
    return _Odds(True, cumulative, guide, set_aside)


class Sampler:
    """Draws each tree's rows.

    Parameters
    ----------
    n_rows : int
        The number of training rows.
    weights : float array of shape (n_rows,), optional
        Non-negative, and not all zero.
    bootstrap : bool
        Whether units are drawn. If not, each tree has all rows, with their weights.
    max_samples : int or float, optional
        Draws per tree, as a count or a share of the units. With `strata` the count is divided among
        them, and the share is of the smallest.
    replace : bool
        Whether a unit can be drawn twice.
    groups : int array of shape (n_rows,), optional
        Rows with the same number are drawn together.
    strata : int array of shape (n_rows,), optional
        Each stratum gives the same number of draws. Not with `groups`.
    balanced_labels : int array of shape (n_rows, n_outputs), optional
        After drawing, rows are reweighted so that these classes weigh the same in the tree.

    Notes
    -----
    With groups, strata or no replacement, units have equal chances and weights multiply the counts.
    """

    def __init__(
        self,
        n_rows: int,
        weights: np.ndarray | None = None,
        *,
        bootstrap: bool = True,
        max_samples: float | None = None,
        replace: bool = True,
        groups: np.ndarray | None = None,
        strata: np.ndarray | None = None,
        balanced_labels: np.ndarray | None = None,
    ) -> None:
        self.n_rows, self.bootstrap, self._replace, self._labels = n_rows, bootstrap, replace, balanced_labels
        present = slice(None) if weights is None or weights.all() else weights > 0
        self._unit_of_row, self._stratum_start = _number_units(n_rows, present, groups, strata)
        self.n_units = int(self._stratum_start[-1])
        self._n_draws = _draws_per_stratum(np.diff(self._stratum_start), max_samples)
        _check_draws(self._n_draws, int(np.diff(self._stratum_start).min()), replace)
        self._odds = _Odds(False, _NONE, np.empty(0, np.int64), _NONE)
        self._row_weight = None
        self.weight_unit = 1.0
        if weights is not None and bootstrap and replace and groups is None and strata is None:
            if weights[present].min() < weights.max():
                self._odds = _odds_of(weights[present] / weights.max(), self._n_draws)
        elif weights is not None:
            self._row_weight, self.weight_unit = _scaled(weights)
        n_draws = self._n_draws * (len(self._stratum_start) - 1)
        self.max_rows = min(n_rows, n_draws) if bootstrap and groups is None else n_rows
        """The most distinct rows that a tree can have."""
        self.has_whole_weights = balanced_labels is None and (
            self._row_weight is None or _are_whole(self._row_weight)
        )

    def draw_units(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        """Return how often each tree draws each unit, and a last column of zeros for absent rows."""
        counts = np.empty((len(tree_seeds), self.n_units + (self._unit_of_row is not None)), WEIGHT)
        counts[:, self.n_units :] = 0
        if self.bootstrap:
            strata = self._stratum_start, len(self._stratum_start) - 1
            seeds = derive_seeds(tree_seeds, ROW_STREAM)
            tallies = scratch(min(n_workers, len(seeds)), self.n_units, np.uint8)
            job = _Job(seeds, counts, *strata, self._n_draws, bool(self._replace), self._odds, tallies)
            _draw(job, len(seeds), n_workers)
        else:
            counts[:, : self.n_units] = 1
        return counts

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        """Return how often each tree draws each row: float32 of shape (n_trees, n_rows)."""
        counts = self.draw_units(tree_seeds, n_workers)
        return counts if self._unit_of_row is None else counts.take(self._unit_of_row, axis=1)

    def weights(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        """Return each row's weight in each tree, in units of `weight_unit`; zero is out of bag."""
        return self._weigh(self.counts(tree_seeds, n_workers), slice(None))

    def bag(self, tree_seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one tree's rows in order, and their weights. A small plain bootstrap visits no others."""
        is_plain = (
            self.bootstrap and self._replace and self._unit_of_row is None and not self._odds.are_unequal
        )
        if is_plain and self._n_draws * _ROWS_PER_SPARSE_DRAW < self.n_rows:
            seed = derive_seeds(derive_seeds(tree_seed, ROW_STREAM), 0).view(np.uint64)
            drawn = below(seed, np.arange(self._n_draws, dtype=np.uint64), self.n_rows).astype(ROW)
            rows, counts = np.unique(drawn, return_counts=True)
        else:
            counts = self.counts(np.array([tree_seed]))[0]
            rows = np.flatnonzero(counts > 0).astype(ROW)
            counts = counts[rows]
        return rows, self._weigh(counts.astype(WEIGHT)[None], rows)[0]

    def _weigh(self, weights: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Turn the counts of `rows`, which hold all that were drawn, into weights in place."""
        if self._labels is not None:
            row_weight = 1 if self._row_weight is None else self._row_weight[rows]
            for counts in weights:
                balanced = counts.astype(np.float64) * row_weight
                is_in_bag = balanced > 0
                for labels in self._labels[rows].T:
                    balanced *= _balancing(labels, counts)
                    if not 2.0**-500 < balanced.max() < 2.0**500:  # many outputs multiply far past float32
                        balanced /= balanced.max()
                counts[:] = _scaled(np.maximum(balanced, is_in_bag * 2.0**-1000))[0]
        elif self._row_weight is not None:
            weights *= self._row_weight[rows]
        return weights


def _number_units(
    n_rows: int, present: slice | np.ndarray, groups: np.ndarray | None, strata: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return each row's unit (None if it is the row itself), and where each stratum's units begin."""
    if isinstance(present, slice) and groups is None and strata is None:
        return None, np.array([0, n_rows])
    if groups is not None:
        numbers, units = np.unique(groups[present], return_inverse=True)
        sizes = np.array([len(numbers)])
    else:
        stratum = (np.zeros(n_rows, np.int8) if strata is None else strata)[present]
        units, sizes = np.empty(len(stratum), np.int64), np.bincount(stratum)
        units[np.argsort(stratum, kind="stable")] = np.arange(len(stratum))
    unit_of_row = np.full(n_rows, sizes.sum())
    unit_of_row[present] = units
    return unit_of_row, starts_of(sizes[sizes > 0])


def _draws_per_stratum(sizes: np.ndarray, max_samples: float | None) -> int:
    if isinstance(max_samples, int | np.integer):
        return max(1, int(max_samples) // len(sizes))
    return max(1, int(int(sizes.min()) * (1.0 if max_samples is None else max_samples)))


def _check_draws(n_draws: int, n_units: int, replace: bool) -> None:
    # Past 2**24, float32 may no longer count a unit's draws.
    limit = max(2**24, 100 * n_units) if replace else n_units
    if n_draws > limit:
        raise ValueError(
            f"max_samples asks for {n_draws:,} draws from {n_units:,} rows or groups, "
            f"but with replace={replace} the most is {limit:,}."
        )


def _scaled(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Divide by a power of two where weights are so large or small that products would leave float32."""
    heaviest = weights.max()
    unit = 1.0 if 1 <= heaviest <= 2**16 else 2.0 ** (math.frexp(heaviest)[1] - 1)
    return np.where(weights > 0, np.maximum(weights / unit, 2**10 * LEAST_WEIGHT), 0).astype(WEIGHT), unit


def _are_whole(weights: np.ndarray) -> bool:
    return bool(np.all(weights == np.floor(weights)))


def _balancing(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    drawn = np.bincount(labels, counts)
    return (drawn.sum() / (np.count_nonzero(drawn) * np.maximum(drawn, 1)))[labels]
