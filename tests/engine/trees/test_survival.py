"""Curves, medians and concordance, against their definitions."""

import numpy as np
import pytest

from fastforest import RandomSurvivalForest
from fastforest.engine.criteria.log_rank import time_keys
from fastforest.engine.trees.survival import concordance
from tests.engine import naive_survival as naive

rng = np.random.default_rng(0)
X, WEIGHTS = rng.standard_normal((150, 3)), rng.integers(1, 4, 150).astype(float)
EVENTS, TIMES = naive.tied_times(rng, X[:, 0])
Y, AT = np.column_stack([EVENTS, TIMES]), np.array([0.55, 0, 0.1, 99, 0.1, 1.0, 0.05])


@pytest.mark.parametrize("weights", [np.ones(150), WEIGHTS])
def test_one_leaf_gives_kaplan_meier_and_nelson_aalen(weights):
    model = RandomSurvivalForest(2, bootstrap=False, min_samples_split=151).fit(X, Y, weights)
    survival, hazard = naive.curves(EVENTS, TIMES, weights, AT)
    np.testing.assert_allclose(model.predict_survival_function(X[:1], AT)[0], survival, atol=1e-12)
    np.testing.assert_allclose(model.predict_cumulative_hazard_function(X[:1], AT)[0], hazard)


def test_curves_are_means_over_the_in_bag_rows_of_each_leaf():
    model = RandomSurvivalForest(4, random_state=0).fit(X, Y)
    leaves, counts = model.apply(X).T, model.fit_.rows.sampler().counts(model.fit_.rows.seeds).astype(float)
    for row in range(5):
        weights = counts * (leaves == leaves[:, [row]])
        survival, hazard = np.mean([naive.curves(EVENTS, TIMES, one, AT) for one in weights], axis=0)
        np.testing.assert_allclose(model.predict_survival_function(X, AT)[row], survival, atol=1e-12)
        np.testing.assert_allclose(model.predict_cumulative_hazard_function(X, AT)[row], hazard)


def test_medians_and_risks_follow_from_the_curves():
    model = RandomSurvivalForest(7, random_state=0).fit(X, Y)
    at = model.event_times_
    is_past = np.pad(model.predict_survival_function(X, at), ((0, 0), (0, 1))) <= 0.5 + 1e-12
    np.testing.assert_array_equal(model.predict_median_time(X), np.append(at, np.inf)[is_past.argmax(axis=1)])
    np.testing.assert_allclose(model.predict(X), model.predict_cumulative_hazard_function(X, at).sum(axis=1))


def test_concordance_counts_all_comparable_pairs():
    keys, risks = time_keys(EVENTS, TIMES)[1], X[:, 0].round(1)
    assert concordance(keys, risks, WEIGHTS) == pytest.approx(
        naive.concordance(EVENTS, TIMES, risks, WEIGHTS)
    )
    assert np.isnan(concordance(np.full(3, 2.0), np.arange(3.0)))
