"""The causal forest, on simulations whose truth is known, and against slow references."""

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

from fastforest import CausalForest, load, plot
from fastforest.model.effects.intervals import variances
from fastforest.training.causal.honesty import HonestSampler, seeds_in_bags

rng = np.random.default_rng(0)
N = 3000
X, LEVELS = rng.random((N, 4)), rng.integers(0, 10, N)
CHANCES = 0.2 + 0.6 * X[:, 1]
W, BASELINE = rng.random(N) < CHANCES, 4 * X[:, 1] + rng.standard_normal(N)
EFFECTS = 1.0 + 2 * (LEVELS % 2)
Y = BASELINE + EFFECTS * W
TABLE = pa.table(
    {
        "age": pa.array(X[:, 0], mask=X[:, 2] > 0.9),
        "income": X[:, 1],
        "town": [f"t{level}" for level in LEVELS],
        "joined": np.datetime64("2020-01-01") + rng.integers(0, 999, N),
        "coupon": W,
        "spend": Y,
    }
)


def forest(**options):
    return CausalForest(**{"n_estimators": 100, "random_state": 0} | options)


@pytest.fixture(scope="module")
def model():
    return forest().fit(TABLE, "spend", treatment="coupon")


def test_effects_and_their_intervals_find_the_truth(model):
    low, high = model.predict_interval(TABLE).T
    np.testing.assert_allclose((low + high) / 2, model.predict(TABLE))
    assert np.mean((low < EFFECTS) & (high > EFFECTS)) > 0.9
    assert np.mean(high - low) < 1.6
    assert np.sqrt(np.nanmean((model.oob_prediction_ - EFFECTS) ** 2)) < 0.35
    assert model.feature_names_in_[model.feature_importances_.argmax()] == "town"


def test_averages_find_the_truth(model):
    for subset in None, LEVELS % 2 == 0:
        low, high = model.average_effect(subset).interval(0.99)
        assert high - 0.4 < EFFECTS[subset].mean() < high
        assert low < EFFECTS[subset].mean()
    assert model.heterogeneity_test().p_value < 1e-9
    assert f"{model.average_effect().estimate:.4f}" in model.summary()


def test_with_confounding_and_no_effect_the_average_is_zero_within_its_error():
    model = forest().fit(X, BASELINE, treatment=W)
    estimate, error, _ = model.average_effect()
    assert BASELINE[W].mean() - BASELINE[~W].mean() > 15 * error
    assert abs(estimate) < 2 * error
    assert model.heterogeneity_test().p_value > 0.05


