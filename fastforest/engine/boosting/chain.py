"""A *chain*: trees that are grown one after another on one bag of rows, and whose values add up.

A *stage* adds one tree, in a few launches whose jobs are described only once:

1. Take each row's gradient, and draw a sample of the rows.
2. Order the categories' levels, and grow a tree on the sample by squared error, as any forest's tree grows.
3. Send all rows down the tree, and give each leaf a Newton step from the sums of its rows.

Step 2 shares out badly among threads, since a tree starts from one node. So it may be taken for two stages
together, each on a sample of its own. The second tree's splits are then one stage old, but not its leaves.

A *round* is a few stages, after which the caller may look at the scores and turn the dials.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastforest.engine.boosting import leaves, rows
from fastforest.engine.boosting.losses import Loss, Pinball, Softmax
from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import CHILD, RANK, ROW, WEIGHT, feature_code_dtype
from fastforest.engine.growth import Grown, Settings
from fastforest.engine.growth.categories.levels import LevelOrderer
from fastforest.engine.growth.grower import Batch, GrowthJob
from fastforest.engine.growth.thresholds import new_gaps
from fastforest.engine.growth.tree_buffers import TreeBuffer, new_buffers
from fastforest.engine.growth.waves import bind_batch
from fastforest.engine.growth.workspace import largest_tree, new_workspace, rules_for
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.ranks.search_grids import SearchGrids, build_search_grids
from fastforest.engine.ranks.transposing import transposed
from fastforest.engine.runtime.pointers import as_input
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.runtime.simd.lanes import LANES
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes
from fastforest.engine.walking.row_groups import new_stacks

MOST_STAGES = 32
"""The most stages in a round."""

_CHUNK_ROWS, _MOST_CHUNKS = 2**15, 256


@dataclass(frozen=True, eq=False)
class Matrix:
    """Ranks in the forms that all chains share."""

    ranks: np.ndarray
    columns: np.ndarray
    n_levels: np.ndarray
    centres: SearchGrids


def new_matrix(ranks: np.ndarray, features: Features, n_workers: int) -> Matrix:
    """Prepare ranks for boosting, which takes a copy of them by column."""
    centres = build_search_grids(as_input(features.centre_start, np.int64), features.centres, n_workers)
    return Matrix(
        ranks, transposed([ranks], n_workers).ravel(), as_input(features.n_levels, np.int64), centres
    )


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    padded = np.zeros((size, *values.shape[1:]), np.float32)
    padded[: len(values)] = values
    return padded


def _in_vectors(size: int) -> int:
    return -(-size // LANES) * LANES


def _new_rows(y: np.ndarray, weights: np.ndarray, start: np.ndarray, width: int) -> rows.ChainRows:
    size = _in_vectors(len(y))
    return rows.ChainRows(
        y=_padded(y, size),
        weight=_padded(weights, size),
        score=np.tile(_padded(start, width), size),
        leaf=np.zeros(size, np.int32),
        derivatives=np.empty(2 * width * size, np.float32),
        width=width,
        n_rows=len(y),
        chunk_rows=max(_CHUNK_ROWS, _in_vectors(-(-size // _MOST_CHUNKS))),
    )


def _new_round(n_features: int, max_leaves: int, width: int, n_levels: int) -> leaves.Round:
    shapes = [(2 * max_leaves, kind) for kind in (CHILD, feature_code_dtype(n_features), RANK)]
    shapes += [(max_leaves, ROW), (max_leaves, WEIGHT), (max_leaves * width, np.float32), (n_levels, RANK)]
    tables: list[np.ndarray] = [np.empty((MOST_STAGES, size), kind) for size, kind in shapes]
    return leaves.Round._make([np.zeros(1, np.int64), np.zeros(MOST_STAGES, np.int64), *tables, n_levels])


def _new_trends(directions: np.ndarray | None, n_features: int, max_leaves: int) -> leaves.Trends:
    directions = np.zeros(n_features) if directions is None else directions
    by_node = np.empty((4, 2 * max_leaves))
    return leaves.Trends(bool(directions.any()), as_input(directions, np.float32), *by_node)


class Chain:
    """Boosts on the rows that have weight, and keeps the scores of all.

    Parameters
    ----------
    matrix : Matrix
    loss : Loss
    y : array of shape (n_rows,)
        Targets of about the size of one, or class numbers.
    weights : array of shape (n_rows,)
        About one on average, and zero for the rows that are left out.
    start : array of shape (n_scores,)
        Every row's first scores.
    settings : Settings
        How a tree grows. A share of weight in a leaf is of the tree's sample.
    seed, n_workers : int
    n_together : int
        How many trees' splits are searched side by side.

    Attributes
    ----------
    dials : float64 array
        Holds the learning rate and the share of rows to draw, at `rows.RATE` and `rows.SHARE`.
    """

    def __init__(
        self,
        matrix: Matrix,
        loss: Loss,
        y: np.ndarray,
        weights: np.ndarray,
        start: np.ndarray,
        settings: Settings,
        seed: int,
        n_workers: int,
        n_together: int = 1,
    ) -> None:
        self._n_rows, self._n_scores, self._n_workers = len(y), len(start), n_workers
        self._is_pinball = isinstance(loss, Pinball)
        self._rows = _new_rows(y, weights, start, _in_vectors(len(start)) if isinstance(loss, Softmax) else 1)
        size, width = len(self._rows.y), self._rows.width
        self._n_chunks = -(-size // self._rows.chunk_rows)
        self.dials, self._seeds = np.ones(rows.N_DIALS), np.zeros(rows.N_SEEDS, np.int64)
        self._seeds[: rows.CHAIN_SEED + 1] = derive_seeds(seed, np.arange(rows.CHAIN_SEED + 1))
        target = self._new_sample(min(rows.N_PROJECTIONS, len(start)), size)
        max_leaves = largest_tree(settings, target, len(y))[0]
        self._buffers = new_buffers(n_together, max_leaves, max_leaves * target.n_outputs)
        self._steps, self._misfits = np.zeros(max_leaves * width, np.float32), np.zeros(self._n_chunks)
        self._drawn = np.zeros((n_together, size), WEIGHT)
        self._ordering, self._growth = self._prepare_growth(matrix, target, settings)
        n_features, n_levels = len(matrix.n_levels), self._growth.batch.orders.level_order.shape[1]
        self._round = _new_round(n_features, max_leaves, width, n_levels)
        self._gains = np.zeros((MOST_STAGES, n_features))
        self._finishing = [self._bind_leaves(matrix, loss, settings, tree) for tree in range(n_together)]
        self._advancing = [self._bind_advance(loss, weights) for weights in self._drawn]

    def _new_sample(self, n_projections: int, size: int) -> Target:
        """Return the trees' target, whose arrays each stage overwrites."""
        first = np.zeros(size, np.float32)
        projected = np.zeros((size * (self._rows.width > 1), n_projections))
        factors = (
            derive_seeds(self._seeds[rows.CHAIN_SEED], -1 - np.arange(rows.N_PROJECTIONS * self._rows.width))
            * 2.0**-64
        )
        self._sample = rows.Sample(
            np.empty(0, WEIGHT), first, projected.ravel(), factors.astype(np.float32), n_projections
        )
        target = Target(projected if n_projections > 1 else first[:, None])
        vars(target)["first"] = first
        return target

    def _bind_advance(self, loss: Loss, drawn: np.ndarray) -> Callable[[], None]:
        sample = self._sample._replace(weights=drawn)
        job = rows.RowJob(loss, self._rows, self._steps, sample, self.dials, self._seeds, self._misfits)
        return rows.advance_rows.bind(job, self._n_chunks, self._n_workers)

    def _prepare_growth(self, matrix: Matrix, target: Target, settings: Settings) -> tuple[list, GrowthJob]:
        weights, seeds, n_trees = self._drawn, self._seeds, len(self._drawn)
        are_whole = bool(np.all(self._rows.weight == np.floor(self._rows.weight)))
        rules = rules_for(settings, self._n_rows)
        space = new_workspace(
            matrix.ranks, matrix.centres, target, settings, rules, self._n_rows, are_whole, self._n_workers
        )
        orderer = LevelOrderer(
            space.matrix,
            matrix.n_levels,
            target,
            weights,
            seeds[rows.LEVEL_SEED :][:n_trees],
            settings.sorted_shares,
            self._n_workers,
        )
        features = np.tile(np.arange(len(matrix.n_levels), dtype=np.int32), (n_trees, 1))
        batch = Batch(weights, features, orderer.orders, self._buffers)
        job = GrowthJob(rules, space, batch, seeds, target.first, self._n_rows)
        # Gradients get no fences: a stage would spend as long on those as on its tree.
        return orderer.launches[-1:], job

    def _bind_leaves(self, matrix: Matrix, loss: Loss, settings: Settings, tree: int) -> list:
        buffer, orders = TreeBuffer._make(field[tree:] for field in self._buffers), self._growth.batch.orders
        orders = orders._replace(level_order=orders.level_order[tree:])
        width, n_features, max_leaves = self._rows.width, len(matrix.n_levels), buffer.leaf_rows.shape[1]
        sums = np.empty((self._n_chunks, 2 * width * max_leaves), np.float32)
        nodes = buffer.child[0], buffer.feature_code[0], buffer.threshold[0]
        routes = Routes(np.zeros(1, np.int64), *nodes, *orders)
        stacks = new_stacks(self._n_workers, min(self._rows.chunk_rows, self._n_rows))
        columns = leaves.Columns(matrix.columns, self._n_rows)
        placing = leaves.ThresholdJob(buffer, matrix.centres, new_gaps(1), self._gains, self._round.sizes)
        summing = leaves.SumJob(routes, buffer.sizes, columns, stacks, self._rows, sums)
        ending = leaves.LeafJob(
            loss=loss,
            buffer=buffer,
            level_order=orders.level_order,
            sums=sums,
            misfits=self._misfits,
            n_chunks=self._n_chunks,
            weight=float(self._rows.weight.sum(dtype=float)),
            width=width,
            totals=np.empty(sums.shape[1]),
            steps=self._steps,
            trends=_new_trends(settings.monotonic_cst, n_features, max_leaves),
            sample=self._sample,
            dials=self.dials,
            seeds=self._seeds,
            kept=self._round,
        )
        return [
            leaves.finish_splits.bind(placing),
            leaves.sum_by_leaf.bind(summing, self._n_chunks, self._n_workers),
            leaves.end_stage.bind(ending),
        ]

    @property
    def scores(self) -> np.ndarray:
        """Each row's scores after the last stage: a view of shape (n_rows, n_scores)."""
        return self._rows.score.reshape(-1, self._rows.width)[: self._n_rows, : self._n_scores]

    def grow(self, n_stages: int, max_depth: int | None = None) -> Grown:
        """Run a round, and return its trees, whose values are to be added to the scores before it.

        `max_depth` keeps this round's trees shallower than the settings allow.
        """
        rules, n_together = self._growth.rules, len(self._drawn)
        rules = rules._replace(max_depth=int(min(max_depth or rules.max_depth, rules.max_depth)))
        growing = *self._ordering, bind_batch(self._growth._replace(rules=rules), n_together, self._n_workers)
        if not (n_before := int(self._seeds[rows.N_STAGES])):
            self._draw_first_samples()
        self._round.sizes[0], self._gains[:] = 0, 0
        # A quantile's gradients keep their size as the fit improves, so the residuals give a gain its worth.
        worth = self.dials[rows.TYPICAL] ** 2 if self._is_pinball else 1.0
        for stage in range(n_before, n_before + n_stages):
            tree = stage % n_together
            for launch in *(() if tree else growing), *self._finishing[tree], self._advancing[tree]:
                launch()
        return Grown(self._forest(n_stages), worth * self._gains[:n_stages])

    def _draw_first_samples(self) -> None:
        """Draw by the misfit that a first pass finds."""
        self._advancing[0]()
        self.dials[rows.TYPICAL] = max(
            self._misfits.sum() / self._rows.weight.sum(dtype=float), leaves.LEAST_TYPICAL
        )
        for advance in self._advancing:
            advance()
            self._seeds[rows.ROW_SEED] = derive_seeds(self._seeds[rows.ROW_SEED], np.arange(1))[0]

    def _forest(self, n_trees: int) -> Forest:
        kept, n_nodes, width = self._round, self._round.n_nodes[:n_trees], self._rows.width
        is_node = np.arange(kept.child.shape[1]) < n_nodes[:, None]
        is_leaf = np.arange(kept.leaf_rows.shape[1]) <= n_nodes[:, None] // 2
        values = kept.value[:n_trees].reshape(n_trees, -1, width)[is_leaf][:, : self._n_scores]
        return Forest(
            node_start=starts_of(n_nodes),
            leaf_start=starts_of(n_nodes // 2 + 1),
            child=kept.child[:n_trees][is_node],
            feature_code=kept.feature_code[:n_trees][is_node],
            threshold=kept.threshold[:n_trees][is_node],
            level_start=self._growth.batch.orders.level_start,
            level_order=kept.level_order[:n_trees].copy(),
            n_values=self._n_scores,
            value=values.astype(np.float64).ravel(),
            entry_start=np.empty(0, np.int64),
            entry_column=np.empty(0, np.int32),
            leaf_rows=kept.leaf_rows[:n_trees][is_leaf],
            leaf_weight=kept.leaf_weight[:n_trees][is_leaf],
            leaf_impurity=np.zeros(len(values), np.uint8),
            weight_unit=1.0,
        )
