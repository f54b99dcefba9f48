"""Keep duplicate rows, which the trees cannot tell apart, in or out of bag together.

A tree that drew a row's duplicate has in effect seen the row, which flatters its out-of-bag estimate.
"""

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.model.tasks.labels import number_groups
from fastforest.training.rows import Sampling


def _hashes(ranks: np.ndarray) -> np.ndarray:
    """Return 64 bits for each row. Two rows that differ share them with a chance under 2**-48."""
    return np.einsum("ij,j->i", ranks, derive_seeds(0, np.arange(ranks.shape[1])) | 1)


def _repeats_by_chance(ranks: np.ndarray) -> bool:
    """Tell whether columns are so coarse that most rows are repeats even when each is shuffled."""
    shuffled = np.random.RandomState(0)
    columns = np.column_stack([shuffled.permutation(column) for column in ranks.T])
    return 2 * len(np.unique(_hashes(columns))) < len(ranks)


def find_duplicates(
    ranks: Ranks, weights: np.ndarray | None, wanted: bool | str = "auto"
) -> np.ndarray | None:
    """Return a number for each row that only its duplicates share, or None if there are none to keep.

    `wanted` is as `group_duplicates`. A row without weight has no duplicate. Where duplicates arise by
    chance, new rows will have them too, and hiding them would test the forest on a harder task than its own.
    """
    if not wanted:
        return None
    has_weight = np.ones(ranks.shape[0], bool) if weights is None else weights > 0
    hashes = np.concatenate([_hashes(block) for _, block in training_blocks(ranks)])
    if np.diff(np.sort(hashes[has_weight])).all():  # far quicker than numbering them
        return None
    duplicates = np.empty(len(hashes), np.int64)
    duplicates[has_weight] = number_groups(hashes[has_weight])
    n_distinct, n_present = duplicates[has_weight].max() + 1, np.count_nonzero(has_weight)
    if wanted == "auto" and 2 * n_distinct < n_present:
        blocks = (block[has_weight[rows]] for rows, block in training_blocks(ranks))
        if _repeats_by_chance(next(filter(len, blocks))):
            return None
    duplicates[~has_weight] = n_distinct + np.arange(len(duplicates) - n_present)
    return duplicates


def samplers_for(sampling: Sampling, duplicates: np.ndarray | None) -> tuple[Sampler, Sampler]:
    """Return the sampler that draws the trees' rows, and one that counts the rows in effect seen."""
    if duplicates is not None and sampling["groups"] is not None:
        return Sampler(**sampling), SeenThroughDuplicates(duplicates, sampling)
    sampler = Sampler(**sampling) if duplicates is None else _DuplicateSampler(duplicates, sampling)
    return sampler, sampler


class SeenThroughDuplicates(Sampler):
    """Counts a row as drawn whenever a duplicate of it is.

    Drawing the groups that share a duplicate together would not do: a few chain all groups into one.
    """

    def __init__(self, duplicates: np.ndarray, sampling: Sampling) -> None:
        super().__init__(**sampling)
        self._duplicates = duplicates

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        """Return how often each tree drew each row or a duplicate of it."""
        counts = super().counts(tree_seeds, n_workers)
        for in_tree in counts:
            in_tree[:] = np.bincount(self._duplicates, in_tree)[self._duplicates]
        return counts


class _DuplicateSampler(Sampler):
    """Draws each set of duplicates as the estimator would draw one row: by its weight, and within its class.

    Plain groups would not do, as they are drawn with equal chances whatever their weights and classes.
    """

    def __init__(self, duplicates: np.ndarray, sampling: Sampling) -> None:
        weights, strata, sizes = sampling["weights"], sampling.get("strata"), np.bincount(duplicates)
        of_sets: Sampling = {**sampling, "n_rows": len(sizes), "balanced_labels": None}
        if strata is not None:
            of_sets["strata"] = strata[np.unique(duplicates, return_index=True)[1]]
        if weights is not None:
            means = of_sets["weights"] = np.bincount(duplicates, weights) / sizes
            weights = weights / np.where(means > 0, means, 1)[duplicates]
        of_rows: Sampling = {**sampling, "weights": weights, "groups": duplicates, "strata": None}
        super().__init__(**of_rows)
        self._duplicates, self._sets = duplicates, Sampler(**of_sets)
        self.has_whole_weights &= self._sets.has_whole_weights

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        return self._sets.weights(tree_seeds, n_workers).take(self._duplicates, axis=1)
