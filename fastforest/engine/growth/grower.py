"""The one loop that grows a tree, whatever its criterion, way to cut and order of growth.

1. Take a waiting node and summarise its targets.
2. Unless a stopping rule holds, find its best split and divide its rows.
3. Let its children wait, or else make it a leaf. With ``max_leaf_nodes``, a divided node first waits
   until no other gains more.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64

from fastforest.engine.criteria.description import CriterionState, LeafKind
from fastforest.engine.criteria.moments import ZERO, Rows, rows_in, summarise
from fastforest.engine.dtypes import LEAST_WEIGHT, MISSING, ROW
from fastforest.engine.growth.frontier import (
    LEAF_BATCH,
    BestFirst,
    Node,
    Pending,
    postpone,
    put_off,
    read_node,
    take_best,
    take_next,
)
from fastforest.engine.growth.partition import Aside, partition, starts_of_children
from fastforest.engine.growth.parts.handover import (
    Handover,
    Part,
    hand_over,
    hand_over_constants,
    piece_of,
    read_part,
    take_over,
)
from fastforest.engine.growth.pruning import Pruning, prune
from fastforest.engine.growth.search.candidates import FeaturePool
from fastforest.engine.growth.search.constraints import Monotonic, bound_children
from fastforest.engine.growth.search.cut_finders import CutFinder, share_of_gap
from fastforest.engine.growth.search.dense import Dense
from fastforest.engine.growth.search.sparse import Sparse
from fastforest.engine.growth.search.splitter import Splitter, find_split
from fastforest.engine.growth.search.tile import Orders
from fastforest.engine.growth.tree_buffers import N_LEAVES, N_NODES, N_VALUES, TreeBuffer, add_leaf
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.randomness import derive
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    convert,
    count_bits,
    lane_numbers,
    mask_bits,
    reinterpret,
    spread,
    total,
)
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.nodes import feature_at, set_children, split_code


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
    criterion: CriterionState
    leaf_kind: LeafKind
    cut_finder: CutFinder
    monotonic: Monotonic | None
    queue: BestFirst | None
    pruning: Pruning | None
    pool: FeaturePool
    bag: Rows
    aside: Aside
    nodes: Pointer
    small_tiles: Pointer
    large_tile: Pointer
    """The same memory as `aside`."""
    best_ranks: Pointer
    has_whole_weights: bool
    n_outputs: int
    n_values: int
    """Those of the target, which bound the size of a leaf."""


class Batch(NamedTuple):
    """What differs between the trees of a batch, a row each."""

    weights: Pointer
    features: Pointer
    orders: Orders
    buffer: TreeBuffer


class GrowthJob(NamedTuple):
    """A batch of trees to grow."""

    rules: Rules
    workspace: Workspace
    batch: Batch
    seeds: Pointer
    targets: Pointer
    n_rows: int


class PartsJob(NamedTuple):
    """Parts of a batch's trees to grow, in a table with a row for each task."""

    growth: GrowthJob
    parts: Pointer
    handover: Handover


@step
def _fill_bag(bag: Rows, weights: Pointer, targets: Pointer, n_rows: int) -> tuple[int, float]:
    size, whole, sums = int64(0), n_rows & -LANES, spread(0.0)
    for first in range(0, whole, LANES):
        some = load(weights, first)
        drawn, sums = mask_bits(some > ZERO), sums + convert(some, np.float64)
        store_some(bag.row, size, reinterpret(lane_numbers(), ROW) + first, drawn)
        store_some(bag.weight, size, some, drawn)
        store_some(bag.target, size, load(targets, first), drawn)
        size += count_bits(drawn)
    weight = total(sums)
    for row in range(whole, n_rows):
        bag.row[size], bag.weight[size], bag.target[size] = row, weights[row], targets[row]
        size, weight = size + (weights[row] > 0), weight + weights[row]
    return size, weight


@step
def _begin(job: GrowthJob, space: Workspace, tree: Batch, part: Part, handover: Handover) -> Node:
    """Fill a worker's pool and bag, and return the part's first node."""
    for position in range(space.pool.size):
        feature = space.pool.order[position] = tree.features[position]
        space.pool.constant_stop[feature] = 0
    zero = int64(0)
    if part.number:
        take_over(handover, part, space.bag, space.pool)
        return Node(zero, zero, part.size, part.depth, part.seed, zero)
    size, handover.weight[0] = _fill_bag(space.bag, tree.weights, job.targets, job.n_rows)
    return Node(zero, zero, size, zero, job.seeds[part.tree], zero)


@step
def _new_splitter(space: Workspace, tree: Batch, rules: Rules, weight: float) -> Splitter:
    min_weight = float32(max(rules.min_weight_fraction * weight, LEAST_WEIGHT))
    parts = (
        space.matrix,
        space.criterion,
        space.cut_finder,
        space.monotonic,
        space.pool,
        space.small_tiles,
        space.large_tile,
    )
    return Splitter(
        *parts, space.best_ranks, tree.orders, float32(rules.min_rows), min_weight, space.has_whole_weights
    )


