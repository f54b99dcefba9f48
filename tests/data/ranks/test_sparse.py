import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest.data.dataset import read_training
from fastforest.data.ranks.ranking import rank_training
from fastforest.data.ranks.sparse import dense_blocks, learn_sparse_bins, rank_sparse


def test_a_sparse_matrix_has_the_bins_and_ranks_of_its_dense_form():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.1)
    dense_bins, _, expected = rank_training(read_training(X, None), None, 1)
    bins, _ = learn_sparse_bins(sparse.csr_array(X), 1)
    assert_array_equal(bins.edges, dense_bins.edges)
    assert_array_equal(np.vstack(list(dense_blocks(rank_sparse(sparse.csr_array(X), bins, 1), 70))), expected)