def test_the_average_is_the_mean_of_doubly_robust_scores():
    model = forest(n_estimators=400).fit(X, Y, treatment=W, propensity=CHANCES)
    effects, y, w = model.oob_prediction_, model.fit_.rows.results["outcome_residuals_"], W - CHANCES
    scores = effects + w * (y - effects * w) / (CHANCES * (1 - CHANCES))
    np.testing.assert_allclose(
        model.average_effect(), [scores.mean(), scores.std(ddof=1) / np.sqrt(N), N - 1]
    )
    shares, gains = model.uplift_curve()
    assert (shares[20], gains[20]) == pytest.approx((0.2, scores[np.argsort(-effects)[: N // 5]].sum() / N))


def test_an_effect_is_the_slope_over_rows_that_did_not_choose_the_splits():
    model = forest(n_estimators=6).fit(X, Y, treatment=W)
    rows, seeds = model.fit_.rows, seeds_in_bags(0, 6, 2)
    splitting, filling = (HonestSampler(rows.sampling, splits).counts(seeds) for splits in (True, False))
    np.testing.assert_array_equal(splitting + filling, rows.sampler().counts(rows.seeds))
    np.testing.assert_array_equal((splitting + filling)[::2], (splitting + filling)[1::2])
    leaves, (y, w) = (
        model.apply(X).T,
        (rows.results[f"{name}_residuals_"] for name in ("outcome", "treatment")),
    )
    for row in range(5):
        near = filling * (leaves == leaves[:, [row]]).astype(float)
        weights = (near / np.maximum(near.sum(axis=1, keepdims=True), 1)).sum(axis=0)
        assert model.predict(X)[row] == pytest.approx(np.polyfit(w, y, 1, w=np.sqrt(weights))[0])


def test_little_bags_recover_the_variance_between_them():
    noise = np.random.default_rng(1).standard_normal((200, 400, 6))
    errors = (0.5 * noise[:, :, :1] + noise[:, :, 1:]).reshape(200, -1)
    assert variances(errors, 5).mean() == pytest.approx(0.25, rel=0.05)


def test_a_continuous_treatment_has_an_effect_per_unit():
    doses = 10 * X[:, 1] + np.random.default_rng(1).normal(0, 5, N)
    estimate, error, _ = forest().fit(X, BASELINE + 0.3 * doses, treatment=doses).average_effect()
    assert abs(estimate - 0.3) < 3 * error < 0.02


def test_repeating_rows_within_groups_adds_no_certainty():
    groups = np.arange(500).repeat(6)
    once, repeated = (
        forest()
        .fit(X[rows], Y[rows], groups=rows, treatment=W[rows], propensity=CHANCES[rows])
        .average_effect()
        for rows in (np.arange(500), groups)
    )
    assert repeated.standard_error == pytest.approx(once.standard_error, rel=0.25)


def test_rows_without_weight_do_not_count():
    weights = 1.0 * (LEVELS % 2)
    estimate, error, _ = forest().fit(X, Y, weights, treatment=W, propensity=CHANCES).average_effect()
    assert abs(estimate - 3) < 3 * error


def test_threads_change_nothing_and_sparse_input_only_the_rounding():
    thin = np.where(X > 0.97, X, 0)
    dense, threaded, from_sparse = (
        forest(n_jobs=n_jobs).fit(rows, Y, treatment=W, propensity=0.5).predict_interval(rows)
        for n_jobs, rows in ((1, thin), (2, thin), (1, sparse.csr_array(thin)))
    )
    np.testing.assert_array_equal(dense, threaded)
    np.testing.assert_allclose(dense, from_sparse, atol=0.01)


def test_a_saved_model_has_its_rows_only_on_request(model, tmp_path):
    model.save(tmp_path / "small")
    model.save(tmp_path / "whole", keep_rows=True)
    loaded = load(tmp_path / "small")
    np.testing.assert_array_equal(loaded.predict_interval(TABLE), model.predict_interval(TABLE))
    batch = next(loaded.predict_batches(TABLE, level=0.95))
    np.testing.assert_array_equal(batch["prediction"], model.predict(TABLE))
    np.testing.assert_array_equal(batch["upper"], model.predict_interval(TABLE)[:, 1])
    assert load(tmp_path / "whole").average_effect() == model.average_effect()
    with pytest.raises(ValueError, match="keep_rows=True"):
        loaded.average_effect()


def test_plots_show_the_uplift_and_the_importances(model):
    line = plot.uplift_curve(model, ax=Figure().subplots()).lines[0]
    np.testing.assert_array_equal(line.get_data(), model.uplift_curve())
    assert plot.importances(model, ax=Figure().subplots()).get_yticklabels()[-1].get_text() == "town"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": np.ones(N)}, "one arm"),
        ({"treatment": W, "sample_weight": W}, "one arm"),
        ({"treatment": X[:, 0] > 0.5}, "no overlap"),
        ({"treatment": np.where(W, 1, np.nan)}, "treatment is missing"),
        ({"treatment": np.where(W, "a", "b")}, "treatment must hold numbers"),
        ({"treatment": np.arange(N).astype("M8[D]")}, "treatment holds dates"),
        ({"treatment": None}, "needs a treatment"),
        ({"treatment": W[1:]}, "inconsistent numbers"),
        ({"treatment": W, "propensity": 1.0}, "strictly between 0 and 1"),
        ({"treatment": W, "groups": LEVELS % 3}, "needs 8 rows, or groups"),
        ({"treatment": np.arange(N) == 0, "propensity": 1 / N}, "is 1 in only one row"),
        ({"treatment": LEVELS > 0, "groups": LEVELS}, "is 0 in only one group"),
        ({"treatment": X[:, 2], "propensity": X[:, 2]}, "no overlap"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        forest().fit(X, Y, **arguments)


def test_poor_overlap_is_reported():
    with pytest.warns(UserWarning, match="Overlap is poor"):
        forest().fit(X, Y, treatment=W & (X[:, 0] > 0.3))


@pytest.mark.filterwarnings("error")
def test_a_rare_treatment_at_random_loses_little_by_estimated_propensities():
    rare = np.random.default_rng(1).random(N) < 0.02
    estimated, known = (
        forest().fit(X, BASELINE + rare, treatment=rare, propensity=given).average_effect()
        for given in (None, 0.02)
    )
    assert estimated.standard_error < 1.25 * known.standard_error


def test_a_rare_treatment_that_a_feature_decides_is_still_reported():
    with pytest.warns(UserWarning, match="Overlap is poor"):
        forest().fit(X, Y, treatment=W & (X[:, 0] > 0.96))


@pytest.mark.parametrize("groups", [None, LEVELS])
@pytest.mark.parametrize(("weights", "propensity"), [(None, 0.1), (np.where(W, 9, 1), 0.5)])
def test_a_constant_propensity_that_the_treatment_belies_is_refused(weights, propensity, groups):
    with pytest.raises(ValueError, match=f"propensity averages {propensity}, but the treatment averages"):
        forest().fit(X, Y, weights, groups, treatment=W, propensity=propensity)


def test_varying_propensities_that_the_treatment_belies_are_reported():
    with pytest.warns(UserWarning, match="propensity averages 0.2[45].*treatment averages 0.[45]"):
        forest().fit(X, Y, treatment=W, propensity=CHANCES / 2)


@pytest.mark.parametrize(
    "arguments",
    [
        {"treatment": LEVELS < 2, "groups": LEVELS, "propensity": 0.5},
        {"treatment": np.arange(N) < 60, "groups": np.arange(N) // 30, "propensity": 0.1},
        {"treatment": np.arange(N) % 3 == 0, "groups": np.arange(N) // 30, "propensity": 0.33},
        {"treatment": W, "sample_weight": np.where(np.arange(N), 1, 10 * N), "propensity": 0.5},
    ],
)
def test_a_gap_that_chance_explains_is_accepted(arguments):
    assert forest(n_estimators=4).fit(X, Y, **arguments).propensities_[0] == arguments["propensity"]


def test_few_groups_give_students_t():
    model = forest().fit(X, Y, groups=LEVELS, treatment=W)
    for subset, degrees in (None, 9), (LEVELS < 4, 3):
        average = model.average_effect(subset)
        assert average.interval(0.9) == pytest.approx(stats.t.interval(0.9, degrees, *average[:2]))
    slope, error, p_value = model.heterogeneity_test()
    assert p_value == pytest.approx(stats.t.sf(slope / error, 9))


def test_bad_questions_are_refused(model):
    with pytest.raises(ValueError, match="subset must"):
        model.average_effect([0, 1])
    with pytest.raises(ValueError, match="at least two rows"):
        model.average_effect(np.zeros(N, bool))
    with pytest.raises(ValueError, match="level"):
        model.predict_interval(TABLE, 95)
