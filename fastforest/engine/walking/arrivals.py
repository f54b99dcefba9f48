"""Record the leaves at which rows arrive: as nodes, or by adding their predictions."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.trees.leaf_values import Values, add_leaf_to_rows, add_leaves
from fastforest.engine.trees.nodes import Routes, leaf_at
from fastforest.engine.walking.lockstep import Walkers


class Answers(NamedTuple):
    """What a walk fills in, a row for each of its rows."""

    totals: Pointer = np.empty((0, 0))
    flat_totals: Pointer = np.empty(0)
    """The same memory, in one dimension."""
    wants_means: bool = False
    """Whether the totals start from zero, and end divided by the number of trees."""
    wants_nodes: bool = False
    nodes: Pointer = np.empty((0, 0), np.int32)


class Record(NamedTuple):
    """Where a task's arrivals go. Its rows are numbered from `first`."""

    routes: Routes
    values: Values
    out: Answers
    first: int


@step
def record_walkers(record: Record, walkers: Walkers, count: int) -> None:
    """Record walkers, in order."""
    routes, values, out, first = record
    if out.wants_nodes:
        for i in range(count):
            tree = walkers.tree[i]
            out.nodes[first + walkers.row[i]][tree] = walkers.node[i] - routes.node_start[tree]
        return
    for i in range(count):
        walkers.node[i] = values.leaf_start[walkers.tree[i]] + leaf_at(routes, walkers.node[i])
    add_leaves(values, walkers.node, out.totals, first, walkers.row, count)


@step
def record_group(record: Record, tree: int, node: int, rows: Pointer, size: int) -> None:
    """Record rows that share a leaf."""
    routes, values, out, first = record
    if out.wants_nodes:
        for i in range(size):
            out.nodes[first + rows[i]][tree] = node - routes.node_start[tree]
    else:
        leaf = values.leaf_start[tree] + leaf_at(routes, node)
        add_leaf_to_rows(values, leaf, out.totals, first, rows, size)


@step
def clear_means(record: Record, n_rows: int) -> None:
    """Begin a task, if means are wanted."""
    means = record.out.flat_totals + record.first * record.values.n_values
    for i in range(n_rows * record.values.n_values * record.out.wants_means):
        means[i] = 0


@step
def divide_means(record: Record, n_rows: int, n_trees: int) -> None:
    """Finish a task, if means are wanted."""
    means = record.out.flat_totals + record.first * record.values.n_values
    for i in range(n_rows * record.values.n_values * record.out.wants_means):
        means[i] /= n_trees
