"""Give a new tree's leaves their values: one Newton step, from sums over all the chain's rows."""

from typing import NamedTuple

import numpy as np
from numba import float32, int64

from fastforest.engine.boosting.losses import Loss, damping
from fastforest.engine.boosting.rows import (
    CHAIN_SEED,
    N_PROJECTIONS,
    N_STAGES,
    RATE,
    ROW_SEED,
    TYPICAL,
    ChainRows,
    Sample,
)
from fastforest.engine.growth.thresholds import Gaps, place_thresholds
from fastforest.engine.growth.tree_buffers import N_LEAVES, N_NODES, TreeBuffer, copy_items
from fastforest.engine.ranks.search_grids import SearchGrids
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.randomness import derive, uniform
from fastforest.engine.runtime.simd.lanes import LANES
from fastforest.engine.runtime.simd.transfers import gather_rows, load, store
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.nodes import (
    Routes,
    feature_at,
    goes_right,
    is_leaf_at,
    lanes_going_left,
    leaf_at,
    left_child_at,
    rule_at,
)
from fastforest.engine.walking.row_formats import mark_left_rows
from fastforest.engine.walking.row_groups import RowGroup, Stacks, next_group, push

LEAST_TYPICAL = 1e-7


class ThresholdJob(NamedTuple):
    """A grown tree, and a row of `gains` for each tree of the round."""

    buffer: TreeBuffer
    centres: SearchGrids
    gaps: Gaps
    gains: Pointer
    sizes: Pointer


@Kernel
def finish_splits(job: ThresholdJob, task: int, worker: int) -> None:
    """Place the new tree's thresholds."""
    place_thresholds(rows_of(job.buffer, 0), job.centres, rows_of(job.gaps, 0), job.gains[job.sizes[0]])


class Columns(NamedTuple):
    """Ranks by column, which every stage reads, so that they are transposed only once."""

    ranks: Pointer
    stride: int


@mark_left_rows.register(Columns)
def _mark_in_column(
    block: Columns, routes: Routes, tree: int, node: int, rows: Pointer, size: int, lefts: Pointer
) -> None:
    rule, column = rule_at(routes, tree, node), block.ranks + feature_at(routes, node) * block.stride
    for first in range(0, size, LANES):
        lefts[first >> 3] = lanes_going_left(rule, gather_rows(column, rows + first, 1))


class SumJob(NamedTuple):
    """The new tree, and a row of `sums` for each chunk: each leaf's gradients, and then its curvatures."""

    routes: Routes
    sizes: Pointer
    columns: Columns
    stacks: Stacks
    rows: ChainRows
    sums: Pointer


@step
def _leaf_of(routes: Routes, block: Columns, node: int, row: int) -> int:
    while not is_leaf_at(routes, node):
        feature = feature_at(routes, node)
        node = left_child_at(routes, node) + goes_right(
            routes, 0, node, block.ranks + (feature * (block.stride - 1) + row)
        )
    return leaf_at(routes, node)


@step
def _find_leaves(routes: Routes, block: Columns, stacks: Stacks, size: int, leaves: Pointer) -> None:
    for row in range(size):
        stacks.rows[row] = stacks.rows[stacks.half + row] = row
    for spare in range(size, min(size + LANES, stacks.half)):  # lanes past a group's end are read too
        stacks.rows[spare] = stacks.rows[stacks.half + spare] = 0
    push(stacks, int64(0), RowGroup(int64(0), int64(0), size, stacks.half))
    n_waiting = int64(1)
    while n_waiting:
        group, n_waiting = next_group(routes, 0, block, stacks, n_waiting)
        rows = stacks.rows + group.start
        if is_leaf_at(routes, group.node):
            leaf = leaf_at(routes, group.node)
            for i in range(group.size):
                leaves[rows[i]] = leaf
        else:
            for i in range(group.size):
                leaves[rows[i]] = _leaf_of(routes, block, group.node, int64(rows[i]))


@Kernel
def sum_by_leaf(job: SumJob, chunk: int, worker: int) -> None:
    """Send a chunk of rows down the new tree, and sum their derivatives by leaf."""
    rows, first, sums = job.rows, chunk * job.rows.chunk_rows, job.sums[chunk]
    size, leaves, n_sums = min(rows.chunk_rows, rows.n_rows - first), rows.leaf + first, 2 * rows.width
    block, derivatives = (
        Columns(job.columns.ranks + first, job.columns.stride),
        rows.derivatives + n_sums * first,
    )
    _find_leaves(job.routes, block, rows_of(job.stacks, worker), size, leaves)
    for i in range(n_sums * job.sizes[0][N_LEAVES]):
        sums[i] = 0
    if rows.width == 1:
        for row in range(size):
            own = sums + 2 * leaves[row]
            own[0], own[1] = own[0] + derivatives[2 * row], own[1] + derivatives[2 * row + 1]
        return
    for row in range(size):
        own, added = sums + n_sums * leaves[row], derivatives + n_sums * row
        for at in range(0, n_sums, LANES):
            store(own, at, load(own, at) + load(added, at))


