"""Turn blocks of floats into ranks, for fitting and for prediction alike."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fastforest.data.aliases import Block, Ranks
from fastforest.data.dataset import Dataset
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins, learn_bins
from fastforest.data.ranks.sparse import dense_blocks, learn_sparse_bins, rank_sparse
from fastforest.engine.dtypes import RANK
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.ranks import ranking
from fastforest.engine.ranks.inputs import Features, SparseRanks
from fastforest.engine.runtime.launch_cache import BoundLaunch, LaunchCache
from fastforest.engine.runtime.pointers import scratch
from fastforest.engine.runtime.tasks import divide_rows

# `Ranks`, too. Not the union, since a caller with dense input knows that it gets a matrix.
TrainingRanks: TypeAlias = Any

_TASK_CELLS = 2**16
_LEAST_RAW_CELLS = 2**12
_BLOCK_CELLS = 2**25
_REUSED_CELLS = 2**23
_CELLS_PER_ENTRY = 16  # sparse input this full is no larger as dense ranks, and faster


def rank_training(
    dataset: Dataset, weights: np.ndarray | None, n_workers: int, n_columns: int | None = None
) -> tuple[Bins, Features, TrainingRanks]:
    """Learn bins from the rows that have weight, and rank all rows: as a matrix, or as `SparseRanks`.

    `n_columns` is the width of the whole table, if the dataset holds only some of its columns.
    """
    blocks = dataset.blocks()
    first = next(blocks)
    if sparse.issparse(first):
        return _rank_sparse_training(first, weights, n_workers)
    blocks = chain(iter([first]), blocks)
    del first
    bins, features = learn_training_bins(blocks, dataset.schema, weights, n_workers, n_columns)
    ranks, start = new_ranks(dataset.n_rows, bins.n_features), 0
    for block in _bounded(dataset.blocks()):
        _rank_into(ranks, start, block, bins, n_workers)
        start += len(block)
    return bins, features, ranks


def learn_training_bins(
    blocks: Iterable[Block],
    schema: Schema,
    weights: np.ndarray | None,
    n_workers: int,
    n_columns: int | None = None,
) -> tuple[Bins, Features]:
    """Learn bins from the rows of dense blocks that have weight."""
    return learn_bins(
        _weighted_rows(blocks, weights), schema.n_levels, n_workers, n_columns or schema.n_columns
    )


def _rank_sparse_training(
    matrix: sparse.csr_array, weights: np.ndarray | None, n_workers: int
) -> tuple[Bins, Features, TrainingRanks]:
    bins, features = learn_sparse_bins(matrix if weights is None else matrix[weights > 0], n_workers)
    ranks, (n_rows, n_features) = rank_sparse(matrix, bins, n_workers), matrix.shape
    if n_rows * n_features > _CELLS_PER_ENTRY * matrix.nnz:
        return bins, features, ranks
    dense = new_ranks(n_rows, n_features)
    for rows, block in training_blocks(ranks):
        dense[rows] = block
    return bins, features, dense


def rank_blocks(
    blocks: Iterable[Block], bins: Bins, n_workers: int, reuses: bool = False
) -> Iterator[np.ndarray]:
    """Yield the ranks of blocks, as dense row-major matrices of bounded size.

    With `reuses`, a matrix may be overwritten once the next is taken, which is quicker for sparse input.
    """
    for block in _bounded(blocks):
        if isinstance(block, np.ndarray):
            yield _rank_dense(block, bins, n_workers)
        else:
            n_rows = max(1, _REUSED_CELLS // block.shape[1]) if reuses else _block_rows(block)
            yield from dense_blocks(rank_sparse(block, bins, n_workers), n_rows, reuses)


def walkable_blocks(blocks: Iterable[Block], bins: Bins, n_workers: int, keeps_raw: bool) -> Iterator[Ranks]:
    """Yield blocks for `mean_predictions`: sparse ones stay sparse, and with `keeps_raw` dense ones raw."""
    for block in _bounded(blocks):
        if not isinstance(block, np.ndarray):
            yield rank_sparse(block, bins, n_workers)
        else:
            yield (
                block if keeps_raw and block.size >= _LEAST_RAW_CELLS else _rank_dense(block, bins, n_workers)
            )


def _rank_dense(block: np.ndarray, bins: Bins, n_workers: int) -> np.ndarray:
    if block.shape == (1, bins.n_features):
        return rank_row(bins, block)
    ranks = np.empty(block.shape, RANK)
    _rank_into(ranks, 0, block, bins, n_workers)
    return ranks


def _block_rows(matrix: Block | Ranks) -> int:
    return max(1, _BLOCK_CELLS // matrix.shape[1])


def _bounded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        step = _block_rows(block)
        if block.shape[0] <= step or not isinstance(block, np.ndarray):
            yield block
        else:
            yield from (block[start : start + step] for start in range(0, len(block), step))


def _weighted_rows(blocks: Iterable[Block], weights: np.ndarray | None) -> Iterator[Block]:
    start = 0
    for block in _bounded(blocks):
        has_weight = None if weights is None else weights[start : start + block.shape[0]] > 0
        yield block if has_weight is None or has_weight.all() else block[has_weight]
        start += block.shape[0]


def _rank_into(ranks: np.ndarray, start: int, block: np.ndarray, bins: Bins, n_workers: int) -> None:
    n_rows, n_features = block.shape
    if n_features != bins.n_features or start + n_rows > len(ranks):
        raise ValueError(
            f"A block of shape {block.shape} does not fit the model's {bins.n_features} features."
        )
    # Many edges are worth keeping in the cache for as many rows.
    most_rows = max(ranking.BLOCK_ROWS, max(_TASK_CELLS, len(bins.edges)) // n_features)
    n_workers = min(n_workers, 1 + block.size // _TASK_CELLS)
    tasks = divide_rows(0, n_rows, most_rows, n_workers)
    job = _new_job(block, ranks[start:], bins, tasks.step, n_workers)
    ranking.find_ranks(job, len(tasks), n_workers)


def _new_job(
    block: np.ndarray, ranks: np.ndarray, bins: Bins, rows_per_task: int, n_workers: int
) -> ranking.RankJob:
    n_cells = rows_per_task * min(ranking.GROUP, bins.n_features)
    sizes = n_cells, n_cells, ranking.BLOCK_ROWS, ranking.BLOCK_ROWS
    space = map(
        partial(scratch, n_workers, allocate=np.empty), sizes, (block.dtype, RANK, np.float64, np.int32)
    )
    extent = len(block), bins.n_features, rows_per_task
    return ranking.RankJob(
        ranking.strided(block), ranks.ravel(), *extent, bins.search_grids, ranking.Scratch(*space)
    )


@LaunchCache
def rank_row(bins: Bins) -> BoundLaunch:
    """Rank a block of one row, when called with the bins and the block."""
    values, ranks = np.zeros((1, bins.n_features)), np.zeros((1, bins.n_features), RANK)
    return BoundLaunch(ranking.find_ranks.bind(_new_job(values, ranks, bins, 1, 1)), values, ranks)


def training_blocks(ranks: Ranks) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield training ranks as `rank_blocks` would, each block with the rows that it holds."""
    start = 0
    for block in (
        dense_blocks(ranks, _block_rows(ranks)) if isinstance(ranks, SparseRanks) else _bounded([ranks])
    ):
        yield slice(start, start + len(block)), np.ascontiguousarray(block)
        start += len(block)


def rank_all_rows(blocks: Iterable[Block], bins: Bins, n_workers: int) -> TrainingRanks:
    """Return the ranks of all blocks in the form of training ranks: sparse input stays sparse."""
    parts: list[np.ndarray] = []
    for block in blocks:
        if sparse.issparse(block):  # a sparse matrix is one block
            return rank_sparse(block, bins, n_workers)
        parts += rank_blocks([block], bins, n_workers)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def take_rows(ranks: Ranks, rows: slice | np.ndarray) -> TrainingRanks:
    """Return some rows of training ranks."""
    return ranks._replace(entries=ranks.entries[rows]) if isinstance(ranks, SparseRanks) else ranks[rows]
