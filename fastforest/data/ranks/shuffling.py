"""Rank rows together with a copy in which each column is shuffled on its own."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from fastforest.data.dataset import Dataset
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import TrainingRanks, rank_training
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.ranks.inputs import Features


def rank_with_shuffled_copy(
    dataset: Dataset, random: np.random.Generator, n_workers: int
) -> tuple[Bins, Features, TrainingRanks]:
    """Do as `rank_training` does, with as many shuffled rows after the real ones."""
    n_rows = dataset.n_rows
    if sparse.issparse(matrix := next(dataset.blocks())):
        stacked = sparse.vstack((matrix, _shuffled_entries(matrix, random)), format="csr")
        return rank_training(replace(dataset, n_rows=2 * n_rows, blocks=[stacked].__iter__), None, n_workers)
    bins, features, ranks = rank_training(dataset, None, n_workers)
    both = new_ranks(2 * n_rows, bins.n_features)
    both[:n_rows] = ranks
    for feature, is_new_column in enumerate(np.diff(dataset.schema.column_of_feature, prepend=-1)):
        if is_new_column:  # the parts of a timestamp stay together
            order = random.permutation(n_rows)
        both[n_rows:, feature] = np.ascontiguousarray(ranks[:, feature])[order]
    return bins, features, both


def _shuffled_entries(matrix: sparse.csr_array, random: np.random.Generator) -> sparse.csr_array:
    columns = matrix.tocsc()
    for start, stop in pairwise(columns.indptr.tolist()):
        columns.indices[start:stop] = random.choice(columns.shape[0], stop - start, replace=False)
    return columns.tocsr()
