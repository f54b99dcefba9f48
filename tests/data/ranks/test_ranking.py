import numpy as np
from numpy.testing import assert_array_equal

from fastforest.data.dataset import read_training
from fastforest.data.ranks.ranking import rank_blocks, rank_training


def test_a_rank_is_the_number_of_edges_below_a_value():
    X, later = np.random.default_rng(0).normal(size=(2, 300, 3))
    bins, _, ranks = rank_training(read_training(X, None), None, 1)
    assert_array_equal(ranks, X.argsort(axis=0).argsort(axis=0))
    expected = np.transpose([bins.inner_edges(f).searchsorted(later[:, f]) for f in range(3)])
    assert_array_equal(np.vstack(list(rank_blocks([later[:1], later[1:]], bins, 1))), expected)
