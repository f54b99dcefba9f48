"""Out-of-bag estimates: each training row is predicted by the trees that did not see it."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.engine.walking.stages import add_cut_predictions
from fastforest.model.scoring import counted_rows
from fastforest.model.tasks import Supervised, Truth
from fastforest.model.tasks.task import Metric, one_or_many

BAG_CELLS = 2**23


class Sums:
    """Each row's sum of leaf values over the trees that count for it, and their number.

    Given ascending `depths`, the sums have the columns of the trees cut at the first, then those of the
    trees cut at the second, and so on.
    """

    def __init__(self, n_rows: int, n_values: int, n_workers: int, depths: np.ndarray | None = None) -> None:
        self.totals = np.zeros((n_rows, n_values * (1 if depths is None else len(depths))))
        self.n_trees, self._n_workers, self._depths = np.zeros(n_rows, np.int32), n_workers, depths

    def add(self, trees: Forest, ranks: np.ndarray, rows: slice, in_bag: np.ndarray | None) -> None:
        """Add trees for some rows, but not where `in_bag`, of shape (n_trees, len(ranks)), marks them."""
        in_bag = None if in_bag is None else np.ascontiguousarray(in_bag)
        if self._depths is None or in_bag is None:
            walk.add_predictions(trees, ranks, self.totals[rows], self._n_workers, in_bag)
        else:
            add_cut_predictions(self._depths, trees, ranks, self.totals[rows], self._n_workers, in_bag)
        self.n_trees[rows] += trees.n_trees - (0 if in_bag is None else in_bag.sum(axis=0, dtype=np.int32))

    def means(self, in_place: bool = False) -> np.ndarray:
        """Return the means so far; NaN for a row that has no tree."""
        with np.errstate(invalid="ignore"):
            return np.divide(self.totals, self.n_trees[:, None], out=self.totals if in_place else None)


def bags(sampler: Sampler, seeds: np.ndarray, n_workers: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number of a first tree, and which rows it and the next few trees drew."""
    n_trees = max(n_workers, BAG_CELLS // sampler.n_rows)
    for first in range(0, len(seeds), n_trees):
        yield first, sampler.counts(seeds[first : first + n_trees], n_workers) > 0


def mean_out_of_bag(
    forest: Forest, ranks: Ranks, sampler: Sampler, seeds: np.ndarray, n_workers: int
) -> np.ndarray:
    """Return each training row's mean leaf values over the trees that left it out; NaN if none did."""
    return next(staged_means(forest, ranks, sampler, seeds, n_workers, [len(seeds)]))


def staged_means(
    forest: Forest,
    ranks: Ranks,
    sampler: Sampler,
    seeds: np.ndarray,
    n_workers: int,
    sizes: Collection[int],
    depths: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """Yield `mean_out_of_bag` of the first trees, for each of the `sizes` in ascending order."""
    sums = Sums(sampler.n_rows, forest.n_values, n_workers, depths)
    for first, drawn in bags(sampler, seeds, n_workers):
        end = first + len(drawn)
        for start, stop in pairwise(sorted({first, end, *(size for size in sizes if first < size < end)})):
            trees, needed = _without_unused_features(forest.select(start, stop), ranks)
            for rows, block in training_blocks(needed):
                sums.add(trees, block, rows, drawn[start - first : stop - first, rows])
            if stop in sizes:
                yield sums.means(in_place=stop == len(seeds))


def _without_unused_features(trees: Forest, ranks: Ranks) -> tuple[Forest, Ranks]:
    """Narrow sparse ranks to the features that some trees split on, as each stage makes them dense anew."""
    if not isinstance(ranks, SparseRanks):
        return trees, ranks
    used = np.flatnonzero(np.bincount(trees.features))
    return trees.on_features(used), ranks._replace(
        entries=ranks.entries[:, used], zero_rank=ranks.zero_rank[used]
    )


def without_in_bag(
    leaves: Iterable[np.ndarray], sampler: Sampler, seeds: np.ndarray, n_workers: int
) -> Iterator[np.ndarray]:
    """Yield blocks of the training rows' leaves, with -1 for the trees that drew the row."""
    bits = np.concatenate([np.packbits(in_bag, axis=1) for _, in_bag in bags(sampler, seeds, n_workers)])
    first = 0
    for nodes in leaves:
        stop = first + len(nodes)
        in_bag = np.unpackbits(bits[:, first // 8 : stop // 8 + 1], axis=1)[:, first % 8 :]
        nodes |= -in_bag[:, : len(nodes)].view(np.int8).T
        yield nodes
        first = stop


def score_out_of_bag(task: Supervised, truth: Truth, values: np.ndarray, metric: Metric | None) -> float:
    """Score, unweighted and encoded as in scikit-learn, the rows that have both weight and an estimate."""
    n_rows = len(values) if truth.weights is None else np.count_nonzero(truth.weights)
    truth, values = counted_rows(truth, values)
    if len(values) < n_rows:
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_rows - len(values):,} of the rows. "
            "Their estimates are NaN and the score leaves them out. More trees make this rarer.",
            UserWarning,
            stacklevel=5,
        )
    if not len(values):
        return np.nan
    return float(
        (metric or task.encoded_metric)(
            one_or_many(truth.encoded), one_or_many(task.encoded_predictions(values))
        )
    )
