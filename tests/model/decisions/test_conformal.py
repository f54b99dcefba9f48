from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fastforest as ff
from fastforest.model.decisions import conformal
from fastforest.model.stored import ErrorScores

rng = np.random.default_rng(0)
X = rng.random((7000, 3))
Y = 3 * X[:, 0] + (0.05 + X[:, 1]) * rng.normal(size=len(X))
LABELS = np.array(list("abcd"))[np.digitize(Y, [0.7, 1.5, 2.3])]
TRAIN, TEST = slice(3000), slice(3000, None)
OPTIONS = {"n_estimators": 60, "oob_score": True, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module", params=[ff.RandomForestRegressor, ff.RandomForestQuantileRegressor])
def regressor(request):
    return request.param(**OPTIONS).fit(X[TRAIN], Y[TRAIN])


@pytest.fixture(scope="module")
def classifier():
    return ff.RandomForestClassifier(**OPTIONS).fit(X[TRAIN], LABELS[TRAIN])


@pytest.mark.parametrize("level", [0.8, 0.9, 0.95])
def test_intervals_cover_and_widen_with_the_noise(regressor, level):
    lower, upper = regressor.predict_interval(X[TEST], level).T
    # From one draw of the rows to another, coverage has a standard deviation of about 0.012.
    assert np.mean((lower <= Y[TEST]) & (Y[TEST] <= upper)) == pytest.approx(level, abs=0.035)
    widths, noise = upper - lower, X[TEST, 1]
    assert widths[noise > 0.8].mean() > 2 * widths[noise < 0.2].mean()


@pytest.mark.parametrize("level", [0.8, 0.9, 0.95])
def test_sets_cover_and_hold_the_prediction(classifier, level):
    sets, rows, classes = classifier.predict_set(X[TEST], level), np.arange(4000), classifier.classes_
    assert sets[rows, classes.searchsorted(LABELS[TEST])].mean() == pytest.approx(level, abs=0.025)
    assert sets[rows, classes.searchsorted(classifier.predict(X[TEST]))].all()


def test_intervals_survive_saving_and_reach_batches(regressor, tmp_path):
    regressor.save(tmp_path / "m")
    table = pa.Table.from_batches(ff.load(tmp_path / "m").predict_batches(X[:9], level=0.8))
    assert table.column_names == ["prediction", "lower", "upper"]
    assert np.array_equal(np.column_stack(table.columns[1:]), regressor.predict_interval(X[:9], 0.8))


def test_sets_reach_batches(classifier):
    batch = next(classifier.predict_batches(X[:9], level=0.9))
    assert np.array_equal(
        np.column_stack([batch[f"in_set_{c}"] for c in "abcd"]), classifier.predict_set(X[:9])
    )


@pytest.mark.parametrize("kind", [ff.RandomForestRegressor, ff.RandomForestQuantileRegressor])
def test_each_output_has_its_own_scale_however_far_from_zero(kind):
    y = np.column_stack([Y, 1e10 + 100 * Y])
    bounds = kind(**OPTIONS).fit(X[:500], y[:500]).predict_interval(X[:50])
    np.testing.assert_allclose((bounds[:, 1] - 1e10) / 100, bounds[:, 0], atol=1e-4)


def test_every_stored_score_is_a_mean_of_five_rows():
    errors = conformal.summarise(np.arange(20.0)[::-1, None, None] ** 2)
    assert errors.scores.tolist() == [[[6, 51, 146, 291]]]
    np.testing.assert_allclose(errors.levels, np.array([3, 8, 13, 18]) / 21)
    assert conformal.summarise(np.zeros((9000, 1, 1))).levels.shape == (1000,)


def test_refusals():
    small = ff.RandomForestRegressor(**OPTIONS).fit(X[:30], Y[:30])
    with pytest.raises(ValueError, match=r"too few rows.*0\.9032"):
        small.predict_interval(X[:1], 0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        small.predict_interval(X[:1], 90)
    with pytest.raises(ValueError, match="Only a quantile forest"):
        small.predict_batches(X[:1], quantiles=0.5)
    small.set_params(warm_start=True, oob_score=False, n_estimators=61).fit(X[:30], Y[:30])
    with pytest.raises(ValueError, match="oob_score=True"):
        small.predict_interval(X[:1])


@pytest.mark.parametrize(
    "errors",
    [
        ErrorScores(np.array([0.6, 0.3]), np.ones((1, 1, 2))),
        ErrorScores(np.array([0.5]), np.ones((1, 2, 1))),
        ErrorScores(np.array([0.5]), np.ones((1, 1, 1)), -np.ones(1)),
    ],
)
def test_damaged_scores_are_refused(errors, tmp_path):
    model = ff.RandomForestRegressor(2).fit(X[:30], Y[:30])
    model.fit_ = replace(model.fit_, model=replace(model.model_, error_scores=errors))
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match=r"damaged.*errors"):
        ff.load(tmp_path / "m")


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_boosted_intervals_cover_and_widen_with_the_answer(loss, tmp_path):
    y = np.random.default_rng(0).gamma(4, 0.1 + X[:, 0])
    ff.BoostedForestRegressor(loss=loss, n_bags=3, random_state=0).fit(X[TRAIN], y[TRAIN]).save(
        tmp_path / "m"
    )
    lower, upper = ff.load(tmp_path / "m").predict_interval(X[TEST]).T
    assert np.mean((lower <= y[TEST]) & (y[TEST] <= upper)) == pytest.approx(0.9, abs=0.025)
    assert (upper - lower)[X[TEST, 0] > 0.8].mean() > 3 * (upper - lower)[X[TEST, 0] < 0.2].mean()


@pytest.mark.parametrize(
    "model",
    [
        ff.BoostedForestClassifier(n_bags=3, random_state=0),
        ff.RandomForestClassifier(calibrate=True, **OPTIONS),
        ff.OOBSearch(ff.RandomForestClassifier(**OPTIONS), {"max_depth": [3, 6]}),
    ],
)
def test_sets_come_through_a_link_or_a_search(model):
    sets = model.fit(X[TRAIN], LABELS[TRAIN]).predict_set(X[TEST])
    assert sets[np.arange(4000), model.classes_.searchsorted(LABELS[TEST])].mean() == pytest.approx(
        0.9, abs=0.025
    )
    assert "AUC" in model.summary()
    assert "changed columns" in model.report(X[-200:], LABELS[-200:]).html
    assert next(model.predict_batches(X[:3], reasons=1))["reason_1"].to_pylist() == ["x0"] * 3
