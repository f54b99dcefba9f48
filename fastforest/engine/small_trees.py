"""Send many rows down small trees, by asking each split of a whole block of rows at once.

That asks far more questions than a walk does, but they are 16-bit comparisons down a column, dozens to
an instruction, where a walk waits for a load at every step. Sums are the walk's, bit for bit.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine import walk
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.forest import Forest
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, scratch
from fastforest.engine.runtime.threads import Kernel

_BLOCK_ROWS = 1024
_LEAST_ROWS = 128
_LEAST_WALKS = 2**16
_MOST_NODES = 1024  # in a tree, on average; past this a walk is quicker
_NODES_PER_CATEGORY = 32  # putting a category in a tree's order costs about as much
_MOST_FEATURES = 2048
_WALKS_PER_LAUNCH = 2**26  # under a second, so that Python sees Ctrl-C


class _Trees(NamedTuple):
    node_start: Pointer
    split_start: Pointer
    splits: Pointer
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    node_value: Pointer
    level_start: Pointer
    level_order: Pointer
    categories: Pointer
    n_categories: int
    n_trees: int


class _Job(NamedTuple):
    trees: _Trees
    ranks: Pointer
    totals: Pointer
    n_rows: int
    n_features: int
    columns: Pointer
    places: Pointer


@step
def _order_levels(trees: _Trees, tree: int, job: _Job, first: int, size: int, columns: Pointer) -> None:
    for category in range(trees.n_categories):
        feature = trees.categories[category]
        order, column = trees.level_order[tree] + trees.level_start[feature], columns + feature * _BLOCK_ROWS
        for i in range(size):
            code = job.ranks[first + i][feature]
            column[i] = code if code == MISSING else order[code]


@step
def _ask_splits(trees: _Trees, tree: int, columns: Pointer, size: int, places: Pointer) -> None:
    """Write the node at which each row ends. Parents come first, so one pass over the splits is enough."""
    for i in range(size):
        places[i] = 0
    for split in range(trees.split_start[tree], trees.split_start[tree + 1]):
        node = trees.splits[split]
        here, code, threshold = (
            RANK(node - trees.node_start[tree]),
            trees.feature_code[node],
            trees.threshold[node],
        )
        left, missing_left = RANK(here + trees.child[node]), RANK(code & 1)
        right, column = RANK(left + 1), columns + (np.int64(code) >> 1) * _BLOCK_ROWS
        for i in range(size):
            place, below = places[i], right if RANK(column[i] + missing_left) > threshold else left
            places[i] = below if place == here else place


@Kernel
def _add_block(job: _Job, task: int, worker: int) -> None:
    trees, columns, places, first = job.trees, job.columns[worker], job.places[worker], task * _BLOCK_ROWS
    size, totals = min(_BLOCK_ROWS, job.n_rows - first), job.totals + first
    for feature in range(job.n_features):
        for i in range(size):
            columns[feature * _BLOCK_ROWS + i] = job.ranks[first + i][feature]
    for tree in range(trees.n_trees):
        _order_levels(trees, tree, job, first, size, columns)
        _ask_splits(trees, tree, columns, size, places)
        values = trees.node_value + trees.node_start[tree]
        for i in range(size):
            totals[i] += values[places[i]]


def _are_small(forest: Forest) -> bool:
    sizes, n_categories = np.diff(forest.node_start), np.count_nonzero(forest.level_start >= 0)
    has_one_value = forest.n_values == 1 and not len(forest.entry_start)
    is_cheap = has_one_value and sizes.mean() + _NODES_PER_CATEGORY * n_categories <= _MOST_NODES
    return bool(is_cheap and sizes.max() <= MISSING and forest.n_features <= _MOST_FEATURES)


def _trees_of(forest: Forest) -> _Trees:
    splits, categories = np.flatnonzero(forest.child > 0), np.flatnonzero(forest.level_start >= 0)
    leaves = np.repeat(forest.leaf_start[:-1], np.diff(forest.node_start)) + np.maximum(~forest.child, 0)
    arrays = (
        *(forest.node_start, np.searchsorted(splits, forest.node_start), splits),
        *(forest.child, forest.feature_code, forest.threshold, forest.value[leaves]),
        *(forest.level_start, forest.level_order, categories),
    )
    return _Trees._make([*map(as_input, arrays), len(categories), forest.n_trees])


def sum_predictions(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the sum of the trees' predictions, of shape (n_rows, n_values), by the quicker way."""
    is_batch = len(ranks) >= _LEAST_ROWS and len(ranks) * forest.n_trees >= _LEAST_WALKS
    if not (is_batch and ranks.shape[1] == forest.n_features and _are_small(forest)):
        return walk.sum_predictions(forest, ranks, n_workers)
    totals = np.zeros(len(ranks))
    trees, ranks = _trees_of(forest), as_input(ranks, RANK)
    space = scratch(n_workers, forest.n_features * _BLOCK_ROWS, RANK), scratch(n_workers, _BLOCK_ROWS, RANK)
    launch_rows = n_workers * max(_BLOCK_ROWS, _WALKS_PER_LAUNCH // forest.n_trees)
    for first in range(0, len(ranks), launch_rows):
        rows = ranks[first : first + launch_rows]
        job = _Job(trees, rows, totals[first:], len(rows), forest.n_features, *space)
        _add_block(job, -(-len(rows) // _BLOCK_ROWS), n_workers)
    return totals[:, None]
