import numpy as np
from numpy.testing import assert_array_equal

from fastforest.data.dataset import read_training
from fastforest.data.ranks.shuffling import rank_with_shuffled_copy


def test_the_copy_keeps_each_column_but_not_the_rows():
    X = np.arange(50.0).repeat(2).reshape(50, 2)
    _, _, ranks = rank_with_shuffled_copy(read_training(X, None), np.random.default_rng(0), 1)
    assert_array_equal(ranks[:50], X)
    assert_array_equal(np.sort(ranks[50:], axis=0), X)
    assert (ranks[50:, 0] != ranks[50:, 1]).any()
