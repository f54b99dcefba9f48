"""Divide the work of explaining rows into launches of the kernel in `shapley`."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from fastforest.engine.dtypes import RANK
from fastforest.engine.explaining.shapley import Batch, Job, Model, Path, explain_rows
from fastforest.engine.explaining.shapley_row import LoneRow
from fastforest.engine.runtime.pointers import as_input, scratch
from fastforest.engine.runtime.simd.lanes import LANES
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import values_of
from fastforest.engine.trees.subtrees import node_depths, sum_leaves

_MAX_VECTORS = 8  # a task's rows are the bits of an integer
_WINDOW = 32  # and so are the values, such as classes, that one pass explains
_TREE_GROUPS = 8  # fixed, so that neither threads nor batches change the order of a sum
# Every level of a path holds every point of a pass. Deeper paths need more points, so without a limit
# memory would grow with the square of the depth.
_POINTS_PER_PASS = 32
_CELLS_PER_WORKER = 2**22
_WORK_PER_LAUNCH = 2**30  # about a second, so that Python sees Ctrl-C


class _Pass(NamedTuple):
    """Some of the quadrature's points, as the fields of `Model` that describe them."""

    points: np.ndarray
    point_weights: np.ndarray
    n_points: int
    n_padded: int


class Explainer:
    """A forest made ready to explain rows.

    Parameters
    ----------
    player_of : int array of shape (n_features,)
        The player to which each feature belongs, numbered from zero.

    Attributes
    ----------
    expected : ndarray of shape (n_values,)
        The mean prediction over each tree's own training weight.
    """

    def __init__(self, forest: Forest, player_of: np.ndarray, n_workers: int) -> None:
        weight = sum_leaves(forest, forest.leaf_weight, n_workers)
        self.expected = _expected_values(forest, weight[forest.node_start[:-1]])
        self.n_workers, self._n_nodes = n_workers, len(forest.child)
        self._n_levels = int(node_depths(forest, n_workers).max()) + 1
        n_players, window = int(player_of.max()) + 1, min(forest.n_values, _WINDOW)
        n_points = max(1, (min(self._n_levels - 1, n_players) + 1) // 2)
        self._passes = _quadrature_passes(n_points, forest.n_trees)
        self._model = Model(
            routes=forest.routes,
            values=values_of(forest),
            # A constant changes no credit, and a large one would cost precision.
            offsets=np.zeros(forest.n_values) if len(forest.entry_start) else self.expected,
            weight=weight,
            player_of=as_input(player_of, np.int64),
            **self._passes[0]._asdict(),
            n_players=n_players,
            n_trees=forest.n_trees,
            n_groups=min(forest.n_trees, _TREE_GROUPS),
            n_windows=-(-forest.n_values // window),
            window=window,
        )

    def explain(self, ranks: np.ndarray) -> np.ndarray:
        """Return the Shapley values of rows of ranks: shape (n_rows, n_players, n_values)."""
        model = self._model
        row_cells = model.n_groups * model.n_windows * model.window * model.n_players
        most_rows = _CELLS_PER_WORKER // max(row_cells, self._n_levels * model.window * model.n_points)
        n_vectors = max(1, min(_MAX_VECTORS, most_rows // LANES, -(-len(ranks) // LANES)))
        paths, block_rows = self._new_paths(n_vectors), n_vectors * LANES
        row_work = self._n_nodes * model.n_points * model.n_windows
        launch_rows = min(_CELLS_PER_WORKER // row_cells, _WORK_PER_LAUNCH * self.n_workers // row_work)
        step = max(1, launch_rows // block_rows) * block_rows
        out = np.zeros((len(ranks), model.n_players, len(self.expected)))
        for quadrature in self._passes:
            model = model._replace(**quadrature._asdict())
            for first in range(0, len(ranks), step):
                out[first : first + step] += self._launch(
                    model, ranks[first : first + step], paths, n_vectors
                )
        return out

    def _launch(self, model: Model, ranks: np.ndarray, paths: Path, n_vectors: int) -> np.ndarray:
        block_rows = n_vectors * LANES
        n_blocks = -(-len(ranks) // block_rows)
        blocks = np.resize(ranks, (n_blocks, block_rows, ranks.shape[1])).transpose(0, 2, 1)
        totals = np.zeros(
            (n_blocks, model.n_windows, model.n_groups, model.window, model.n_players, block_rows)
        )
        by_task = totals.reshape(n_blocks * model.n_windows * model.n_groups, -1)
        layout = LoneRow(model.n_padded) if len(ranks) == 1 else Batch(block_rows * model.n_points)
        job = Job(model, paths, layout, n_vectors, as_input(blocks, RANK).reshape(n_blocks, -1), by_task)
        explain_rows(job, len(by_task), self.n_workers)
        by_row = (
            totals.sum(axis=2).transpose(0, 4, 3, 1, 2).reshape(n_blocks * block_rows, model.n_players, -1)
        )
        return by_row[: len(ranks), :, : len(self.expected)]

    def _new_paths(self, n_vectors: int) -> Path:
        model, n_levels = self._model, self._n_levels
        floats, integers = (partial(scratch, self.n_workers, dtype=kind) for kind in (np.float64, np.int64))
        size = n_levels * n_vectors * model.n_points * LANES
        return Path(
            **{
                name: integers(n_levels)
                for name in ("node", "sides_done", "goes_right", "was_on", "values_below")
            },
            player_share=floats(model.n_players),
            player_on=integers(model.n_players),
            old_share=floats(n_levels),
            credits=floats(2 * n_levels * model.n_padded),
            products=floats(size),
            sums=floats(size * model.window),
            ratios=floats(2 * model.n_padded),
        )


def _quadrature_passes(n_points: int, n_trees: int) -> list[_Pass]:
    """Divide the points among passes over the trees, the largest first. Their credits add up."""
    all_points, all_weights = roots_sh_legendre(n_points)
    passes = []
    for first in range(0, n_points, _POINTS_PER_PASS):
        points, weights = (array[first : first + _POINTS_PER_PASS] for array in (all_points, all_weights))
        n_padded = -(-len(points) // LANES) * LANES
        passes.append(
            _Pass(np.resize(points, n_padded), np.resize(weights / n_trees, n_padded), len(points), n_padded)
        )
    return passes


def _expected_values(forest: Forest, tree_weights: np.ndarray) -> np.ndarray:
    shares = forest.leaf_weight / (tree_weights * forest.n_trees).repeat(np.diff(forest.leaf_start))
    if len(forest.entry_start):
        return np.bincount(
            forest.entry_column, shares.repeat(np.diff(forest.entry_start)) * forest.value, forest.n_values
        )
    values = forest.value.reshape(len(shares), -1)
    return values[0] + np.einsum("l,lv->v", shares, values - values[0])
