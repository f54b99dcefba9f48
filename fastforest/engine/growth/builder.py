"""Grow a forest in batches of trees, so that Python sees progress and Ctrl-C between them."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastforest.engine.criteria import Target
from fastforest.engine.growth.categories.levels import LevelOrderer
from fastforest.engine.growth.grower import Batch, GrowthJob
from fastforest.engine.growth.packing import Packer
from fastforest.engine.growth.sampling import FEATURE_STREAM, LEVEL_STREAM, NODE_STREAM, Sampler
from fastforest.engine.growth.search.tile import Orders
from fastforest.engine.growth.settings import Settings
from fastforest.engine.growth.thresholds import searchable_centres
from fastforest.engine.growth.tree_buffers import TreeBuffer, new_buffers
from fastforest.engine.growth.waves import bind_batch
from fastforest.engine.growth.workspace import largest_tree, new_workspace, rules_for
from fastforest.engine.ranks.inputs import Features, SparseRanks
from fastforest.engine.runtime.pointers import as_input
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest

_BATCH_BYTES = 2**26
_BATCH_SECONDS = 0.5
_FIRST_BATCH_CELLS = 2**22  # rows times candidates that a worker gets through in well under that time


class Grown(NamedTuple):
    """Trees, and the decrease in weighted impurity that each owes to each feature."""

    forest: Forest
    gains: np.ndarray


class ForestBuilder:
    """Grows trees on one matrix of ranks. A tree depends on its seed and not on its company.

    Parameters
    ----------
    ranks : uint16 array of shape (n_rows, n_features), or SparseRanks
    features : Features
    target : Target
    settings : Settings
    sampler : Sampler
        Gives the trees their rows.
    n_workers : int
    """

    def __init__(
        self,
        ranks: np.ndarray | SparseRanks,
        features: Features,
        target: Target,
        settings: Settings,
        sampler: Sampler,
        n_workers: int,
    ) -> None:
        self._features = Features(*map(as_input, features, (np.int64, np.float64, np.int64)))
        self._target, self._sampler, self._n_workers = target, sampler, n_workers
        self._sorted_shares = settings.sorted_shares
        self._buffer_size = largest_tree(settings, target, sampler.max_rows)
        self._centres = searchable_centres(
            self._features, self._buffer_size[0], settings.random_cuts, n_workers
        )
        self._rules = rules_for(settings, sampler.max_rows)
        self._workspace = new_workspace(
            ranks,
            self._centres,
            target,
            settings,
            self._rules,
            sampler.max_rows,
            sampler.has_whole_weights,
            n_workers,
        )

    def grow(self, tree_seeds: np.ndarray, report: Callable[[int], object] = int) -> Grown:
        """Grow a tree for each seed, calling `report` with the size of each finished batch."""
        target, max_rows, n_workers = self._target, self._sampler.max_rows, self._n_workers
        max_leaves, max_values = self._buffer_size
        tree_bytes = (
            4 * self._sampler.n_rows + 62 * max_leaves + 12 * max_values + 4 * len(self._features.n_levels)
        )
        most = min(len(tree_seeds), n_workers * max(1, _BATCH_BYTES // (tree_bytes * n_workers)))
        buffers = new_buffers(most, max_leaves, max_values)
        packer = Packer(len(tree_seeds), self._centres, target, n_workers)
        per_worker = _FIRST_BATCH_CELLS / (max_rows * self._workspace.pool.max_features * target.n_outputs)
        while len(tree_seeds):
            size, started = min(most, max(1, int(per_worker)) * n_workers), time.perf_counter()
            seeds, tree_seeds = tree_seeds[:size], tree_seeds[size:]
            packer.add(buffers, self._grow_batch(seeds, buffers))
            per_worker = size / n_workers * _BATCH_SECONDS / (time.perf_counter() - started + 1e-6)
            report(len(seeds))
        return Grown(packer.forest(self._sampler.weight_unit), packer.gains)

    def grow_unpacked(self, tree_seeds: np.ndarray) -> TreeBuffer:
        """Grow a few trees and leave them in their buffers, which still have the gain of each split."""
        buffers = new_buffers(len(tree_seeds), *self._buffer_size)
        self._grow_batch(tree_seeds, buffers)
        return buffers

    def _grow_batch(self, seeds: np.ndarray, buffers: TreeBuffer) -> Orders:
        workspace, target, n_workers = self._workspace, self._target, self._n_workers
        weights, level_seeds = self._sampler.weights(seeds, n_workers), derive_seeds(seeds, LEVEL_STREAM)
        orders = LevelOrderer(
            workspace.matrix,
            self._features.n_levels,
            target,
            weights,
            level_seeds,
            self._sorted_shares,
            n_workers,
        ).run()
        batch = Batch(weights, self._features_of(seeds), orders, buffers)
        node_seeds = derive_seeds(seeds, NODE_STREAM)
        job = GrowthJob(self._rules, workspace, batch, node_seeds, target.first, weights.shape[1])
        bind_batch(job, len(seeds), n_workers)()
        return orders

    def _features_of(self, seeds: np.ndarray) -> np.ndarray:
        """Return the features that each tree may use."""
        everything, size = np.arange(len(self._features.n_levels), dtype=np.int32), self._workspace.pool.size
        if size == len(everything):
            return np.tile(everything, (len(seeds), 1))
        keys = derive_seeds(derive_seeds(seeds, FEATURE_STREAM)[:, None], everything)
        return as_input(np.argsort(keys, axis=1)[:, :size], np.int32)
