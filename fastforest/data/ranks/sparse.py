"""Bins and ranks for SciPy sparse matrices, whose absent entries are zeros."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastforest.data.ranks.bins import Bins, bins_between, bound_bins
from fastforest.engine.dtypes import RANK
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks import binning, ranking
from fastforest.engine.ranks.inputs import Features, SparseRanks
from fastforest.engine.runtime.pointers import as_input, scratch

_ENTRIES_PER_TASK = 2**15


def learn_sparse_bins(matrix: sparse.csr_array, n_workers: int) -> tuple[Bins, Features]:
    """Return the bins that the dense form of a matrix would get in one run."""
    columns, (n_rows, n_features) = matrix.tocsc(), matrix.shape
    n_entries = np.diff(columns.indptr)
    has_zeros = n_entries < n_rows
    values = np.insert(columns.data.astype(np.float64), columns.indptr[:-1][has_zeros], 0.0)
    sizes = n_entries + has_zeros
    start, n_bins = starts_of(sizes), np.empty(n_features, np.int64)
    lowest, highest = values, np.empty_like(values)
    # Features of about the same length are padded with NaN and sorted together.
    lengths = np.frexp(sizes)[1]
    for length in np.unique(lengths):
        chosen = np.flatnonzero(lengths == length)
        offsets = np.arange(sizes[chosen].max())
        places = np.minimum(start[chosen, None] + offsets, len(values) - 1)
        block = np.where(offsets < sizes[chosen, None], values[places], np.nan)
        low, high, n_bins[chosen] = bound_bins([block.T], n_workers)
        in_use = offsets[: binning.MAX_BINS] < n_bins[chosen, None]
        places = places[:, : binning.MAX_BINS][in_use]
        lowest[places], highest[places] = low[in_use], high[in_use]
    return bins_between(lowest, highest, start[:-1], n_bins, np.zeros(n_features, np.int64))


def rank_sparse(matrix: sparse.csr_array, bins: Bins, n_workers: int) -> SparseRanks:
    """Rank the entries of a CSR matrix, and the zero of each feature."""
    if matrix.shape[1] != bins.n_features or matrix.indices.max(initial=0) >= bins.n_features:
        raise ValueError(f"The sparse matrix does not fit the model's {bins.n_features} features.")
    ranks = _rank_entries(matrix.data, matrix.indices, bins, n_workers)
    zero_rank = _rank_entries(np.zeros(bins.n_features), np.arange(bins.n_features), bins, n_workers)
    return SparseRanks(sparse.csr_array((ranks, matrix.indices, matrix.indptr), matrix.shape), zero_rank)


def _rank_entries(values: np.ndarray, features: np.ndarray, bins: Bins, n_workers: int) -> np.ndarray:
    ranks = np.empty(len(values), RANK)
    task_start = np.append(np.arange(0, len(values), _ENTRIES_PER_TASK), len(values))
    entries = as_input(values, np.float64), as_input(features, np.uint32)
    job = ranking.EntryJob(*entries, ranks, task_start, bins.search_grids, scratch(n_workers, 1, np.int32))
    ranking.rank_entries(job, len(task_start) - 1, n_workers)
    return ranks


def dense_blocks(ranks: SparseRanks, n_rows: int, reuses: bool = False) -> Iterator[np.ndarray]:
    """Yield sparse ranks as dense blocks of up to `n_rows` rows.

    With `reuses`, a block is valid only until the next is taken, and costs only as much as its entries.
    """
    entries, space = ranks.entries, None
    for start in range(0, ranks.shape[0], n_rows):
        row_start = entries.indptr[start : start + n_rows + 1]
        if space is None or not reuses:
            space = np.tile(ranks.zero_rank, (len(row_start) - 1, 1))
        block, held = space[: len(row_start) - 1], slice(row_start[0], row_start[-1])
        rows, features = np.arange(len(block)).repeat(np.diff(row_start)), entries.indices[held]
        block[rows, features] = entries.data[held]
        yield block
        if reuses:
            block[rows, features] = ranks.zero_rank[features]
