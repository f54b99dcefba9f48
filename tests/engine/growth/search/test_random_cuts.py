import numpy as np
import pytest
from scipy import stats

from tests.engine import naive
from tests.engine.harness import Fit, make_target

VALUES = np.linspace(0, 1, 4001) ** 2


def stumps(X, y, rows, **options):
    """Grow stumps on a few rows, while all rows set the bins. Return the fit and each root's raw cut."""
    weights = np.isin(np.arange(len(X)), rows).astype(float)
    fit = Fit(X, y, weights=weights, n_trees=2000, max_depth=1, random_cuts=True, **options)
    roots = fit.forest.node_start[:-1]
    features, missing_left = np.divmod(fit.forest.feature_code[roots], 2)
    return fit, fit.bins.edges[fit.bins.edge_start[features] + fit.forest.threshold[roots] - missing_left]


@pytest.mark.parametrize("n_rows", [2, 3, 9, 2000])
def test_cuts_are_uniform_in_raw_values(n_rows):
    _, cuts = stumps(VALUES[:, None], VALUES, np.linspace(0, 4000, n_rows).astype(int))
    assert stats.kstest(cuts, "uniform").statistic < 0.04


@pytest.mark.parametrize("n_rows", [5, 500])
@pytest.mark.parametrize("n_features", [2, 7])
def test_each_candidate_has_a_draw_of_its_own(n_rows, n_features):
    # Only the top row differs, so the highest of the cuts wins.
    rows = np.linspace(0, 4000, n_rows).astype(int)
    fit, _ = stumps(np.tile(VALUES[:, None], n_features), (VALUES == 1).astype(float), rows)
    forest = fit.forest
    n_left = forest.leaf_rows[forest.leaf_start[:-1] + ~forest.child[forest.node_start[:-1] + 1]]
    for count in range(1, n_rows, n_rows // 5):
        assert np.mean(n_left <= count) == pytest.approx(VALUES[rows[count]] ** n_features, abs=0.04)


@pytest.mark.parametrize(("weight", "missing"), [(1.0, 0.0), (0.3, 0.0), (1.0, 0.1)])
def test_gains_are_those_of_the_rows_on_each_side(weight, missing):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 11))
    y, weights = make_target(rng, X[:, 0], "squared_error"), rng.integers(1, 4, 400) * weight
    X[rng.random(X.shape) < missing] = np.nan
    fit = Fit(X, y, weights=weights, random_cuts=True)
    passing, gains = naive.rows_by_node(fit.forest, 0, fit.ranks, np.arange(400)), np.zeros(11)
    for node in np.flatnonzero(~fit.forest.is_leaf):
        rows, left = passing[node], passing[node + fit.forest.child[node]]
        gains[fit.forest.features[node]] += naive.gain(
            fit.criterion, y[rows], weights[rows], np.isin(rows, left)
        )
    assert len(fit.forest.value) == 400
    np.testing.assert_allclose(fit.gains[0] * fit.forest.weight_unit, gains, rtol=1e-3)
