import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest.engine.explaining.explainer import Explainer
from tests.engine.harness import mixed_fit


@pytest.fixture(scope="module")
def fit():
    """More classes than one pass explains, and more trees than there are groups."""
    return mixed_fit(n_classes=38, n_trees=9)


@pytest.mark.parametrize("n_rows", [1, 9, 65])
@pytest.mark.parametrize("n_players", [1, 4])
def test_credits_sum_to_the_prediction(fit, n_rows, n_players):
    explainer = Explainer(fit.forest, np.arange(4) % n_players, 2)
    credits = explainer.explain(fit.ranks[:n_rows])
    assert_allclose(explainer.expected + credits.sum(axis=1), fit.predict(fit.X[:n_rows]), atol=1e-14)
