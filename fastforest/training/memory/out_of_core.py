"""Fit on ranks that this process does not hold, and refuse a fit that cannot be held at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy import sparse

from fastforest.data.aliases import Ranks
from fastforest.data.dataset import Dataset
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import learn_training_bins, rank_blocks, rank_training
from fastforest.engine.growth import Grown, Sampler
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.trees.forest import Forest
from fastforest.training.memory import limits
from fastforest.training.out_of_bag import BAG_CELLS, Sums
from fastforest.training.progress import Report
from fastforest.training.recipe import Recipe, join_grown
from fastforest.training.rows import sampled_rows

_SMALLER_TREES = "Raise min_samples_leaf, or lower n_estimators, max_samples, max_depth or max_leaf_nodes."


class AbsentRanks(ABC):
    """Stands in for a matrix of training ranks, and does the work that needs all of them."""

    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Return the ranks of a few rows."""
        return self.take(np.arange(*rows.indices(self.shape[0])))

    @abstractmethod
    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return the ranks of ascending rows."""

    @abstractmethod
    def grow(self, recipe: Recipe, seeds: np.ndarray, report: Report) -> Grown:
        """Grow a tree for each seed."""

    @abstractmethod
    def mean_out_of_bag(self, forest: Forest, sampler: Sampler, seeds: np.ndarray) -> np.ndarray:
        """Return each row's mean leaf values over the trees that left it out; NaN if none did."""


class StreamedRanks(AbsentRanks):
    """Ranks that are worked out again from the data for each group of trees."""

    def __init__(self, dataset: Dataset, limit: int, group_size: int, n_workers: int) -> None:
        self.shape = dataset.n_rows, dataset.schema.n_features
        self._dataset, self._limit, self._n_workers = dataset, limit, n_workers
        self._group_size = group_size // n_workers * n_workers or group_size  # so that no thread idles
        self._sample: list[np.ndarray] = []
        blocks, weights = self._blocks_with_sample(), dataset.sample_weight
        self.bins, self.features = learn_training_bins(blocks, dataset.schema, weights, n_workers)

    def _blocks_with_sample(self) -> Iterator[np.ndarray]:
        """Yield the blocks, keeping the rows for the model's fingerprint to save a pass."""
        start, step = 0, sampled_rows(self.shape).step
        for block in self._dataset.blocks():
            self._sample.append(block[-start % step :: step].copy())
            start += len(block)
            yield block

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Return the ranks of a few rows."""
        if rows != sampled_rows(self.shape):
            return super().__getitem__(rows)
        return np.concatenate([*rank_blocks([np.concatenate(self._sample)], self.bins, self._n_workers)])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Read the data once, and rank only these rows."""
        ranks, start = new_ranks(len(rows), self.shape[1]), 0
        for block in rank_blocks(_rows_of(self._dataset.blocks(), rows), self.bins, self._n_workers):
            ranks[start : start + len(block)] = block
            start += len(block)
        limits.release_buffers()
        return ranks

    def grow(self, recipe: Recipe, seeds: np.ndarray, report: Report) -> Grown:
        """Grow the trees a group at a time."""
        parts = []
        for first in range(0, len(seeds), self._group_size):
            group = seeds[first : first + self._group_size]
            rows = recipe.drawn_rows(group)
            parts.append(recipe.on_rows(rows).grow(self.take(rows), group, self._n_workers, report))
        return join_grown(parts)

    def mean_out_of_bag(self, forest: Forest, sampler: Sampler, seeds: np.ndarray) -> np.ndarray:
        """Read the data once for each set of trees whose lists of rows fit the limit."""

        def blocks() -> Iterator[np.ndarray]:
            return rank_blocks(self._dataset.blocks(), self.bins, self._n_workers)

        rows = range(self.shape[0])
        return mean_out_of_bag_in(rows, blocks, forest, sampler, seeds, self._limit, self._n_workers)


