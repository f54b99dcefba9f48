"""The survival forest as a user meets it."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import cross_val_score

from fastforest import OOBSearch, RandomForestRegressor, RandomSurvivalForest, inspection, load, plot
from tests.engine import naive_survival as naive

rng = np.random.default_rng(0)
X, LEVELS = rng.standard_normal((600, 3)), rng.integers(0, 12, 600)
EVENTS, TIMES = naive.tied_times(rng, X[:, 0] + 2 * (LEVELS % 2))
Y, NAMES = np.rec.fromarrays([EVENTS, TIMES], names="event,time"), ["event", "time"]
TABLE = pa.table(
    {
        "load": pa.array(X[:, 0], mask=X[:, 1] > 1.5),
        "maker": [f"m{level:02}" for level in LEVELS],
        "bought": np.datetime64("2020-01-01") + rng.integers(0, 999, 600),
        "event": EVENTS,
        "time": TIMES,
    }
)


def forest(**options):
    return RandomSurvivalForest(30, random_state=0, **options)


@pytest.fixture(scope="module")
def model():
    return forest(oob_score=True).fit(TABLE, NAMES)


def test_scores_are_concordances(model):
    ones = np.ones(600)
    assert model.oob_score_ == pytest.approx(naive.concordance(EVENTS, TIMES, model.oob_prediction_, ones))
    assert model.score(TABLE, NAMES) == pytest.approx(
        naive.concordance(EVENTS, TIMES, model.predict(TABLE), ones)
    )
    assert model.oob_score_ > 0.65
    assert "concordance" in model.summary()
    assert cross_val_score(forest(), X, Y, cv=2).min() > 0.6


def test_one_split_parts_the_levels_by_their_hazard():
    stump = RandomSurvivalForest(1, max_depth=1, bootstrap=False, random_state=0)
    risks = stump.fit(TABLE.select(["maker", *NAMES]), NAMES).predict(TABLE)
    np.testing.assert_array_equal(risks > risks.min(), LEVELS % 2)


def test_the_form_of_the_input_and_the_threads_change_nothing():
    thin = np.where(X > 1.9, X, 0)
    expected = forest(n_jobs=1).fit(thin, Y).predict_survival_function(thin, [0.5])
    for rows, y in (thin, np.column_stack([EVENTS, TIMES])), (sparse.csr_array(thin), Y):
        np.testing.assert_array_equal(
            forest(n_jobs=2).fit(rows, y).predict_survival_function(rows, [0.5]), expected
        )


def test_a_warm_start_gives_the_larger_forest():
    grown = forest(warm_start=True).set_params(n_estimators=9).fit(X, Y).set_params(n_estimators=30).fit(X, Y)
    np.testing.assert_array_equal(grown.predict_median_time(X), forest().fit(X, Y).predict_median_time(X))


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_array_equal(*(one.predict_survival_function(TABLE, 0.5) for one in (model, loaded)))
    np.testing.assert_array_equal(next(loaded.predict_batches(TABLE))["prediction"], model.predict(TABLE))


def test_explanations_are_of_the_risk(model):
    shap = inspection.shap_values(model, TABLE)
    np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, model.predict(TABLE), atol=1e-4)
    falls = inspection.permutation_importance(model, TABLE, NAMES, oob=True, n_repeats=1).importances_mean
    assert falls.argmin() == 2


def test_a_search_scores_by_concordance():
    search = OOBSearch(forest(), {"max_depth": [1, 4]}, group_duplicates=False).fit(X, Y)
    scores = [forest(max_depth=depth, oob_score=True).fit(X, Y).oob_score_ for depth in (1, 4)]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], scores)
    assert search.score(X, Y) == search.best_estimator_.score(X, Y)


def test_a_search_passes_on_the_survival_methods():
    search = OOBSearch(forest(), {"max_depth": [2]}).fit(X, Y)
    for name, arguments in {
        "predict_survival_function": (X, [0.5]),
        "predict_cumulative_hazard_function": (X, [0.5]),
        "predict_median_time": (X,),
        "integrated_brier_score": (X, Y, [0.2, 0.5]),
    }.items():
        answers = (getattr(one, name)(*arguments) for one in (search, search.best_estimator_))
        np.testing.assert_array_equal(*answers)
        assert not hasattr(OOBSearch(RandomForestRegressor(), {}), name)
    np.testing.assert_array_equal(search.event_times_, np.unique(TIMES[EVENTS]))


def test_a_score_without_a_comparable_pair_is_nan_with_a_warning():
    search = OOBSearch(forest(), {"max_depth": [2]}).fit(X, Y)
    for scored in search, search.best_estimator_:
        with pytest.warns(UndefinedMetricWarning, match="no row is known to have outlived another"):
            assert np.isnan(scored.score(X[~EVENTS], Y[~EVENTS]))


@pytest.mark.parametrize("dtype", ["M8[D]", "m8[s]"])
def test_dates_and_durations_are_refused_as_times(dtype):
    events, times = 1.0 * EVENTS, LEVELS.astype(dtype)
    table = pa.table({"event": events, "time": times})
    for y in table, np.rec.fromarrays([events, times]), list(zip(events, times, strict=True)):
        with pytest.raises(ValueError, match=r"dates or durations.*must be a number"):
            forest().fit(X, y)


def test_the_brier_score_weighs_rows_for_censoring():
    events, times = np.array([1, 0, 1, 1, 0], bool), np.arange(1.0, 6)
    y = np.column_stack([events, times])
    leaf = RandomSurvivalForest(1, bootstrap=False).fit(X[:5], y)
    alive = 4 / 5 * 2 / 3  # and three quarters are still followed after the second row leaves
    expected = (alive**2 * (1 + 4 / 3) + 2 * (1 - alive) ** 2 * 4 / 3) / 5
    assert leaf.integrated_brier_score(X[:5], y, [3.5]) == pytest.approx(expected)


def test_the_plot_draws_each_rows_curve(model):
    from matplotlib.figure import Figure

    times, shares = plot.survival_curves(model, TABLE[:2], ax=Figure().subplots()).lines[1].get_data()
    np.testing.assert_allclose(shares[1:], model.predict_survival_function(TABLE[1:2], times[1:])[0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([EVENTS, TIMES - 1], "time is negative"),
        ([EVENTS, np.where(EVENTS, TIMES, np.nan)], "is missing in"),
        ([EVENTS & False, TIMES], "no events"),
        ([LEVELS, TIMES], "must be 1 or True"),
        ([TIMES, EVENTS], "first column"),
        ([EVENTS, TIMES, TIMES], "two columns"),
        ([EVENTS, LEVELS.astype("m8[D]")], "must be a number"),
    ],
)
def test_bad_targets_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        forest().fit(X, np.column_stack(columns))


@pytest.mark.parametrize("times", [-1, [], [np.nan], "soon", [[1]]])
def test_bad_times_are_refused(model, times):
    with pytest.raises(ValueError, match="times must be"):
        model.predict_survival_function(TABLE, times)


def test_the_brier_score_needs_a_finite_span(model):
    with pytest.raises(ValueError, match="times must be finite"):
        model.integrated_brier_score(TABLE, NAMES, [1, np.inf])


def test_parameters_without_a_meaning_are_absent(model):
    assert not {"criterion", "ccp_alpha", "monotonic_cst"} & clone(model).get_params().keys()
