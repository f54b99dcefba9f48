"""The kernels behind tuning, importances and quantiles, each against the slow way to its result."""

import numpy as np
import pytest

from fastforest import RandomForestClassifier, RandomForestQuantileRegressor, RandomForestRegressor
from fastforest.engine.explaining.permuting import add_changes
from fastforest.engine.walking.stages import add_cut_predictions
from tests.mixed_table import mixed_table

X, Y = mixed_table()
X_NEW = mixed_table(70, seed=1)[0]
QUANTILES = np.array([0.95, 0, 0.5, 1, 0.05, 1 / 3])
with_tasks = pytest.mark.parametrize(
    ("kind", "columns", "y"),
    [
        (RandomForestRegressor, X, Y),
        (RandomForestRegressor, X[["size", "flag"]], Y),
        (RandomForestClassifier, X, np.digitize(Y, [1, 2.5])),
    ],
)


@with_tasks
def test_a_cut_tree_predicts_as_the_shallower_tree(kind, columns, y):
    model, depths = kind(5, random_state=0).fit(columns, y), np.array([1, 3, 99])
    ranks, totals = next(model._rank(columns)), np.zeros((300, 3 * model.forest_.n_values))
    add_cut_predictions(depths, model.forest_, ranks, totals, 2, np.zeros((5, 300), bool))
    shallower = [kind(5, random_state=0, max_depth=depth).fit(columns, y) for depth in depths]
    np.testing.assert_allclose(totals / 5, np.hstack([forest._mean_of(ranks) for forest in shallower]))


@with_tasks
def test_changes_are_those_of_predicting_again(kind, columns, y):
    model, rng = kind(5, random_state=0).fit(columns, y), np.random.default_rng(0)
    ranks, donors = next(model._rank(columns)), rng.integers(0, 300, (300, 7))
    group_of_feature = np.resize([1, 0, -1], ranks.shape[1])
    changes = np.zeros((2, 7, 300, model.forest_.n_values))
    add_changes(model.forest_, ranks, group_of_feature, donors, changes, 2)
    for group, repeat in np.ndindex(2, 7):
        permuted = np.where(group_of_feature == group, ranks[donors[:, repeat]], ranks)
        expected = model._mean_of(permuted) - model._mean_of(ranks)
        np.testing.assert_allclose(changes[group, repeat] / 5, expected, atol=1e-12)


def slow_quantiles(model, rows, y, oob):
    """Weigh every training row by its share of each leaf, and average NumPy's quantiles from both sides."""
    drawn, homes = model._fitted_sampler().weights(model.tree_seeds_).T.astype(float), model.apply(X)
    result = np.full((len(rows), len(QUANTILES)), np.nan)
    for row, leaves in enumerate(model.apply(rows)):
        weights = (drawn * (homes == leaves))[:, drawn[row] == 0 if oob else slice(None)]
        if weights.size:
            shares = (weights / weights.sum(axis=0)).sum(axis=1)
            sides = np.clip([QUANTILES - 1e-11, QUANTILES + 1e-11], 0, 1)
            kept = shares > 0  # NumPy 2.0 would give a row without weight as the minimum
            result[row] = np.quantile(y[kept], sides, weights=shares[kept], method="inverted_cdf").mean(
                axis=0
            )
    return result


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize(
    ("y", "weights", "parameters"),
    [
        (Y, None, {}),
        (Y, None, {"min_samples_leaf": 4}),
        (Y, None, {"max_depth": 2}),
        (Y.round(), np.arange(300) % 4, {"max_samples": 0.5}),
        (Y.round(), np.arange(300) % 4, {"max_depth": 1, "replace": False}),
    ],
)
def test_quantiles_equal_their_definition(monkeypatch, y, weights, parameters, oob):
    monkeypatch.setattr("fastforest.estimators.quantile_forest._NODES_PER_BLOCK", 1500)
    model = RandomForestQuantileRegressor(12, random_state=0, **parameters).fit(X, y, weights)
    rows = X if oob else X_NEW
    np.testing.assert_allclose(model.predict(rows, QUANTILES, oob=oob), slow_quantiles(model, rows, y, oob))
