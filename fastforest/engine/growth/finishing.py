"""Turn drafts into a node table: place thresholds, route unseen missing values, and pack."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import CHILD, MISSING, RANK, ROW, WEIGHT, feature_code_dtype
from fastforest.engine.forest import Forest, starts_of
from fastforest.engine.growth.drafts import N_LEAVES, N_NODES, N_VALUES, Draft
from fastforest.engine.growth.settings import Features
from fastforest.engine.growth.tile import Orders
from fastforest.engine.ordering import last_at_most
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, prefetch, rows_of
from fastforest.engine.runtime.threads import Kernel

_LOOKAHEAD = 32


class _Packed(NamedTuple):
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    leaf_rows: Pointer
    leaf_weight: Pointer
    leaf_impurity: Pointer
    value: Pointer
    entry_start: Pointer
    entry_column: Pointer


class _Job(NamedTuple):
    drafts: Draft
    packed: _Packed
    node_start: Pointer
    leaf_start: Pointer
    value_start: Pointer
    centre_start: Pointer
    centres: Pointer
    importances: Pointer
    has_shares: bool


@step
def _middle_rank(centres: Pointer, below: int, above: int) -> int:
    """Return the last rank whose raw value is not past the middle of the gap."""
    middle = centres[below] / 2 + centres[above] / 2
    guess = (below + above) >> 1
    if above - below > 8:
        # Raw values are close to linear in rank, so the answer is usually a few ranks from halfway.
        reach = 4
        while guess - reach > below and centres[guess - reach] > middle:
            reach *= 4
        below, reach = max(below, guess - reach), 4
        while guess + reach < above and centres[guess + reach] <= middle:
            reach *= 4
        above = min(above, guess + reach)
    return last_at_most(centres, below, above, middle)


@step
def _threshold(centres: Pointer, below: int, above: int, missing_left: int) -> int:
    if below < missing_left:
        return 0
    if above - missing_left == MISSING:
        return MISSING - 1
    if above - below == 1:
        return below
    return _middle_rank(centres, below - missing_left, above - missing_left) + missing_left


@step
def _pack_nodes(job: _Job, draft: Draft, first: int, importances: Pointer) -> None:
    packed, weight = job.packed, draft.gain  # a node's weight replaces its gain, once that is counted
    for node in range(draft.sizes[N_NODES] - 1, -1, -1):
        if node >= _LOOKAHEAD and draft.child[node - _LOOKAHEAD] > 0:
            _prefetch_centres(job, draft, node - _LOOKAHEAD)
        child = packed.child[first + node] = draft.child[node]
        if child < 0:
            packed.feature_code[first + node], packed.threshold[first + node] = 0, MISSING
            weight[node] = draft.leaf_weight[~child]
            continue
        code, left, right = int64(draft.feature_code[node]), weight[node + child], weight[node + child + 1]
        importances[code >> 1] += draft.gain[node]
        weight[node] = left + right
        centres = job.centres + job.centre_start[code >> 1]
        threshold = _threshold(centres, int64(draft.below[node]), int64(draft.above[node]), code & 1)
        turns_left = pick(draft.saw_missing[node] != 0, 0, left > right)
        packed.feature_code[first + node], packed.threshold[first + node] = (
            code + turns_left,
            threshold + turns_left,
        )


@step
def _prefetch_centres(job: _Job, draft: Draft, node: int) -> None:
    centres = job.centres + job.centre_start[draft.feature_code[node] >> 1]
    below, above = int64(draft.below[node]), int64(draft.above[node])
    prefetch(centres, below)
    prefetch(centres, above)
    prefetch(centres, (below + above) >> 1)


@step
def _copy(source: Pointer, target: Pointer, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@Kernel
def _pack(job: _Job, task: int, worker: int) -> None:
    draft, packed = rows_of(job.drafts, task), job.packed
    _pack_nodes(job, draft, job.node_start[task], job.importances[task])
    first_leaf, first_value, n_leaves = job.leaf_start[task], job.value_start[task], draft.sizes[N_LEAVES]
    _copy(draft.leaf_rows, packed.leaf_rows + first_leaf, n_leaves)
    _copy(draft.leaf_weight, packed.leaf_weight + first_leaf, n_leaves)
    _copy(draft.leaf_impurity, packed.leaf_impurity + first_leaf, n_leaves)
    _copy(draft.value, packed.value + first_value, draft.sizes[N_VALUES])
    if job.has_shares:
        _copy(draft.entry_column, packed.entry_column + first_value, draft.sizes[N_VALUES])
        for leaf in range(n_leaves):
            first_value += draft.leaf_entries[leaf]
            packed.entry_start[first_leaf + leaf + 1] = first_value


def _narrow(numbers: np.ndarray) -> np.ndarray:
    """Return non-negative numbers in one or two bytes each, if that loses nothing."""
    highest = numbers.max()
    if not highest < 2**16:
        return numbers
    narrow = numbers.astype(np.uint8 if highest < 2**8 else np.uint16)
    return narrow if np.array_equal(narrow, numbers) else numbers


def finish(
    drafts: Draft, features: Features, orders: Orders, target: Target, weight_unit: float, n_workers: int
) -> tuple[Forest, np.ndarray]:
    """Pack a draft for each row of `orders`; also return each tree's gain by feature."""
    n_trees, n_features = len(orders.level_order), len(features.n_levels)
    starts = [starts_of(drafts.sizes[:n_trees, field]) for field in (N_NODES, N_LEAVES, N_VALUES)]
    n_nodes, n_leaves, n_values = (start[-1] for start in starts)
    packed = _Packed(
        *(np.empty(n_nodes, kind) for kind in (CHILD, feature_code_dtype(n_features), RANK)),
        *(np.empty(n_leaves, kind) for kind in (ROW, WEIGHT, np.float32)),
        np.empty(n_values),
        np.zeros((n_leaves + 1) * target.has_shares, np.int64),
        np.empty(n_values * target.has_shares, np.int32),
    )
    importances = np.zeros((n_trees, n_features))
    job = _Job._make(
        [drafts, packed, *starts, features.centre_start, features.centres, importances, target.has_shares]
    )
    _pack(job, n_trees, n_workers)
    arrays = {
        name: _narrow(array) if name.startswith("leaf_") else array
        for name, array in packed._asdict().items()
    }
    forest = Forest(
        node_start=starts[0],
        leaf_start=starts[1],
        level_start=orders.level_start,
        level_order=orders.level_order,
        n_values=target.n_values,
        weight_unit=weight_unit,
        **arrays,
    )
    return forest, importances
