import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from fastforest import ExtraTreesRegressor, OOBSearch, RandomForestClassifier, RandomForestRegressor, load
from fastforest.inspection import oob_curve
from fastforest.training.duplicate_rows import samplers_for
from fastforest.training.tuning.grid import find_families
from tests.mixed_table import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
X, Y = mixed_table(200)
X_NEW = mixed_table(200, seed=1)[0]
LABELS = np.array(list("abc"))[np.digitize(Y, [1, 2.5])]
NESTED = {"n_estimators": [9, 3], "max_depth": [4, None, 1]}
REGRESSOR, CLASSIFIER = RandomForestRegressor(30, random_state=0), RandomForestClassifier(30, random_state=0)


@pytest.mark.parametrize(
    ("estimator", "y", "grid", "n_forests"),
    [
        (REGRESSOR, Y, {"max_features": [1, 1.0], "min_samples_leaf": [1, 5]}, 4),
        (REGRESSOR, np.column_stack([Y, Y**2]), {}, 1),
        (REGRESSOR, Y, {"max_leaf_nodes": [None, 6]}, 4),
        (REGRESSOR, Y, {"time_parts": [True, False]}, 2),
        (CLASSIFIER, LABELS, {"class_weight": [None, "balanced", "balanced_subsample"]}, 3),
        (CLASSIFIER, Y > 2, {"voting": ["soft", "hard"]}, 4),
    ],
)
def test_every_score_is_that_of_a_separate_fit(estimator, y, grid, n_forests):
    search = OOBSearch(estimator, NESTED | grid, group_duplicates=False).fit(X, y)
    results = search.cv_results_
    fits = [clone(estimator).set_params(**given, oob_score=True).fit(X, y) for given in results["params"]]
    np.testing.assert_allclose(results["mean_test_score"], [fit.oob_score_ for fit in fits])
    assert search.n_forests_ == n_forests
    assert search.best_score_ == results["mean_test_score"].max()
    assert search.best_params_ == results["params"][search.best_index_]
    np.testing.assert_array_equal(search.predict(X), fits[search.best_index_].predict(X))


@pytest.mark.parametrize(
    "parameters", [{"ccp_alpha": 0.01}, {"monotonic_cst": {"size": 1}}, {"criterion": "absolute_error"}]
)
def test_depths_are_refitted_where_a_cut_tree_would_differ(parameters):
    first, second = find_families(RandomForestRegressor(**parameters), [{"max_depth": 2}, {"max_depth": 3}])
    assert (first.members, second.members) == ({(2, 100): [0]}, {(3, 100): [1]})


def test_depths_in_several_passes(monkeypatch):
    expected = OOBSearch(CLASSIFIER, NESTED).fit(X, LABELS).cv_results_["mean_test_score"]
    monkeypatch.setattr("fastforest.training.tuning.grid._TOTALS_PER_PASS", 1200)
    assert list(OOBSearch(CLASSIFIER, NESTED).fit(X, LABELS).cv_results_["mean_test_score"]) == list(expected)


def test_the_table_is_shaped_as_grid_search_s():
    grid = [{"n_estimators": [20, 25], "max_depth": [2, None]}, {"max_features": ["sqrt", 2]}]
    ours = OOBSearch(REGRESSOR, grid).fit(X, Y).cv_results_
    theirs = GridSearchCV(REGRESSOR, grid, cv=ShuffleSplit(1)).fit(X, Y).cv_results_
    assert ours.keys() == theirs.keys()
    given = [pd.DataFrame(results).filter(like="param").sort_index(axis=1) for results in (ours, theirs)]
    pd.testing.assert_frame_equal(*given)


def test_scorers_see_the_user_s_labels_and_weights():
    scorer, weights = make_scorer(f1_score, labels=["b"], average="macro"), 1 + np.arange(200) % 3
    search = OOBSearch(CLASSIFIER, {}, scoring=scorer, group_duplicates=False).fit(X, LABELS, weights)
    fit = clone(CLASSIFIER).set_params(oob_score=True).fit(X, LABELS, weights)
    chosen = fit.classes_[fit.oob_decision_function_.argmax(axis=1)]
    assert search.best_score_ == f1_score(LABELS == "b", chosen == "b", sample_weight=weights)
    assert search.score(X_NEW, LABELS) == scorer(fit, X_NEW, LABELS)
    assert oob_curve(search, X, LABELS, scoring=scorer, sample_weight=weights).score[-1] == search.best_score_


def noise_twice(n_rows=200):
    rng = np.random.default_rng(0)
    return np.tile(rng.normal(size=(n_rows, 3)), (2, 1)), np.tile(rng.normal(size=n_rows), 2)


