"""Minimal cost-complexity pruning: keep a split only if its subtree gains more than alpha a leaf."""

from typing import Any, NamedTuple

from fastforest.engine.criteria.moments import Rows, rows_in
from fastforest.engine.growth.drafts import N_LEAVES, N_NODES, N_VALUES, Draft, add_leaf
from fastforest.engine.growth.partition import starts_of_children
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer


class Pruning(NamedTuple):
    """The price of a leaf, and space for a value per node."""

    alpha: float
    profit: Pointer
    n_rows: Pointer
    start: Pointer
    number: Pointer


@variant
def prune(pruning: Any, draft: Draft, bag: Rows, weight: float, leaf_kind: Any, monotonic: Any) -> None:
    """Rewrite a draft, whose rows weigh `weight`, without the splits that do not pay."""


@step
def _appraise(pruning: Pruning, draft: Draft, price: float) -> None:
    """Find each node's rows and what its best subtree earns; number the nodes that stay."""
    for node in range(draft.sizes[N_NODES] - 1, -1, -1):
        left, pruning.number[node] = node + draft.child[node], -1
        if draft.child[node] < 0:
            pruning.profit[node], pruning.n_rows[node] = 0.0, draft.leaf_rows[~draft.child[node]]
        else:
            below = pruning.profit[left] + pruning.profit[left + 1]
            pruning.profit[node] = max(0.0, draft.gain[node] - price + below)
            pruning.n_rows[node] = pruning.n_rows[left] + pruning.n_rows[left + 1]
    pruning.start[0] = pruning.number[0] = n_kept = 0
    for node in range(draft.sizes[N_NODES]):
        if pruning.number[node] >= 0:
            pruning.number[node], n_kept = n_kept, n_kept + 1
            if pruning.profit[node] > 0:
                left = node + draft.child[node]
                pruning.number[left] = pruning.number[left + 1] = 0
                starts = starts_of_children(
                    pruning.start[node], pruning.n_rows[left], pruning.n_rows[left + 1]
                )
                pruning.start[left], pruning.start[left + 1] = starts


@prune.register(Pruning)
def _prune_draft(
    pruning: Pruning, draft: Draft, bag: Rows, weight: float, leaf_kind: Any, monotonic: Any
) -> None:
    _appraise(pruning, draft, pruning.alpha * weight)
    draft.sizes[N_LEAVES] = draft.sizes[N_VALUES] = 0
    for old in range(draft.sizes[N_NODES]):  # nodes only move towards the root, so this works in place
        new = pruning.number[old]
        if new < 0:
            continue
        if pruning.profit[old] > 0:
            draft.child[new] = pruning.number[old + draft.child[old]] - new
        else:
            add_leaf(
                draft,
                old,
                rows_in(bag, pruning.start[old], pruning.n_rows[old]),
                leaf_kind,
                monotonic,
            )
            draft.child[new] = draft.child[old]
        draft.feature_code[new], draft.gain[new] = draft.feature_code[old], draft.gain[old]
        draft.below[new], draft.above[new] = draft.below[old], draft.above[old]
        draft.saw_missing[new] = draft.saw_missing[old]
    draft.sizes[N_NODES] = 2 * draft.sizes[N_LEAVES] - 1
