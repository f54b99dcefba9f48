"""Exact path-dependent TreeSHAP, by Gauss-Legendre quadrature, with rows in SIMD lanes.

A *player* is a group of features. On the way to a leaf, let z be the share of training weight that
passes a player's splits, and let o be 1 if the row passes them all (the player is *on*) and else 0.
With ``f(t) = z (1 - t) + o t``, the leaf adds to player i::

    value * integral over 0..1 of  (o_i - z_i) / f_i(t) * product of every player's f(t)

The integrand is a polynomial, so half as many points as a path has players integrate it exactly. Every
factor is positive, and so depth costs no accuracy. One pass over a tree does all leaves: going down a
*branch* updates the product for one player; coming back up sums value times product over the leaves
below, and credits that player with the sum times the change that the branch made to ``(o - z) / f``.
"""

from typing import NamedTuple, Protocol

from numba import int32, int64

from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, lane_numbers, spread, where
from fastforest.engine.runtime.simd.transfers import load, store
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.leaf_values import Values
from fastforest.engine.trees.nodes import (
    Routes,
    feature_at,
    is_leaf_at,
    lanes_going_left,
    leaf_at,
    left_child_at,
    rule_at,
)


class Path(NamedTuple):
    """The state of each player, and of each level on the way down with the branch taken from it."""

    player_share: Pointer
    player_on: Pointer
    node: Pointer
    sides_done: Pointer
    goes_right: Pointer
    old_share: Pointer
    was_on: Pointer
    values_below: Pointer
    credits: Pointer
    products: Pointer
    sums: Pointer
    ratios: Pointer


class Model(NamedTuple):
    """The trees and the quadrature. One pass explains a `window` of values, such as classes."""

    routes: Routes
    values: Values
    offsets: Pointer
    weight: Pointer
    player_of: Pointer
    points: Pointer
    point_weights: Pointer
    n_points: int
    n_padded: int
    n_players: int
    n_trees: int
    n_groups: int
    n_windows: int
    window: int


class Batch(NamedTuple):
    """A level's `size` numbers are a vector of rows for each point, for each of a block's vectors."""

    size: int


class Layout(Protocol):
    """How a level's numbers lie in memory. Its class chooses the steps that work on them."""

    @property
    def size(self) -> int:
        """How many numbers a level has."""


class Job(NamedTuple):
    """Blocks of `n_vectors` vectors of rows, each feature after feature, and a row of totals per task."""

    model: Model
    paths: Path
    layout: Layout
    n_vectors: int
    ranks: Pointer
    totals: Pointer


class Task(NamedTuple):
    """One block of rows, and its totals for the window of values that begins at `first_value`."""

    ranks: Pointer
    totals: Pointer
    n_vectors: int
    layout: Layout
    first_value: int


@step
def _mask(rows: int, vector: int) -> Lanes:
    return (spread(int32(rows >> vector * LANES)) & (1 << lane_numbers())) != 0


@step
def _rows_going_right(routes: Routes, task: Task, tree: int, node: int) -> int:
    rule, rows = rule_at(routes, tree, node), int64(0)
    ranks = task.ranks + feature_at(routes, node) * task.n_vectors * LANES
    for first in range(0, task.n_vectors * LANES, LANES):
        rows |= (lanes_going_left(rule, load(ranks, first)) ^ 255) << first
    return rows


@step
def prepare_branch(model: Model, path: Path, level: int, share: float) -> None:
    """Write a branch's ratio of f and its credit at each point: for rows that stay on, then turn off."""
    credits, old = path.credits + 2 * level * model.n_padded, path.old_share[level]
    new = old * share
    for point in range(0, model.n_padded, LANES):
        t, weight = load(model.points, point), load(model.point_weights, point)
        rest = 1.0 - t
        over_old, f_new = 1.0 / (old * rest + t), new * rest + t
        store(path.ratios, point, f_new * over_old)
        store(path.ratios, model.n_padded + point, new * rest * over_old)
        scaled = weight * over_old / (f_new * rest)
        store(credits, point, scaled * rest * (old - new))
        store(credits, model.n_padded + point, 0.0 - scaled * f_new)


@variant
def multiply(layout: Layout, model: Model, path: Path, task: Task, level: int, branch: tuple) -> None:
    """Write the next level's products, given the rows that stay on and the branch's share of the weight."""
    is_on, share = branch
    prepare_branch(model, path, level, share)
    products, was_on = path.products + level * layout.size, path.was_on[level]
    for vector in range(task.n_vectors):
        was, stays = _mask(was_on, vector), _mask(is_on, vector)
        for point in range(model.n_points):
            ratio = where(
                stays, path.ratios[point], where(was, spread(path.ratios[model.n_padded + point]), share)
            )
            at = (vector * model.n_points + point) * LANES
            store(products, layout.size + at, load(products, at) * ratio)