def test_duplicates_do_not_flatter_the_score():
    rows, y = noise_twice()
    assert OOBSearch(REGRESSOR, {}, group_duplicates=False).fit(rows, y).best_score_ > 0.4
    search = OOBSearch(REGRESSOR, {}).fit(rows, y)
    assert search.best_score_ < 0
    np.testing.assert_array_equal(search.predict(rows), clone(REGRESSOR).fit(rows, y).predict(rows))
    assert OOBSearch(REGRESSOR, {}).fit(np.tile(rows, (5, 1)), np.tile(y, 5)).best_score_ < 0
    assert OOBSearch(REGRESSOR, {}).fit(rows, y, groups=np.arange(400) // 2).best_score_ < 0
    for options in ({"equal_class_draws": [True]}, {"class_weight": ["balanced", "balanced_subsample"]}):
        assert OOBSearch(CLASSIFIER, options).fit(rows, y > 0).best_score_ < 0.62


def test_groups_stay_together():
    rows, y = noise_twice()
    frame = pd.DataFrame(rows + np.arange(400)[:, None] * 1e-9).add_prefix("x").assign(y=y)
    assert OOBSearch(REGRESSOR, {}).fit(frame, "y").best_score_ > 0.3
    assert OOBSearch(REGRESSOR, {}).fit(frame.assign(g=np.arange(400) % 200), "y", groups="g").best_score_ < 0


def test_twins_in_different_groups_neither_join_them_nor_flatter_the_score():
    rows, y = noise_twice()
    groups = np.random.default_rng(0).integers(0, 20, 400)
    assert OOBSearch(REGRESSOR, {}, group_duplicates=False).fit(rows, y, groups=groups).best_score_ > 0.3
    assert OOBSearch(REGRESSOR, {}).fit(rows, y, groups=groups).best_score_ < 0


def test_depths_of_many_classes_are_scored_a_few_trees_at_a_time(monkeypatch):
    rows, labels = np.random.default_rng(0).random((400, 2)), np.arange(400) % 100
    search = OOBSearch(CLASSIFIER, {"max_depth": [2, None]}, scoring="neg_brier_score")
    expected = search.fit(rows, labels).cv_results_["mean_test_score"]
    monkeypatch.setattr("fastforest.engine.walking.stages._MEANS_PER_LAUNCH", 2**16)
    tracemalloc.start()
    scores = search.fit(rows, labels).cv_results_["mean_test_score"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(scores, expected)
    assert peak < 30 * 500 * 100 * 8  # the means of every node of every tree


def test_an_unfitted_search_is_called_unfitted():
    with pytest.raises(NotFittedError, match="OOBSearch instance is not fitted"):
        oob_curve(OOBSearch(REGRESSOR, {}), X, Y)


def test_twins_are_drawn_by_their_weight():
    twins, weights = np.arange(200) // 2, np.repeat([9.0, 1.0, 0.0], [20, 160, 20])
    sampler, _ = samplers_for({"n_rows": 200, "weights": weights, "groups": None}, twins)
    drawn = sampler.weights(np.arange(300))
    np.testing.assert_array_equal(drawn[:, ::2], drawn[:, 1::2])
    assert drawn[:, :20].mean() / drawn[:, 20:180].mean() == pytest.approx(9, rel=0.15)
    assert (drawn[:, :20] == 1).any()
    assert not drawn[:, 180:].any()


def test_rows_that_repeat_by_chance_are_not_hidden():
    rows = np.random.default_rng(0).integers(0, 2, (400, 2))
    search = OOBSearch(CLASSIFIER, {"max_depth": [1, 2]}).fit(rows, rows[:, 0] ^ rows[:, 1])
    assert (search.best_params_, search.best_score_) == ({"max_depth": 2}, 1)
    assert search.set_params(group_duplicates=True).fit(rows, rows[:, 0] ^ rows[:, 1]).best_score_ < 0.5


def test_rows_without_weight_are_as_if_absent():
    rows, y = noise_twice()
    weights = (np.arange(400) % 3 > 0) * 1.0
    with_them = OOBSearch(REGRESSOR, NESTED).fit(rows, y, weights).cv_results_
    without = OOBSearch(REGRESSOR, NESTED).fit(rows[weights > 0], y[weights > 0]).cv_results_
    np.testing.assert_allclose(with_them["mean_test_score"], without["mean_test_score"])


def test_a_class_without_weight_is_still_scored():
    search = OOBSearch(CLASSIFIER, {"class_weight": [{"a": 1, "b": 0, "c": 1}]}).fit(X, LABELS)
    assert search.best_score_ <= np.mean(LABELS != "b")
    plain = clone(CLASSIFIER).set_params(**search.best_params_).fit(X, LABELS)
    np.testing.assert_array_equal(search.predict_proba(X_NEW), plain.predict_proba(X_NEW))


def test_a_stream_is_read_once_and_the_search_is_saved(tmp_path):
    stream = pa.Table.from_pandas(X.assign(label=LABELS)).to_reader()
    search = OOBSearch(CLASSIFIER, NESTED | {"max_features": range(1, 3)}).fit(stream, "label")
    search.save(tmp_path / "search.forest")
    for copy in (load(tmp_path / "search.forest"), pickle.loads(pickle.dumps(search))):
        np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))
        pd.testing.assert_frame_equal(pd.DataFrame(copy.cv_results_), pd.DataFrame(search.cv_results_))
        assert list(copy.feature_names_in_) == list(X.columns)


@pytest.mark.parametrize(
    ("estimator", "grid", "message"),
    [
        (ExtraTreesRegressor(), {}, "bootstrap=True"),
        (ensemble.RandomForestRegressor(), {}, "takes a fastforest"),
        (REGRESSOR, {"n_estimators": [5, 0]}, "n_estimators"),
        (REGRESSOR, {"max_depth": [5, 2.5]}, "max_depth"),
        (REGRESSOR, {"depth": [5]}, "Invalid parameter 'depth'"),
        (REGRESSOR, {"max_depth": 5}, "list"),
        (REGRESSOR, [], "empty"),
    ],
)
def test_bad_arguments_are_named_before_any_reading(estimator, grid, message):
    with pytest.raises((ValueError, TypeError), match=message):
        OOBSearch(estimator, grid).fit("absent.parquet", "y")


def test_one_group_leaves_nothing_to_score():
    with pytest.raises(ValueError, match="several distinct rows or groups"):
        OOBSearch(REGRESSOR, {}).fit(X, Y, groups=np.zeros(200))