class Trends(NamedTuple):
    """Each feature's monotonic direction, and each node's sums and bounds."""

    any_direction: bool
    direction: Pointer
    gradient: Pointer
    curvature: Pointer
    lower: Pointer
    upper: Pointer


class Round(NamedTuple):
    """The trees of a few stages, a row each. `sizes` counts them."""

    sizes: Pointer
    n_nodes: Pointer
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    leaf_rows: Pointer
    leaf_weight: Pointer
    value: Pointer
    level_order: Pointer
    n_levels: int


class LeafJob(NamedTuple):
    """All that ends a stage. `totals` has room for one chunk's sums, and `weight` is that of all rows."""

    loss: Loss
    buffer: TreeBuffer
    level_order: Pointer
    sums: Pointer
    misfits: Pointer
    n_chunks: int
    weight: float
    width: int
    totals: Pointer
    steps: Pointer
    trends: Trends
    sample: Sample
    dials: Pointer
    seeds: Pointer
    kept: Round


@step
def _newton_step(job: LeafJob, gradient: float, curvature: float) -> float:
    length = gradient / (curvature + damping(job.loss, job.dials[TYPICAL]))
    return job.dials[RATE] * min(max(length, -job.loss.most_step), job.loss.most_step)


@step
def _follow_trends(job: LeafJob, tree: TreeBuffer, trends: Trends) -> None:
    """Bound the steps, so that all on one side of a monotonic split lie below all on the other."""
    gradient, curvature, lower, upper = trends.gradient, trends.curvature, trends.lower, trends.upper
    for node in range(tree.sizes[N_NODES] - 1, -1, -1):
        if is_leaf_at(tree, node):
            gradient[node], curvature[node] = (
                job.totals[2 * leaf_at(tree, node)],
                job.totals[2 * leaf_at(tree, node) + 1],
            )
        else:
            left = left_child_at(tree, node)
            gradient[node], curvature[node] = (
                gradient[left] + gradient[left + 1],
                curvature[left] + curvature[left + 1],
            )
    lower[0], upper[0] = -np.inf, np.inf
    for node in range(tree.sizes[N_NODES]):
        if is_leaf_at(tree, node):
            job.steps[leaf_at(tree, node)] = min(
                max(job.steps[leaf_at(tree, node)], lower[node]), upper[node]
            )
            continue
        left, direction = left_child_at(tree, node), trends.direction[feature_at(tree, node)]
        lower[left] = lower[left + 1] = lower[node]
        upper[left] = upper[left + 1] = upper[node]
        if direction:
            both = _newton_step(job, gradient[left], curvature[left]) + _newton_step(
                job, gradient[left + 1], curvature[left + 1]
            )
            upper[left + (direction < 0)] = lower[left + (direction > 0)] = min(
                max(float32(both / 2), lower[node]), upper[node]
            )


@step
def _keep(job: LeafJob, tree: TreeBuffer) -> None:
    number, n_nodes, n_leaves = job.kept.sizes[0], tree.sizes[N_NODES], tree.sizes[N_LEAVES]
    kept = rows_of(job.kept, number)
    job.kept.sizes[0], job.kept.n_nodes[number] = number + 1, n_nodes
    copy_items(tree.child, kept.child, n_nodes)
    copy_items(tree.feature_code, kept.feature_code, n_nodes)
    copy_items(tree.threshold, kept.threshold, n_nodes)
    copy_items(tree.leaf_rows, kept.leaf_rows, n_leaves)
    copy_items(tree.leaf_weight, kept.leaf_weight, n_leaves)
    copy_items(job.steps, kept.value, n_leaves * job.width)
    copy_items(job.level_order[0], kept.level_order, kept.n_levels)


@step
def _draw_stage(seeds: Pointer, projections: Pointer, size: int) -> None:
    """Give the next stage its seeds, and `size` random factors for its projections."""
    seed = derive(seeds[CHAIN_SEED], seeds[N_STAGES])
    for stream in range(ROW_SEED + 1):
        seeds[stream] = derive(seed, stream)
    for i in range(size):
        projections[i] = uniform(seed, ROW_SEED + 1 + i) - 0.5


@Kernel
def end_stage(job: LeafJob, task: int, worker: int) -> None:
    """Turn the sums into steps, keep the tree, and prepare the next stage."""
    tree, width, totals, misfit = rows_of(job.buffer, 0), job.width, job.totals, 0.0
    n_sums = 2 * width * tree.sizes[N_LEAVES]
    for i in range(n_sums):
        totals[i] = 0.0
    for chunk in range(job.n_chunks):
        sums, misfit = job.sums[chunk], misfit + job.misfits[chunk]
        for i in range(n_sums):
            totals[i] += sums[i]
    job.dials[TYPICAL] = max(misfit / job.weight, LEAST_TYPICAL)
    for leaf in range(tree.sizes[N_LEAVES]):
        own = totals + 2 * width * leaf
        for k in range(width):
            job.steps[width * leaf + k] = _newton_step(job, own[k], own[width + k])
    if job.trends.any_direction:
        _follow_trends(job, tree, job.trends)
    _keep(job, tree)
    job.seeds[N_STAGES] += 1
    _draw_stage(job.seeds, job.sample.projections, (width > 1) * N_PROJECTIONS * width)
