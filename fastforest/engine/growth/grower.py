"""The one loop that grows a tree, whatever its criterion, cutter and order of growth.

1. Take a node off the stack and summarise its targets.
2. Unless a stopping rule holds, find its best split and divide its rows.
3. Put its children on the stack, or else make it a leaf. With ``max_leaf_nodes``, a divided node
   first waits until no other gains more.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64

from fastforest.engine.criteria.moments import summarise
from fastforest.engine.dtypes import LEAST_WEIGHT, MISSING
from fastforest.engine.growth.candidates import Deck
from fastforest.engine.growth.constraints import bound_children
from fastforest.engine.growth.cutters import gap_at
from fastforest.engine.growth.drafts import N_LEAVES, N_NODES, N_VALUES, Draft, add_leaf
from fastforest.engine.growth.frontier import (
    Bag,
    Node,
    postpone,
    read_node,
    rows_in,
    spare_tile,
    take_best,
    write_node,
)
from fastforest.engine.growth.pruning import keep_rows, prune
from fastforest.engine.growth.sparse import Sparse
from fastforest.engine.growth.splitter import Splitter, find_split, partition
from fastforest.engine.growth.tile import Dense, Orders
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.randomness import derive
from fastforest.engine.runtime.threads import Kernel


class Rules(NamedTuple):
    """When growth stops. Fractions are of the tree's total weight."""

    max_depth: int
    max_nodes: int
    min_rows_to_split: int
    min_rows: int
    min_weight_fraction: float
    min_gain_fraction: float


class Workspace(NamedTuple):
    """Each worker's scratch space. An option that is not in use is None."""

    matrix: Dense | Sparse
    criterion: Any
    leaf_kind: Any
    cutter: Any
    monotonic: Any
    queue: Any
    pruning: Any
    deck: Deck
    bag: Bag
    stack: Pointer
    small_tiles: Pointer
    best_ranks: Pointer


class Batch(NamedTuple):
    """What differs between the trees of a batch, a row each."""

    weights: Pointer
    features: Pointer
    orders: Orders
    draft: Draft


class GrowthJob(NamedTuple):
    """A batch of trees to grow."""

    rules: Rules
    workspace: Workspace
    batch: Batch
    seeds: Pointer
    targets: Pointer
    n_rows: int


@step
def _fill_bag(bag: Bag, weights: Pointer, targets: Pointer, n_rows: int) -> tuple[int, float]:
    rows, size, total = rows_in(bag, int64(0), int64(0), n_rows), 0, 0.0
    for row in range(n_rows):
        rows.row[size], rows.weight[size], rows.target[size] = row, weights[row], targets[row]
        size += weights[row] > 0
        total += weights[row]
    return size, total


@step
def _new_splitter(space: Workspace, tree: Batch, rules: Rules, weight: float) -> Splitter:
    for position in range(space.deck.size):
        feature = space.deck.order[position] = tree.features[position]
        space.deck.constant_stop[feature] = 0
    min_weight = float32(max(rules.min_weight_fraction * weight, LEAST_WEIGHT))
    parts = space.matrix, space.criterion, space.cutter, space.monotonic, space.deck, space.small_tiles
    return Splitter(*parts, space.best_ranks, tree.orders, float32(rules.min_rows), min_weight)


@step
def _divide(
    splitter: Splitter, bag: Bag, draft: Draft, node: Node, min_gain: float, scale: float
) -> tuple[int, float]:
    """Split a node's rows if that is worth it; return the left size, or zero, and the targets' scale."""
    rows = rows_in(bag, node.depth, node.start, node.size)
    summary = summarise(splitter.criterion, rows, scale)
    if not summary.is_mixed:
        return 0, scale
    split = find_split(splitter, rows, summary, node, spare_tile(bag, node))
    gain = split.score * summary.gain_unit
    if split.score < 0 or gain < min_gain:
        return 0, summary.scale
    moved = rows_in(bag, node.depth + 1, node.start, node.size)
    n_left, below, above = partition(rows, splitter.best_ranks, split, moved)
    at = node.number
    draft.below[at], draft.above[at] = gap_at(splitter.cutter, split.rank + split.missing_left, below, above)
    draft.feature_code[at] = 2 * split.feature + split.missing_left
    draft.saw_missing[at], draft.gain[at] = split.top == MISSING, gain
    return n_left, summary.scale


@step
def _branch(space: Workspace, draft: Draft, node: Node, n_pending: int) -> None:
    child, depth, no_split = draft.sizes[N_NODES], node.depth + 1, int64(0)
    draft.child[node.number], draft.sizes[N_NODES] = child - node.number, child + 2
    middle, n_right = node.start + node.n_left, node.size - node.n_left
    write_node(
        space.stack, n_pending, Node(child + 1, middle, n_right, depth, derive(node.seed, 1), no_split)
    )
    write_node(
        space.stack,
        n_pending + 1,
        Node(child, node.start, node.n_left, depth, derive(node.seed, 0), no_split),
    )
    left, right = (
        rows_in(space.bag, depth, node.start, node.n_left),
        rows_in(space.bag, depth, middle, n_right),
    )
    bound_children(space.monotonic, node.number, draft.feature_code[node.number] >> 1, child, left, right)


@Kernel
def grow_trees(job: GrowthJob, task: int, worker: int) -> None:
    """Grow one tree of the batch into its draft."""
    space, tree, rules = rows_of(job.workspace, worker), rows_of(job.batch, task), job.rules
    draft, zero = tree.draft, int64(0)
    size, weight = _fill_bag(space.bag, tree.weights, job.targets, job.n_rows)
    splitter, min_gain = _new_splitter(space, tree, rules, weight), rules.min_gain_fraction * weight
    draft.sizes[N_NODES], draft.sizes[N_LEAVES], draft.sizes[N_VALUES] = 1, 0, 0
    node = Node(zero, zero, size, zero, job.seeds[task], zero)
    write_node(space.stack, zero, node)
    n_pending, n_waiting, scale = zero + 1, zero, np.float64(1)
    while n_pending or n_waiting:
        if n_pending:
            n_pending -= 1
            node = read_node(space.stack, n_pending)
            has_room = node.depth < rules.max_depth and draft.sizes[N_NODES] < rules.max_nodes
            if has_room and node.size >= rules.min_rows_to_split:
                n_left, scale = _divide(splitter, space.bag, draft, node, min_gain, scale)
                node = Node(node.number, node.start, node.size, node.depth, node.seed, n_left)
                if n_left and postpone(space.queue, n_waiting, draft.gain, node):
                    n_waiting += 1
                    continue
        else:
            node = take_best(space.queue, n_waiting, draft.gain, node)
            n_waiting -= 1
        if node.n_left and draft.sizes[N_NODES] < rules.max_nodes:
            _branch(space, draft, node, n_pending)
            n_pending += 2
        else:
            rows = rows_in(space.bag, node.depth, node.start, node.size)
            keep_rows(space.pruning, space.bag, node.start, rows)
            add_leaf(draft, node.number, rows, space.leaf_kind, space.monotonic)
    prune(space.pruning, draft, space.bag, weight, space.leaf_kind, space.monotonic)