def _rows_of(blocks: Iterable[np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
    start = 0
    for block in blocks:
        if len(inside := _between(rows, start, start + len(block))):
            yield block.T.take(inside, axis=1).T if block.flags.f_contiguous else block[inside]
        start += len(block)


def _between(rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return those of ascending rows that lie in a range, counted from its start."""
    first, last = rows.searchsorted(np.array([start, stop], rows.dtype))
    return rows[first:last] - start


def mean_out_of_bag_in(
    rows: range,
    blocks: Callable[[], Iterable[np.ndarray]],
    forest: Forest,
    sampler: Sampler,
    seeds: np.ndarray,
    limit: int,
    n_workers: int,
) -> np.ndarray:
    """Return the out-of-bag means of a range of rows, whose ranks each call of `blocks` yields."""
    sums = Sums(len(rows), forest.n_values, n_workers)
    trees_per_pass = max(1, limit * sampler.n_rows // (4 * sampler.max_rows * len(rows)))
    for first in range(0, len(seeds), trees_per_pass):
        some = seeds[first : first + trees_per_pass]
        bags, start = [_between(sampler.bag(seed)[0], rows.start, rows.stop) for seed in some], 0
        for block in blocks():
            stop, step = start + len(block), max(1, BAG_CELLS // len(block))
            for tree in range(0, len(bags), step):
                in_bag = _marks(bags[tree : tree + step], start, stop)
                sums.add(
                    forest.select(first + tree, first + tree + len(in_bag)), block, slice(start, stop), in_bag
                )
            start = stop
    return sums.means(in_place=True)


def _marks(bags: list[np.ndarray], start: int, stop: int) -> np.ndarray:
    in_bag = np.zeros((len(bags), stop - start), bool)
    for marks, bag in zip(in_bag, bags, strict=True):
        marks[_between(bag, start, stop)] = True
    return in_bag


def rank_within(
    max_memory: int | str | None,
    dataset: Dataset,
    needs_of: Callable[[], limits.Needs],
    may_stream: bool,
    n_workers: int,
) -> tuple[Bins, Features, Ranks | AbsentRanks]:
    """Return bins, and the ranks or, if they exceed the limit, a stand-in that streams them."""
    limit, n_bytes = limits.parse_size(max_memory), 2 * dataset.n_rows * dataset.schema.n_features
    is_small = n_bytes <= min(limits.SMALL_BYTES, limit or limits.SMALL_BYTES)
    if is_small or sparse.issparse(next(dataset.blocks())):
        if limits.scratch_bytes(dataset.n_rows, n_workers) > limits.SMALL_BYTES:
            needs_of().require(0, n_workers)
        return rank_training(dataset, dataset.sample_weight, n_workers)
    needs = needs_of()
    if limit is None:
        limit = needs.default_limit(n_workers) if may_stream else n_bytes
    if n_bytes <= limit:
        needs.require(n_bytes, n_workers)
        ranked = rank_training(dataset, dataset.sample_weight, n_workers)
        limits.release_buffers()
        return ranked
    if not may_stream:
        raise MemoryError(
            f"This fit needs the ranks of all rows at once, {limits.format_size(n_bytes)}, but max_memory "
            f"allows {limits.format_size(limit)}. Raise max_memory, or use fewer rows or columns."
        )
    group_size = min(needs.trees_within(limit, "max_memory"), needs.n_trees)
    needs.require(group_size * needs.one_tree, min(n_workers, group_size))
    ranks = StreamedRanks(dataset, limit, group_size, n_workers)
    return ranks.bins, ranks.features, ranks


def grow_within_memory(
    recipe: Recipe, ranks: Ranks | AbsentRanks, seeds: np.ndarray, n_workers: int, report: Report
) -> Grown:
    """Grow a forest, after a trial of a few trees if it might not fit in memory."""

    def grow(seeds: np.ndarray, report: Report) -> Grown:
        if isinstance(ranks, AbsentRanks):
            return ranks.grow(recipe, seeds, report)
        return recipe.grow(ranks, seeds, n_workers, report)

    most_bytes = len(seeds) * recipe.most_tree_bytes
    if len(seeds) > 2 * n_workers and most_bytes > limits.SMALL_BYTES and most_bytes > limits.free_bytes():
        tree_bytes = grow(seeds[:n_workers], int).forest.nbytes / n_workers
        trees = f"{len(seeds):,} trees of {limits.format_size(tree_bytes)} each"
        limits.require_memory(len(seeds) * tree_bytes, trees, _SMALLER_TREES)
    return grow(seeds, report)
