"""Minimal cost-complexity pruning: keep a split only if its subtree gains more than alpha a leaf."""

from typing import NamedTuple

from fastforest.engine.criteria.description import LeafKind
from fastforest.engine.criteria.moments import Rows, rows_in
from fastforest.engine.growth.partition import starts_of_children
from fastforest.engine.growth.search.constraints import Monotonic
from fastforest.engine.growth.tree_buffers import (
    N_LEAVES,
    N_NODES,
    N_VALUES,
    TreeBuffer,
    add_leaf,
    copy_split,
)
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.trees.nodes import is_leaf_at, leaf_at, left_child_at, set_children


class Pruning(NamedTuple):
    """The price of a leaf, and space for a value per node."""

    alpha: float
    profit: Pointer
    n_rows: Pointer
    start: Pointer
    number: Pointer


@variant
def prune(
    pruning: Pruning | None,
    buffer: TreeBuffer,
    bag: Rows,
    weight: float,
    leaf_kind: LeafKind,
    monotonic: Monotonic | None,
) -> None:
    """Rewrite a buffer, whose rows weigh `weight`, without the splits that do not pay."""


@step
def _appraise(pruning: Pruning, buffer: TreeBuffer, price: float) -> None:
    """Find each node's rows and what its best subtree earns; number the nodes that stay."""
    for node in range(buffer.sizes[N_NODES] - 1, -1, -1):
        left, pruning.number[node] = left_child_at(buffer, node), -1
        if is_leaf_at(buffer, node):
            pruning.profit[node], pruning.n_rows[node] = 0.0, buffer.leaf_rows[leaf_at(buffer, node)]
        else:
            below = pruning.profit[left] + pruning.profit[left + 1]
            pruning.profit[node] = max(0.0, buffer.gain[node] - price + below)
            pruning.n_rows[node] = pruning.n_rows[left] + pruning.n_rows[left + 1]
    pruning.start[0] = pruning.number[0] = n_kept = 0
    for node in range(buffer.sizes[N_NODES]):
        if pruning.number[node] >= 0:
            pruning.number[node], n_kept = n_kept, n_kept + 1
            if pruning.profit[node] > 0:
                left = left_child_at(buffer, node)
                pruning.number[left] = pruning.number[left + 1] = 0
                starts = starts_of_children(
                    pruning.start[node], pruning.n_rows[left], pruning.n_rows[left + 1]
                )
                pruning.start[left], pruning.start[left + 1] = starts


@prune.register(Pruning)
def _prune_buffer(
    pruning: Pruning,
    buffer: TreeBuffer,
    bag: Rows,
    weight: float,
    leaf_kind: LeafKind,
    monotonic: Monotonic | None,
) -> None:
    _appraise(pruning, buffer, pruning.alpha * weight)
    buffer.sizes[N_LEAVES] = buffer.sizes[N_VALUES] = 0
    for old in range(buffer.sizes[N_NODES]):  # nodes only move towards the root, so this works in place
        new = pruning.number[old]
        if new < 0:
            continue
        if pruning.profit[old] > 0:
            set_children(buffer, new, pruning.number[left_child_at(buffer, old)])
        else:
            add_leaf(buffer, old, rows_in(bag, pruning.start[old], pruning.n_rows[old]), leaf_kind, monotonic)
            buffer.child[new] = buffer.child[old]
        copy_split(buffer, old, buffer, new)
    buffer.sizes[N_NODES] = 2 * buffer.sizes[N_LEAVES] - 1
