import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest.engine.trees.quantiles import fill_runs, find_quantiles, new_runs
from fastforest.engine.walking.walk import find_leaves
from tests.engine.harness import mixed_fit

QUANTILES = np.array([0, 0.05, 1 / 3, 0.5, 0.95, 1])


def slow_quantiles(y, drawn, homes, asked):
    """Weigh every training row by its share of each leaf, and average NumPy's quantiles from both sides."""
    result = np.full((len(asked), len(QUANTILES)), np.nan)
    sides = np.clip([QUANTILES - 1e-11, QUANTILES + 1e-11], 0, 1)
    for row, leaves in enumerate(asked):
        weights = (drawn.T.astype(float) * (homes == leaves))[:, leaves >= 0]
        if weights.size:
            shares = (weights / weights.sum(axis=0)).sum(axis=1)
            kept = shares > 0  # NumPy 2.0 would give a row without weight as the minimum
            both = np.quantile(y[kept], sides, weights=shares[kept], method="inverted_cdf")
            result[row] = both.mean(axis=0)
    return result


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize(("decimals", "weights"), [(9, None), (0, np.arange(300.0) % 4)])
@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 4}, {"max_depth": 2}])
def test_quantiles_equal_their_definition(decimals, weights, options, oob):
    fit = mixed_fit(n_trees=12, weights=weights, **options)
    forest, y, drawn = fit.forest, fit.Y[:, 0].round(decimals), fit.sampler.weights(fit.seeds)
    homes, order = find_leaves(forest, fit.ranks, 1), np.argsort(y, kind="stable")
    runs = new_runs(forest, y[order])
    for first, stop in (0, 5), (5, 12):
        fill_runs(runs, forest, first, homes.T[first:stop].copy(), drawn[first:stop], order, 2)
    new = np.random.default_rng(1).permuted(fit.ranks, axis=0)[:70]
    asked = np.where(drawn.T == 0, homes, np.int32(-1)).copy() if oob else find_leaves(forest, new, 1)
    assert_allclose(find_quantiles(runs, forest, asked, QUANTILES, 2), slow_quantiles(y, drawn, homes, asked))