@step
def _go_down(model: Model, path: Path, task: Task, level: int, player: int) -> int:
    """Take the next branch from a level, and return the node that it leads to."""
    node, side = path.node[level], path.sides_done[level]
    child = left_child_at(model.routes, node) + side
    share = model.weight[child] / model.weight[node]
    old, was_on = path.player_share[player], path.player_on[player]
    is_on = was_on & (path.goes_right[level] ^ (side - 1))
    path.sides_done[level], path.old_share[level], path.was_on[level] = side + 1, old, was_on
    path.player_share[player], path.player_on[player] = old * share, is_on
    multiply(task.layout, model, path, task, level, (is_on, share))
    return child


@variant
def credit_and_sum(layout: Layout, model: Model, path: Path, task: Task, level: int, flow: tuple) -> None:
    """Add the terms from below a branch to a level's sums and, times its credits, to a player's totals."""
    source, scale, sums, has_sum, totals, is_on = flow
    credits, was_on = path.credits + 2 * level * model.n_padded, path.was_on[level]
    for vector in range(task.n_vectors):
        stays, credit = _mask(is_on, vector), spread(0.0)
        for point in range(model.n_points):
            at = (vector * model.n_points + point) * LANES
            term = load(source, at) * scale
            credit += term * where(stays, spread(credits[point]), credits[model.n_padded + point])
            store(sums, at, term + load(sums, at) if has_sum else term)
        store(
            totals, vector * LANES, load(totals, vector * LANES) + where(_mask(was_on, vector), credit, 0.0)
        )


@step
def _go_up(model: Model, path: Path, task: Task, level: int, player: int, below: tuple) -> None:
    """Credit a player with one value's sum below its branch, and add that sum to the level's."""
    value, source, scale = below
    sums = path.sums + (level * model.window + value) * task.layout.size
    totals = task.totals + (value * model.n_players + player) * task.n_vectors * LANES
    flow = source, scale, sums, path.values_below[level] >> value & 1, totals, path.player_on[player]
    path.values_below[level] |= 1 << value
    credit_and_sum(task.layout, model, path, task, level, flow)


@step
def _leave_leaf(model: Model, path: Path, task: Task, level: int, player: int, leaf: int) -> None:
    values, products = model.values, path.products + (level + 1) * task.layout.size
    first = values.entry_start[leaf] if values.is_sparse else leaf * values.n_values
    for entry in range(first, values.entry_start[leaf + 1] if values.is_sparse else first + values.n_values):
        column = int64(values.entry_column[entry]) if values.is_sparse else entry - first
        if 0 <= column - task.first_value < model.window:
            below = column - task.first_value, products, values.value[entry] - model.offsets[column]
            _go_up(model, path, task, level, player, below)


@step
def _leave_subtree(model: Model, path: Path, task: Task, level: int, player: int) -> None:
    for value in range(model.window):
        if path.values_below[level + 1] >> value & 1:
            sums = path.sums + ((level + 1) * model.window + value) * task.layout.size
            _go_up(model, path, task, level, player, (value, sums, 1.0))


@step
def _open(routes: Routes, path: Path, task: Task, tree: int, level: int, node: int) -> None:
    path.node[level], path.sides_done[level], path.values_below[level] = node, 0, 0
    path.goes_right[level] = _rows_going_right(routes, task, tree, node)


@step
def _explain_tree(model: Model, path: Path, task: Task, tree: int) -> None:
    routes, level = model.routes, int64(0)
    _open(routes, path, task, tree, level, routes.node_start[tree])
    while level > 0 or path.sides_done[0] < 2:
        is_done = path.sides_done[level] == 2
        level -= is_done
        player = model.player_of[feature_at(routes, path.node[level])]
        if is_done:
            _leave_subtree(model, path, task, level, player)
        else:
            child = _go_down(model, path, task, level, player)
            if not is_leaf_at(routes, child):
                level += 1
                _open(routes, path, task, tree, level, child)
                continue
            _leave_leaf(
                model, path, task, level, player, model.values.leaf_start[tree] + leaf_at(routes, child)
            )
        path.player_share[player], path.player_on[player] = path.old_share[level], path.was_on[level]


@Kernel
def explain_rows(job: Job, number: int, worker: int) -> None:
    """Add up one group of trees' credits, for one block of rows and one window of values."""
    model, path = job.model, rows_of(job.paths, worker)
    block, window = divmod(number // model.n_groups, model.n_windows)
    task = Task(job.ranks[block], job.totals[number], job.n_vectors, job.layout, window * model.window)
    for player in range(model.n_players):
        path.player_share[player], path.player_on[player] = 1.0, -1
    for at in range(job.layout.size):
        path.products[at] = 1.0
    for tree in range(number % model.n_groups, model.n_trees, model.n_groups):
        if not is_leaf_at(model.routes, model.routes.node_start[tree]):
            _explain_tree(model, path, task, tree)
