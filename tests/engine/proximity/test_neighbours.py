import numpy as np
from numpy.testing import assert_allclose

from fastforest.engine.proximity.neighbours import nearest_rows
from tests.engine.harness import leaves_and_proximities


def test_the_nearest_rows_are_those_of_the_full_matrix():
    forest, leaves, shares = leaves_and_proximities()
    nearest = nearest_rows(forest, leaves[:40], leaves, 4, 300, 2).toarray()
    assert_allclose(np.sort(nearest)[:, -4:], np.sort(shares[:40])[:, -4:], rtol=1e-6)


def test_rows_found_within_a_limit_are_counted_exactly():
    forest, leaves, shares = leaves_and_proximities()
    nearest = nearest_rows(forest, leaves, None, 4, 8, 2).tocoo()
    assert nearest.nnz > len(leaves)
    assert_allclose(nearest.data, shares[nearest.row, nearest.col], rtol=1e-6)
