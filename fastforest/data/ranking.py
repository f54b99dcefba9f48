"""Turn blocks of floats into ranks, for fitting and for prediction alike."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastforest.data.bins import Bins, learn_bins
from fastforest.data.dataset import Dataset
from fastforest.engine import binning
from fastforest.engine.dtypes import RANK
from fastforest.engine.growth import Features
from fastforest.engine.growth.workspace import new_ranks
from fastforest.engine.runtime.pointers import as_input

_TASK_CELLS = 2**16
_BLOCK_CELLS = 2**25


def rank_training(dataset: Dataset, weights: np.ndarray | None, n_workers: int) -> tuple[Bins, Features, Any]:
    """Learn bins from the rows that have weight, and rank all rows."""
    bins, features = learn_bins(_weighted_rows(dataset.blocks(), weights), dataset.schema.n_levels, n_workers)
    ranks, start = new_ranks(dataset.n_rows, bins.n_features), 0
    for block in _bounded(dataset.blocks()):
        _rank_into(ranks, start, block, bins, n_workers)
        start += len(block)
    return bins, features, ranks


def rank_blocks(blocks: Iterable[Any], bins: Bins, n_workers: int) -> Iterator[np.ndarray]:
    """Yield the ranks of blocks, as row-major matrices of bounded size."""
    for block in _bounded(blocks):
        ranks = np.empty(block.shape, RANK)
        _rank_into(ranks, 0, block, bins, n_workers)
        yield ranks


def _bounded(blocks: Iterable[Any]) -> Iterator[Any]:
    for block in blocks:
        step = max(1, _BLOCK_CELLS // block.shape[1])
        if block.shape[0] <= step:
            yield block
        else:
            yield from (block[start : start + step] for start in range(0, block.shape[0], step))


def _weighted_rows(blocks: Iterable[Any], weights: np.ndarray | None) -> Iterator[Any]:
    start = 0
    for block in _bounded(blocks):
        has_weight = None if weights is None else weights[start : start + block.shape[0]] > 0
        yield block if has_weight is None or has_weight.all() else block[has_weight]
        start += block.shape[0]


def _flat(matrix: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Return a matrix as one run of memory, with its strides in elements."""
    if matrix.flags.f_contiguous:
        return as_input(matrix.ravel("F")), (1, len(matrix))
    return as_input(matrix.ravel()), (matrix.shape[1], 1)


def _rank_into(ranks: np.ndarray, start: int, block: np.ndarray, bins: Bins, n_workers: int) -> None:
    (n_rows, n_features), (flat_ranks, strides) = block.shape, _flat(ranks)
    if n_features != bins.n_features or start + n_rows > len(ranks):
        raise ValueError(
            f"A block of shape {block.shape} does not fit the model's {bins.n_features} features."
        )
    rows_per_task = max(64, _TASK_CELLS // n_features)
    n_tasks = -(-n_rows // rows_per_task)
    n_workers = min(n_workers, n_tasks)
    job = binning.RankJob(
        *_flat(block),
        flat_ranks[start * strides[0] :],
        strides,
        n_rows,
        n_features,
        rows_per_task,
        bins.edge_start,
        bins.edges,
        bins.guides,
        np.empty((n_workers, binning.BLOCK_ROWS + 16)),
        np.empty((n_workers, binning.BLOCK_ROWS + 16), np.int32),
    )
    binning.find_ranks(job, n_tasks, n_workers)


def training_blocks(ranks: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield training ranks as `rank_blocks` would, each block with the rows that it holds."""
    step = max(1, _BLOCK_CELLS // ranks.shape[1])
    for start in range(0, ranks.shape[0], step):
        yield slice(start, start + step), np.ascontiguousarray(ranks[start : start + step])
