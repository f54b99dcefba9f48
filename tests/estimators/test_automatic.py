import itertools
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import brier_score_loss, mean_absolute_error, r2_score

import fastforest
from fastforest import AutoForestClassifier, AutoForestRegressor, RandomForestClassifier, inspection, plot
from fastforest.cli.main import main
from fastforest.model.labelled_rows import truth_of
from fastforest.model.scoring import score_values

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 4)), columns=list("abcd"))
NUMBERS = (2 * X["a"] + X["b"] ** 2 + RNG.normal(size=400)).to_numpy()
LABELS = np.where(NUMBERS > 1, "high", "low")


@pytest.fixture(scope="module", params=[AutoForestClassifier, AutoForestRegressor])
def fitted(request):
    y = LABELS if request.param is AutoForestClassifier else NUMBERS
    return request.param(random_state=0).fit(X, y), y


def answers(model):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def test_the_winner_is_an_ordinary_estimator_and_heads_the_leaderboard(fitted):
    model, y = fitted
    board = pd.DataFrame(model.leaderboard_)
    assert board["score"].is_monotonic_decreasing
    assert board["score"][0] == model.best_score_
    assert "random forest" in set(board["name"])
    assert_array_equal(answers(model), answers(clone(model.best_estimator_).fit(X, y)))
    assert_array_equal(answers(model), answers(clone(model).set_params(n_jobs=1).fit(X, y)))


def test_it_is_saved_pickled_and_inspected(fitted, tmp_path):
    model, y = fitted
    model.save(tmp_path / "model.forest")
    for copy in fastforest.load(tmp_path / "model.forest"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(copy.set_params(n_jobs=1)), answers(model))
        assert pd.DataFrame(copy.leaderboard_).equals(pd.DataFrame(model.leaderboard_))
    assert inspection.permutation_importance(model, X, y, n_repeats=1).importances_mean.argmax() == 0
    assert model.feature_importances_.argmax() == 0
    assert plot.partial_dependence(model, X, "a", ax=Figure().subplots()).get_xlabel() == "a"
    with pytest.raises(NotFittedError):
        inspection.shap_values(clone(model), X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_quick_brier_score_is_scikit_learns(n_classes):
    y, weights = np.digitize(NUMBERS, [1, 3][: n_classes - 1]), np.linspace(0.1, 2, 400)
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    task, shares = forest.model_.task, forest.predict_proba(X)
    score = score_values(task, truth_of(task, y, weights), forest.model_.values(X), "neg_brier_score")
    assert_allclose(-score, brier_score_loss(y, shares, sample_weight=weights))


def test_scoring_decides_the_race_and_the_score():
    model = AutoForestRegressor(scoring="neg_mean_absolute_error", random_state=0).fit(X, NUMBERS)
    assert_allclose(model.score(X, NUMBERS), -mean_absolute_error(NUMBERS, model.predict(X)))
    assert -1 < model.best_score_ < -0.7  # the noise has a mean absolute value of 0.8
    assert_allclose(model.set_params(scoring=None).score(X, NUMBERS), r2_score(NUMBERS, model.predict(X)))


def test_a_hopeless_forest_is_dropped_early():
    model = AutoForestRegressor(random_state=0).fit(X, X["a"])
    board = pd.DataFrame(model.leaderboard_).set_index("name")
    assert board.loc["random forest, few features", ["dropped", "n_trees"]].tolist() == [True, 64]
    assert not board["dropped"].iloc[0]


def test_duplicates_and_groups_do_not_flatter_the_scores():
    group = np.arange(400) // 4
    rows, noise = X.to_numpy()[group], np.random.default_rng(1).normal(size=100)[group]
    near = rows + np.random.default_rng(2).normal(0, 1e-3, rows.shape)
    model = AutoForestRegressor(random_state=0)
    assert model.fit(rows, noise).best_score_ < -0.75
    assert model.fit(near, noise, groups=group).best_score_ < -0.75
    assert model.set_params(group_duplicates=False).fit(rows, noise).best_score_ > -0.4


def test_duplicates_in_other_groups_do_not_flatter_boosting():
    source = np.r_[np.arange(200), np.arange(150)]
    rows, noise = X.to_numpy()[source], np.random.default_rng(1).normal(size=200)[source]
    assert AutoForestRegressor(random_state=0).fit(rows, noise, groups=np.arange(350)).best_score_ < -0.75


def test_boosting_wins_on_a_sum_of_columns_and_needs_one_target():
    total = X.sum(axis=1)
    model = AutoForestRegressor(random_state=0).fit(X, total)
    assert isinstance(model.best_estimator_, fastforest.BoostedForestRegressor)
    assert_allclose(
        model.best_score_, -np.sqrt(np.mean((model.best_estimator_.oob_prediction_ - total) ** 2))
    )
    assert model.fit(X, X[["a", "b"]]).predict(X).shape == (400, 2)
    assert "boosted" not in model.leaderboard_["name"]


def test_rows_without_weight_count_for_nothing():
    weights = np.arange(400) % 2
    model = AutoForestRegressor(random_state=0).fit(X, np.where(weights, NUMBERS, 1e6), weights)
    assert model.best_score_ > -2
    assert model.predict(X).max() < 100


@pytest.mark.parametrize(("n_rows", "groups"), [(1, None), (400, np.zeros(400))])
def test_the_default_forest_wins_where_no_row_is_out_of_bag(n_rows, groups):
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = AutoForestRegressor(random_state=0).fit(X[:n_rows], NUMBERS[:n_rows], groups=groups)
    assert model.leaderboard_["name"][0] == "random forest"
    assert np.isnan(model.best_score_)
    assert mean_absolute_error(NUMBERS[:n_rows], model.predict(X[:n_rows])) < 1


def test_constraints_reach_the_winner():
    model = AutoForestClassifier(monotonic_cst={"b": 1}, random_state=0).fit(X, LABELS)
    line = X.iloc[[0] * 50].assign(b=np.linspace(-3, 3, 50))
    assert np.diff(model.predict_proba(line)[:, 1]).min() > -1e-12


def test_a_winning_forest_has_intervals():
    model = AutoForestRegressor(random_state=0).fit(X[:300], np.column_stack([NUMBERS, -NUMBERS])[:300])
    assert model.best_estimator_.oob_score_ > 0.7
    assert np.isfinite(model.predict_interval(X[300:])).all()


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_when_time_is_up_only_the_first_forest_runs(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count(0.0).__next__)
    model = AutoForestRegressor(time_limit=0.5, n_jobs=1, random_state=0).fit(X, NUMBERS)
    assert model.leaderboard_["name"] == ["random forest"]
    assert len(model.best_estimator_) == 2


@pytest.mark.parametrize("bad", [{"time_limit": 0}, {"scoring": "nothing"}, {"group_duplicates": "yes"}])
def test_bad_parameters_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AutoForestRegressor(**bad).fit(X, NUMBERS)


def test_the_command_line_fits_the_same_model(tmp_path, capsys):
    data, saved = str(tmp_path / "data.parquet"), str(tmp_path / "model.forest")
    X.assign(y=LABELS).to_parquet(data)
    assert not main(["fit", data, "--target", "y", "-o", saved, "--estimator", "auto", "--random-state", "0"])
    assert "The best of" in capsys.readouterr().out
    expected = AutoForestClassifier(random_state=0).fit(X, LABELS)
    assert_array_equal(answers(fastforest.load(saved)), answers(expected))
    assert not main(["evaluate", saved, data])
