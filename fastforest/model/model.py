"""The `Model`: one frozen value with all that prediction needs, and the way from any input to its leaves."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Block, Data, Ranks
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_blocks, rank_row, take_rows, training_blocks, walkable_blocks
from fastforest.data.ranks.recoding import Encoding, rank_map, recode, recode_edges
from fastforest.data.ranks.trimming import find_used_edges, pool_identifiers, trim
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.model.stored import ErrorScores, Profile
from fastforest.model.tasks import Task
from fastforest.model.workers import count_workers

VALUES_PER_BLOCK = 2**22
_SIZED = np.ndarray, pa.Table
TaskT = TypeVar("TaskT", bound=Task, covariant=True)


@dataclass(frozen=True, eq=False)
class FitFacts:
    """What a summary tells of the fit. Nothing here is about a single row.

    Attributes
    ----------
    n_rows : int or None
        The number of training rows, if all trees had the same.
    n_dropped : int
        The number of rows that had no target.
    left_out : dict of str to list of str
        The lines, files and columns that were not read.
    oob_metric, oob_score : str and float, or None
        The name of the out-of-bag score, and its value.
    oob_scores : dict of str to float
        Further out-of-bag scores, such as the AUC.
    """

    n_rows: int | None = None
    n_dropped: int = 0
    left_out: dict[str, list[str]] = field(default_factory=dict)
    oob_metric: str | None = None
    oob_score: float | None = None
    oob_scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Model(Generic[TaskT]):
    """Fitted trees, with what turns input into their ranks and their values into predictions.

    Attributes
    ----------
    name : str
        What messages call the model.
    criterion : str
        What the trees' splits decrease.
    float32_clashes : int64 array
        The places of the edges between training values that float32 would merge, which exports check.
    importance_sums : float64 array or None
        Each feature's share of a tree's decrease in impurity, summed over the trees.
    leaf_targets : list of tuple
        For each output, the arrays that list each leaf's targets, if the leaves keep them.
    n_jobs : int or None
        The threads on which to predict.
    error_scores, profile : ErrorScores and Profile, or None
        What intervals and sets, and input checks, are made from.
    """

    name: str
    schema: Schema
    bins: Bins
    forest: Forest
    task: TaskT
    criterion: str = "squared_error"
    float32_clashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    importance_sums: np.ndarray | None = None
    leaf_targets: Sequence[tuple[np.ndarray, ...]] = ()
    facts: FitFacts = field(default_factory=FitFacts)
    n_jobs: int | None = None
    error_scores: ErrorScores | None = None
    profile: Profile | None = None

    @property
    def n_workers(self) -> int:
        """The number of threads that `n_jobs` stands for here and now."""
        return count_workers(self.n_jobs)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        listed = sum(array.nbytes for arrays in self.leaf_targets for array in arrays)
        return self.forest.nbytes + self.bins.nbytes + listed

    @property
    def importances(self) -> np.ndarray | None:
        """Each column's share of the decrease in impurity, averaged over the trees."""
        if self.importance_sums is None:
            return None
        sums = np.bincount(self.schema.column_of_feature, self.importance_sums)
        return sums / sums.sum() if sums.any() else sums

    def _workers_for(self, rows: Data) -> int:
        # Asking joblib would take a good part of a one-row prediction.
        return 1 if isinstance(rows, _SIZED) and rows.shape[:1] == (1,) else self.n_workers

    def encode(self, X: Data) -> Iterator[Block]:
        """Return any input as blocks of floats."""
        return self.schema.encode(X, self.name)

    def rank(self, X: Data, reuses: bool = False) -> Iterator[np.ndarray]:
        """Return any input as dense blocks of ranks."""
        return rank_blocks(self.encode(X), self.bins, self._workers_for(X), reuses)

    def _walkable(self, blocks: Iterable[Block], n_workers: int) -> Iterable[Ranks]:
        return walkable_blocks(blocks, self.bins, n_workers, walk.asks_few_values(self.forest))

    def _walkable_input(self, X: Data) -> Iterable[Ranks]:
        return self._walkable(self.encode(X), self._workers_for(X))

    def _walk(self, rows: Ranks) -> np.ndarray:
        edges = self.bins.edge_start, self.bins.edges
        return walk.mean_predictions(self.forest, rows, self._workers_for(rows), edges)

    def _values_of_lone_row(self, X: Data) -> np.ndarray | None:
        """Answer one plain row or record, for which the general way would take a good part of the time."""
        if self.schema.is_block_of_one(X):
            row = X
        elif type(X) is not dict or (row := self.schema.encode_record(X)) is None:
            return None
        return walk.mean_for_row(self.forest, rank_row(self.bins, row))

    def values(self, X: Data) -> np.ndarray:
        """Return the trees' values for any input: shape (n_rows, forest.n_values)."""
        if (values := self._values_of_lone_row(X)) is not None:
            return values
        blocks, n_rows = [], 0
        for rows in self._walkable_input(X):
            n_rows += rows.shape[0]
            self.task.check_size(n_rows, "use predict or predict_batches")
            blocks.append(self._walk(rows))
        return join_rows(blocks)

    def values_of_block(self, block: Block) -> np.ndarray:
        """Return the trees' values for rows that are already encoded."""
        return join_rows(list(map(self._walk, self._walkable([block], self._workers_for(block)))))

    def values_of_ranks(self, ranks: Ranks) -> np.ndarray:
        """Return the trees' values for rows that are already ranked."""
        return join_rows([self._walk(block) for _, block in training_blocks(ranks)])

    def predict(self, X: Data) -> np.ndarray:
        """Return the task's predictions, without ever holding the values of many rows for many classes."""
        if (values := self._values_of_lone_row(X)) is not None:
            return self.task.predict(values)
        step, parts = max(1, VALUES_PER_BLOCK // self.forest.n_values), []
        for rows in self._walkable_input(X):
            for start in range(0, rows.shape[0], step):
                some = rows if rows.shape[0] <= step else take_rows(rows, slice(start, start + step))
                parts.append(self.task.predict(self._walk(some)))
        return join_rows(parts)

    def leaves(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Return the node, within its tree, at which each row of blocks of ranks ends in each tree."""
        return join_rows([walk.find_leaves(self.forest, ranks, self.n_workers) for ranks in blocks])

    @property
    def encoding(self) -> Encoding:
        """The schema and the bins."""
        return Encoding(self.schema, self.bins)

    def recoded(self, target: Encoding) -> "Model[TaskT]":
        """Return the same trees in another encoding, which has every edge that they split at."""
        ranks = rank_map(self.encoding, target, self.n_workers)
        forest = recode(self.forest, self.encoding, target, self.n_workers, ranks)
        clashes = recode_edges(self.float32_clashes, self.encoding, target, ranks)
        moved = replace(self, schema=target.schema, bins=target.bins, forest=forest, float32_clashes=clashes)
        # A profile is in ranks, which mean something else among other edges.
        is_same = target.schema == self.schema and np.array_equal(target.bins.edges, self.bins.edges)
        return moved if is_same else replace(moved, profile=None)

    def trimmed(self, is_new: bool = False) -> "Model[TaskT]":
        """Return the same trees with only the edges and levels that they ask about.

        Only in trees that are `is_new`, and were never trimmed, does a shared place mark identifiers.
        """
        is_used = find_used_edges(self.bins, [self.forest], self.n_workers)
        pooled = pool_identifiers(self.schema, self.forest, is_used, self.bins) if is_new else {}
        used = replace(self, float32_clashes=self.float32_clashes[is_used[self.float32_clashes]])
        return used.recoded(trim(self.encoding, is_used, pooled))


def join_rows(blocks: list[np.ndarray]) -> np.ndarray:
    """Stack blocks of rows, without a copy if there is only one."""
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
