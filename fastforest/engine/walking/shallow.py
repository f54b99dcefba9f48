"""Walk dense ranks down shallow trees: a task copies its rows into tiles, and takes each tree as a heap."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.engine.dtypes import RANK
from fastforest.engine.ranks.transposing import transpose
from fastforest.engine.runtime.compiling import keep_apart, step
from fastforest.engine.runtime.pointers import Pointer, as_input, rows_of, scratch
from fastforest.engine.runtime.simd.lanes import (
    LANES,
)
from fastforest.engine.runtime.simd.transfers import gather_rows, load, store
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import Values, values_of
from fastforest.engine.trees.nodes import (
    Routes,
    is_leaf_at,
    leaf_at,
    left_child_at,
)
from fastforest.engine.walking.arrivals import Answers, Record, clear_means, divide_means
from fastforest.engine.walking.heaps import (
    MAX_DEPTH,
    MAX_FEATURES,
    TILE,
    Heap,
    lay_out,
    new_heaps,
    walk_tiles,
)

_SLOTS_PER_NODE = 8  # in a more lopsided tree, most rows would mark time at their leaves

_depths: WeakKeyDictionary[Forest, int] = WeakKeyDictionary()


class _Job(NamedTuple):
    routes: Routes
    values: Values
    n_trees: int
    ranks: Pointer
    n_features: int
    first_row: int
    stop_row: int
    rows_per_task: int
    out: Answers
    heap: Heap
    tiles: Pointer
    slots: Pointer


@step
def _record_slots(record: Record, tree: int, heap: Heap, depth: int, slots: Pointer, n_rows: int) -> None:
    keep_apart()
    routes, values, out, first = record
    if out.wants_nodes:
        for row in range(n_rows):
            out.nodes[first + row][tree] = heap.node[slots[row]] - routes.node_start[tree]
        return
    for slot in range(1 << depth, 2 << depth):
        heap.value[slot] = values.value[values.leaf_start[tree] + leaf_at(routes, heap.node[slot])]
    totals, whole = out.flat_totals + first, n_rows & -LANES
    for row in range(0, whole, LANES):
        store(totals, row, load(totals, row) + gather_rows(heap.value, slots + row, 1))
    for row in range(whole, n_rows):
        totals[row] += heap.value[slots[row]]


@Kernel
def _walk_heaps(job: _Job, task: int, worker: int) -> None:
    heap, tiles, slots = rows_of(job.heap, worker), job.tiles[worker], job.slots[worker]
    first, width = job.first_row + task * job.rows_per_task, job.n_features
    n_rows, ranks = min(job.rows_per_task, job.stop_row - first), job.ranks + first * width
    record = Record(job.routes, job.values, job.out, first)
    for row in range(0, n_rows, TILE):
        transpose(ranks + row * width, width, tiles + row * width, TILE, min(TILE, n_rows - row), width)
    clear_means(record, n_rows)
    for tree in range(job.n_trees):
        levels = lay_out(job.routes, tree, heap)
        walk_tiles(heap, levels, tiles, width, n_rows, slots)
        _record_slots(record, tree, heap, levels[0], slots, n_rows)
    divide_means(record, n_rows, job.n_trees)


def _depth_of(forest: Forest) -> int:
    """Return the depth of the deepest tree, or any number past `MAX_DEPTH` if it is deeper."""
    if forest not in _depths:
        nodes, depth = forest.node_start[:-1], 0
        while depth <= MAX_DEPTH and len(splits := nodes[~is_leaf_at(forest, nodes)]):
            lefts = left_child_at(forest, splits)
            nodes, depth = np.concatenate([lefts, lefts + 1]), depth + 1
        _depths[forest] = depth
    return _depths[forest]


def suits_heaps(forest: Forest, out: Answers, n_rows: int) -> bool:
    """Tell whether heaps are quicker than row groups, for tasks of `n_rows` rows."""
    if n_rows < TILE or forest.n_features > MAX_FEATURES or forest.routes.has_levels:
        return False
    if not out.wants_nodes and (forest.n_values > 1 or len(forest.entry_start)):
        return False  # a group adds a leaf's many values to all its rows at once
    n_nodes = len(forest.child) // forest.n_trees
    if n_nodes >= 2 << MAX_DEPTH:
        return False
    # More slots than rows take longer to lay out than they save.
    return 1 << _depth_of(forest) <= min(1 << MAX_DEPTH, n_rows, _SLOTS_PER_NODE * n_nodes)


def walk_shallow(forest: Forest, ranks: np.ndarray, out: Answers, rows: range, n_workers: int) -> None:
    """Walk `rows`, in tasks of ``rows.step``, down trees that `suits_heaps` accepts."""
    n_rows = -(-rows.step // TILE) * TILE
    job = _Job(
        routes=forest.routes,
        values=values_of(forest),
        n_trees=forest.n_trees,
        ranks=as_input(ranks, RANK).ravel(),
        n_features=forest.n_features,
        first_row=rows.start,
        stop_row=rows.stop,
        rows_per_task=rows.step,
        out=out,
        heap=new_heaps(n_workers, _depth_of(forest)),
        tiles=scratch(n_workers, n_rows * forest.n_features, RANK, np.empty),
        slots=scratch(n_workers, n_rows, RANK, np.empty),
    )
    _walk_heaps(job, len(rows), n_workers)
