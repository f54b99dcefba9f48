import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest.engine.proximity.remoteness import squared_proximities
from tests.engine.harness import leaves_and_proximities


def test_squared_proximities_sum_over_the_other_rows_of_a_group():
    forest, leaves, shares = leaves_and_proximities()
    groups = np.arange(len(leaves)) % 2
    exact = (shares**2 * (groups[:, None] == groups)).sum(axis=1) - 1
    assert_allclose(squared_proximities(forest, leaves, groups, 300, 2), exact, atol=1e-12)
    assert squared_proximities(forest, leaves, groups, 8, 2).sum() == pytest.approx(exact.sum(), rel=0.15)
