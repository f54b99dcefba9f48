"""A *draft* is a tree as the grower leaves it, in space that the next batch of trees reuses."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.engine.criteria.leaves import write_values
from fastforest.engine.criteria.moments import Rows
from fastforest.engine.dtypes import CHILD, MISSING, RANK, ROW, WEIGHT
from fastforest.engine.growth.search.constraints import clip_leaf
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer

N_NODES, N_LEAVES, N_VALUES = range(3)


class Draft(NamedTuple):
    """Fields of the node table. A threshold is still a gap, and a leaf's `gain` is its weight."""

    sizes: Pointer
    child: Pointer
    feature_code: Pointer
    below: Pointer
    above: Pointer
    saw_missing: Pointer
    gain: Pointer
    leaf_rows: Pointer
    leaf_weight: Pointer
    leaf_impurity: Pointer
    leaf_entries: Pointer
    value: Pointer
    entry_column: Pointer


def new_drafts(n_trees: int, max_leaves: int, max_values: int) -> Draft:
    """Return room for a batch of trees, a row each. Memory that no tree reaches is never touched."""
    nodes = (
        np.empty((n_trees, 2 * max_leaves), kind)
        for kind in (CHILD, np.int32, RANK, RANK, np.bool_, np.float64)
    )
    leaves = (np.empty((n_trees, max_leaves), kind) for kind in (ROW, WEIGHT, np.float32, np.int32))
    values = (np.empty((n_trees, max_values), kind) for kind in (np.float64, np.int32))
    return Draft(np.zeros((n_trees, 16), np.int64), *nodes, *leaves, *values)


@step
def add_leaf(draft: Draft, node: int, rows: Rows, kind: Any, monotonic: Any) -> None:
    """Make a node the draft's next leaf."""
    leaf, first_value, weight = draft.sizes[N_LEAVES], draft.sizes[N_VALUES], 0.0
    for i in range(rows.size):
        weight += rows.weight[i]
    values = draft.value + first_value
    n_values, impurity = write_values(kind, rows, weight, values, draft.entry_column + first_value)
    clip_leaf(monotonic, node, values)
    draft.child[node], draft.leaf_rows[leaf], draft.leaf_weight[leaf] = ~leaf, rows.size, weight
    draft.leaf_impurity[leaf], draft.leaf_entries[leaf] = impurity, n_values
    draft.feature_code[node], draft.below[node], draft.gain[node] = 0, MISSING, weight
    draft.sizes[N_LEAVES], draft.sizes[N_VALUES] = leaf + 1, first_value + n_values