@step
def _divide(
    splitter: Splitter, space: Workspace, buffer: TreeBuffer, node: Node, min_gain: float, scale: float
) -> tuple[int, float]:
    """Split a node's rows if that is worth it; return the left size, or zero, and the targets' scale."""
    rows = rows_in(space.bag, node.start, node.size)
    summary = summarise(splitter.criterion, rows, scale)
    if not summary.is_mixed:
        return 0, scale
    split = find_split(splitter, rows, summary, node)
    gain = split.score * summary.gain_unit
    if split.score < 0 or gain < min_gain:
        return 0, summary.scale
    n_left, below, above = partition(rows, splitter.best_ranks, split, space.aside)
    at = node.number
    buffer.threshold[at], buffer.above[at] = below, above
    buffer.share[at] = share_of_gap(splitter.cut_finder, node.seed)
    buffer.feature_code[at] = split_code(split.feature, split.missing_left)
    buffer.saw_missing[at], buffer.gain[at] = split.top == MISSING, gain
    return n_left, summary.scale


@step
def _put_off(space: Workspace, rules: Rules, pending: Pending, node: Node) -> Pending:
    is_leaf = (node.depth >= rules.max_depth) | (node.size < rules.min_rows_to_split)
    return put_off(space.nodes, pending, node, is_leaf)


@step
def _branch(space: Workspace, rules: Rules, buffer: TreeBuffer, node: Node, pending: Pending) -> Pending:
    child, depth, no_split, n_right = buffer.sizes[N_NODES], node.depth + 1, int64(0), node.size - node.n_left
    set_children(buffer, node.number, child)
    buffer.sizes[N_NODES] = child + 2
    left_start, right_start = starts_of_children(node.start, node.n_left, n_right)
    left, right = rows_in(space.bag, left_start, node.n_left), rows_in(space.bag, right_start, n_right)
    bound_children(space.monotonic, node.number, feature_at(buffer, node.number), child, left, right)
    pending = _put_off(
        space, rules, pending, Node(child + 1, right_start, n_right, depth, derive(node.seed, 1), no_split)
    )
    return _put_off(
        space, rules, pending, Node(child, left_start, node.n_left, depth, derive(node.seed, 0), no_split)
    )


@step
def _add_leaves(space: Workspace, buffer: TreeBuffer, pending: Pending) -> Pending:
    for index in range(pending.n_leaves):
        node = read_node(space.nodes, index)
        add_leaf(
            buffer, node.number, rows_in(space.bag, node.start, node.size), space.leaf_kind, space.monotonic
        )
    return Pending(int64(0), pending.n_stacked)


@Kernel
def grow_parts(job: PartsJob, task: int, worker: int) -> None:
    """Grow a tree, or a part of one, into its buffer."""
    part, rules, zero = read_part(job.parts[task]), job.growth.rules, int64(0)
    space, tree = rows_of(job.growth.workspace, worker), rows_of(job.growth.batch, part.tree)
    buffer, handover = piece_of(tree.buffer, part), rows_of(job.handover, part.tree)
    node = _begin(job.growth, space, tree, part, handover)
    weight = handover.weight[0]
    splitter, min_gain = _new_splitter(space, tree, rules, weight), rules.min_gain_fraction * weight
    buffer.sizes[N_NODES], buffer.sizes[N_LEAVES], buffer.sizes[N_VALUES] = 1, 0, 0
    pending = _put_off(space, rules, Pending(zero, zero), node)
    n_waiting = zero
    scale = np.float64(1)
    while pending.n_stacked + n_waiting + pending.n_leaves:
        if pending.n_leaves >= LEAF_BATCH or not pending.n_stacked + n_waiting:
            pending = _add_leaves(space, buffer, pending)
            continue
        has_room = buffer.sizes[N_NODES] < rules.max_nodes
        if pending.n_stacked:
            node, pending = take_next(space.nodes, pending)
            if part.is_top and node.number:
                hand_over(handover, part, space.bag, buffer, node)
                continue
            if has_room:
                n_left, scale = _divide(splitter, space, buffer, node, min_gain, scale)
                node = Node(node.number, node.start, node.size, node.depth, node.seed, n_left)
                if n_left and postpone(space.queue, n_waiting, buffer.gain, node):
                    n_waiting += 1
                    continue
        else:
            node = take_best(space.queue, n_waiting, buffer.gain, node)
            n_waiting -= 1
        if node.n_left and has_room:
            pending = _branch(space, rules, buffer, node, pending)
        else:
            pending = put_off(space.nodes, pending, node, True)
    if part.is_top:
        hand_over_constants(handover, part, space.pool)
    prune(space.pruning, buffer, space.bag, weight, space.leaf_kind, space.monotonic)
