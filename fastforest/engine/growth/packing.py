"""Pack buffers into the node table, batch after batch, writing each node to its final place once."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import CHILD, RANK, ROW, WEIGHT, feature_code_dtype
from fastforest.engine.growth.search.tile import Orders
from fastforest.engine.growth.thresholds import Gaps, new_gaps, place_thresholds
from fastforest.engine.growth.tree_buffers import N_LEAVES, N_NODES, N_VALUES, TreeBuffer, copy_items
from fastforest.engine.ranks.search_grids import SearchGrids
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.threads import Kernel, map_in_threads
from fastforest.engine.trees.forest import LEAF_FIELDS, Forest

_LEAVES_PER_WORKER = 2**20
_SPARE = 1.1  # trees differ little in size, and room that stays unused is never touched


class _Table(NamedTuple):
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    value: Pointer
    entry_column: Pointer
    entry_start: Pointer


class _Leaves(NamedTuple):
    leaf_rows: Pointer
    leaf_weight: Pointer
    leaf_impurity: Pointer


class _Job(NamedTuple):
    buffers: TreeBuffer
    starts: Pointer
    table: _Table
    leaves: _Leaves
    centres: SearchGrids
    gaps: Gaps
    gains: Pointer
    highest: Pointer
    """Of each leaf field in each tree; infinite if any is fractional."""
    has_shares: bool


@step
def _copy_counts(source: Pointer, target: Pointer, size: int) -> float:
    """Copy numbers that are not negative; return the highest, or infinity unless all are small and whole."""
    highest, are_whole = np.int32(0), True
    for i in range(size):
        number = target[i] = source[i]
        whole = np.int32(np.float32(number) if number < 2**16 else np.float32(2**16))
        highest, are_whole = np.int32(max(highest, whole)), are_whole & (whole == number)
    return float(highest) if are_whole else np.inf


@Kernel
def _pack(job: _Job, task: int, worker: int) -> None:
    buffer, table, start = rows_of(job.buffers, task), job.table, job.starts[task]
    place_thresholds(buffer, job.centres, rows_of(job.gaps, worker), job.gains[task])
    copy_items(buffer.child, table.child + start[N_NODES], buffer.sizes[N_NODES])
    copy_items(buffer.feature_code, table.feature_code + start[N_NODES], buffer.sizes[N_NODES])
    copy_items(buffer.threshold, table.threshold + start[N_NODES], buffer.sizes[N_NODES])
    copy_items(buffer.value, table.value + start[N_VALUES], buffer.sizes[N_VALUES])
    leaf_in_batch, n_leaves = start[N_LEAVES] - job.starts[0][N_LEAVES], buffer.sizes[N_LEAVES]
    job.highest[task][0] = _copy_counts(buffer.leaf_rows, job.leaves.leaf_rows + leaf_in_batch, n_leaves)
    job.highest[task][1] = _copy_counts(buffer.leaf_weight, job.leaves.leaf_weight + leaf_in_batch, n_leaves)
    job.highest[task][2] = _copy_counts(
        buffer.leaf_impurity, job.leaves.leaf_impurity + leaf_in_batch, n_leaves
    )
    if job.has_shares:
        copy_items(buffer.entry_column, table.entry_column + start[N_VALUES], buffer.sizes[N_VALUES])
        entry = start[N_VALUES]
        for leaf in range(n_leaves):
            entry += buffer.leaf_entries[leaf]
            table.entry_start[start[N_LEAVES] + leaf + 1] = entry


def _narrow(numbers: np.ndarray, highest: float) -> np.ndarray:
    """Return numbers in one or two bytes each, if that loses nothing."""
    return numbers.astype(np.uint8 if highest < 2**8 else np.uint16) if highest < 2**16 else numbers


class Packer:
    """Collects `n_trees` trees. `centres` holds the raw value of each feature's ranks."""

    def __init__(self, n_trees: int, centres: SearchGrids, target: Target, n_workers: int) -> None:
        self._centres, self._target, self._n_workers = centres, target, n_workers
        self._starts, self._n_packed = np.zeros((n_trees + 1, 3), np.int64), 0
        self.gains = np.zeros((n_trees, len(centres.origin)))
        """The decrease in weighted impurity that each tree owes to each feature."""
        kinds = CHILD, feature_code_dtype(len(centres.origin)), RANK, np.float64, np.int32, np.int64
        self._table = _Table._make(np.empty(0, kind) for kind in kinds)
        self._gaps = new_gaps(n_workers)
        self._leaves: list[list[np.ndarray]] = []
        self._orders: list[Orders] = []

    def add(self, buffers: TreeBuffer, orders: Orders) -> None:
        """Pack a buffer for each tree of `orders`."""
        first, stop = self._n_packed, self._n_packed + len(orders.level_order)
        starts = self._starts[first : stop + 1]
        starts[1:] = starts[0] + np.cumsum(buffers.sizes[: stop - first, :3], axis=0)
        self._n_packed = stop
        self._make_room()
        n_leaves = starts[-1, N_LEAVES] - starts[0, N_LEAVES]
        leaves = _Leaves(np.empty(n_leaves, ROW), np.empty(n_leaves, WEIGHT), np.empty(n_leaves, np.float32))
        gains, has_shares = self.gains[first:stop], self._target.has_shares
        highest = np.empty((stop - first, len(leaves)))
        job = _Job(
            buffers, starts, self._table, leaves, self._centres, self._gaps, gains, highest, has_shares
        )
        _pack(job, stop - first, self._n_workers)
        self._leaves.append(list(map(_narrow, leaves, highest.max(axis=0))))
        self._orders.append(orders)

    def _sizes(self) -> list[int]:
        n_nodes, n_leaves, n_values = self._starts[self._n_packed].tolist()
        has_shares = self._target.has_shares
        return [n_nodes, n_nodes, n_nodes, n_values, n_values * has_shares, (n_leaves + 1) * has_shares]

    def _make_room(self) -> None:
        arrays = []
        for array, size in zip(self._table, self._sizes(), strict=True):
            if size > len(array):
                earlier = array
                array = np.empty(int(size * _SPARE * len(self.gains) / self._n_packed), array.dtype)
                array[: len(earlier)] = earlier
            arrays.append(array)
        self._table = _Table._make(arrays)

    def forest(self, weight_unit: float) -> Forest:
        """Return the packed trees, and give back the room that they did not need."""
        for array, size in zip(self._table, self._sizes(), strict=True):
            array.resize(size, refcheck=False)
        self._table.entry_start[:1] = 0
        n_workers = min(self._n_workers, 1 + int(self._starts[-1, N_LEAVES]) // _LEAVES_PER_WORKER)
        leaves = map_in_threads(np.concatenate, zip(*self._leaves, strict=True), n_workers)
        return Forest(
            node_start=self._starts[:, N_NODES].copy(),
            leaf_start=self._starts[:, N_LEAVES].copy(),
            level_start=self._orders[0].level_start,
            level_order=np.concatenate([orders.level_order for orders in self._orders]),
            n_values=self._target.n_values,
            weight_unit=weight_unit,
            **self._table._asdict(),
            **dict(zip(LEAF_FIELDS, leaves, strict=True)),
        )
