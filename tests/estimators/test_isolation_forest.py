import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mixed_table import mixed_table
from scipy import sparse
from sklearn import ensemble

from fastforest import IsolationForest


def scores_of(X, new=None, **parameters):
    return IsolationForest(random_state=0, **parameters).fit(X).score_samples(X if new is None else new)


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": True}, {"max_features": 1, "max_samples": 0.1}])
def test_scores_agree_with_scikit_learn(parameters):
    X = np.random.default_rng(0).lognormal(size=(400, 2))
    theirs = ensemble.IsolationForest(n_estimators=300, random_state=0, **parameters).fit(X).score_samples(X)
    assert np.abs(scores_of(X, n_estimators=1000, **parameters) - theirs).mean() < 0.01


def test_cuts_are_uniform_within_a_gap():
    model = IsolationForest(n_estimators=2000, random_state=0).fit([[0.0], [100.0]])
    leaves = model.apply([[0], [1e-9], [10], [50], [90], [100]])
    np.testing.assert_allclose((leaves != leaves[0]).mean(axis=1), [0, 0, 0.1, 0.5, 0.9, 1], atol=0.03)


def test_new_values_in_a_gap_and_beyond_the_range_score_as_in_scikit_learn():
    X = np.random.default_rng(0).normal(size=(256, 1)) + 20 * (np.arange(256) % 2)[:, None]
    new = np.array([[-1e6], [0], [4], [7], [10], [16], [20], [1e6]])
    theirs = ensemble.IsolationForest(n_estimators=300, random_state=0).fit(X).score_samples(new)
    ours = scores_of(X, new, n_estimators=1000)
    np.testing.assert_allclose(ours, theirs, atol=0.02)
    assert ours[[0, -1]].max() <= scores_of(X, [X.min(axis=0), X.max(axis=0)], n_estimators=1000).max()


@pytest.mark.parametrize("far", [1e3, 1e300, np.inf, -np.inf])
def test_distance_counts_and_not_only_order(far):
    X = np.append(np.linspace(0, 1, 200), far)[:, None]
    scores = scores_of(X)
    assert scores[-1] < -0.9
    assert scores[:-1].min() > -0.7


def test_more_cuts_than_ranks_keep_the_outlier_apart():
    X = np.append(np.random.default_rng(0).random(70_000), 50)[:, None]
    model = IsolationForest(n_estimators=12, max_samples=1.0, random_state=0).fit(X)
    assert len(model.model_.forest.child) > 2 * 66_000
    scores = model.score_samples(X)
    assert scores[-1] < -0.9 < scores[:-1].min()


def test_rare_and_unseen_levels_and_rare_gaps_are_abnormal():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=20_000), "b": rng.normal(size=20_000), "c": ["x", "z"] * 10_000})
    X.loc[0, "c"], X.loc[1:200, "a"] = "y", np.nan
    new = pd.DataFrame({"a": [0, 0, 0, 0, np.nan], "b": 0.0, "c": ["x", "z", "y", "never", "x"]})
    model = IsolationForest(random_state=0).fit(X)
    assert model.predict(new).tolist() == [1, 1, -1, -1, -1]


def test_an_identifier_column_makes_no_row_abnormal():
    X = pd.DataFrame({"a": np.append(np.linspace(0, 1, 2999), 9), "id": [f"r{n}" for n in range(3000)]})
    scores = scores_of(X)
    assert scores.argmin() == 2999
    assert np.median(scores) > -0.53


def test_leaves_hold_the_rows_that_reach_them():
    X = mixed_table(200)[0]
    model = IsolationForest(n_estimators=20, random_state=0).fit(X)
    forest = model.model_.forest
    leaves = forest.leaf_start[:-1] + ~forest.child[forest.node_start[:-1] + model.apply(X)]
    np.testing.assert_array_equal(
        np.bincount(leaves.ravel(), minlength=forest.leaf_start[-1]), forest.leaf_rows
    )
    assert not forest.leaf_rows.all()


@pytest.mark.parametrize("X", [[[1.0]], np.ones((300, 2)), np.full((5, 1), np.nan)])
def test_equal_rows_are_not_outliers(X):
    assert (scores_of(X) == -0.5).all()


def test_contamination_is_the_share_of_outliers_among_rows_with_weight():
    X = np.random.default_rng(0).normal(size=(500, 3))
    model = IsolationForest(contamination=0.1, random_state=0).fit(X)
    assert (model.predict(X) == -1).sum() == 50
    expected = model.decision_function(X)
    model.fit(np.vstack((X + 50, X)), sample_weight=np.arange(1000) >= 500)
    np.testing.assert_array_equal(model.decision_function(X), expected)


def test_a_heavy_row_is_drawn_more_often():
    X = np.arange(100.0)[:, None]
    model = IsolationForest(max_samples=20, random_state=0).fit(
        X, sample_weight=np.where(X[:, 0] < 50, 1000, 1)
    )
    assert model.score_samples([[25]]) > model.score_samples([[75]]) + 0.1


def test_sparse_input_and_threads_change_nothing():
    X = sparse.random_array((600, 5), density=0.4, random_state=0, format="csc")
    np.testing.assert_array_equal(scores_of(X, n_jobs=1), scores_of(X.toarray(), n_jobs=3))


def test_a_warm_start_keeps_its_trees():
    X = mixed_table()[0]
    model = IsolationForest(n_estimators=5, warm_start=True, random_state=0).fit(X)
    before = model.apply(X)
    after = model.set_params(n_estimators=8).fit(X).apply(X)
    assert after.shape == (300, 8)
    np.testing.assert_array_equal(after[:, :5], before)
    with pytest.raises(ValueError, match="larger or equal"):
        model.set_params(n_estimators=2).fit(X)
    with pytest.raises(ValueError, match="columns"):
        model.set_params(n_estimators=9).fit(X.drop(columns="size"))


def test_too_many_samples_are_capped_with_a_warning():
    with pytest.warns(UserWarning, match="max_samples"):
        assert IsolationForest(max_samples=50).fit(np.eye(4)).max_samples_ == 4


def test_fit_predict_takes_a_one_shot_stream():
    table = pa.table({"x": np.append(np.linspace(0, 1, 99), 50)})
    flags = IsolationForest(contamination=0.01, random_state=0).fit_predict(table.to_reader())
    assert flags.tolist() == [1] * 99 + [-1]
