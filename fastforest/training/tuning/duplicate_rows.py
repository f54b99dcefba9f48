"""Keep *twins*, rows that the trees cannot tell apart, in or out of bag together.

A tree that drew a row's twin has in effect seen the row, which flatters its out-of-bag estimate.
"""

from typing import Any

import numpy as np

from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.model.labels import number_groups


def _hashes(ranks: np.ndarray) -> np.ndarray:
    """Return 64 bits for each row. Two rows that differ share them with a chance under 2**-48."""
    return np.einsum("ij,j->i", ranks, derive_seeds(0, np.arange(ranks.shape[1])) | 1)


def _repeats_by_chance(ranks: np.ndarray) -> bool:
    """Tell whether columns are so coarse that most rows are repeats even when each is shuffled."""
    shuffled = np.random.RandomState(0)
    columns = np.column_stack([shuffled.permutation(column) for column in ranks.T])
    return 2 * len(np.unique(_hashes(columns))) < len(ranks)


def find_twins(ranks: Any, weights: np.ndarray | None, unless_by_chance: bool) -> np.ndarray | None:
    """Return a number for each row that only its twins share, or None if there are none to keep together.

    A row without weight is no one's twin. Where twins arise by chance, new rows will have them too, and
    hiding them would test the forest on a harder task than its own.
    """
    has_weight = np.ones(ranks.shape[0], bool) if weights is None else weights > 0
    hashes = np.concatenate([_hashes(block) for _, block in training_blocks(ranks)])
    twins = np.empty(len(hashes), np.int64)
    twins[has_weight] = number_groups(hashes[has_weight])
    n_distinct, n_present = twins[has_weight].max() + 1, np.count_nonzero(has_weight)
    if n_distinct == n_present:
        return None
    if unless_by_chance and 2 * n_distinct < n_present:
        blocks = (block[has_weight[rows]] for rows, block in training_blocks(ranks))
        if _repeats_by_chance(next(filter(len, blocks))):
            return None
    twins[~has_weight] = n_distinct + np.arange(len(twins) - n_present)
    return twins


def samplers_for(sampling: dict[str, Any], twins: np.ndarray | None) -> tuple[Sampler, Sampler]:
    """Return the sampler that draws the trees' rows, and one that counts the rows in effect seen."""
    if twins is not None and sampling["groups"] is not None:
        return Sampler(**sampling), _SeenThroughTwins(twins, sampling)
    sampler = Sampler(**sampling) if twins is None else _TwinSampler(twins, sampling)
    return sampler, sampler


class _SeenThroughTwins(Sampler):
    """Counts a row as drawn whenever a twin of it is.

    Drawing the groups that share a twin together would not do: a few twins chain all groups into one.
    """

    def __init__(self, twins: np.ndarray, sampling: dict[str, Any]) -> None:
        super().__init__(**sampling)
        self._twins = twins

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        counts = super().counts(tree_seeds, n_workers)
        for in_tree in counts:
            in_tree[:] = np.bincount(self._twins, in_tree)[self._twins]
        return counts


class _TwinSampler(Sampler):
    """Draws each set of twins as the estimator would draw one row: by its weight, and within its class.

    Plain groups would not do, as they are drawn with equal chances whatever their weights and classes.
    """

    def __init__(self, twins: np.ndarray, sampling: dict[str, Any]) -> None:
        weights, strata, sizes = sampling["weights"], sampling.get("strata"), np.bincount(twins)
        of_sets: dict[str, Any] = dict(sampling, n_rows=len(sizes), balanced_labels=None)
        if strata is not None:
            of_sets["strata"] = strata[np.unique(twins, return_index=True)[1]]
        if weights is not None:
            means = of_sets["weights"] = np.bincount(twins, weights) / sizes
            weights = weights / np.where(means > 0, means, 1)[twins]
        of_rows: dict[str, Any] = dict(sampling, weights=weights, groups=twins, strata=None)
        super().__init__(**of_rows)
        self._twins, self._sets = twins, Sampler(**of_sets)
        self.has_whole_weights &= self._sets.has_whole_weights

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        return self._sets.weights(tree_seeds, n_workers).take(self._twins, axis=1)
