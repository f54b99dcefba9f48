"""Each option has the effect that it names."""

import inspect
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

import fastforest
from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

NAMES = [
    family + task
    for family in ("RandomForest", "ExtraTrees", "DecisionTree")
    for task in ("Classifier", "Regressor")
]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6)).astype(np.float32)
VALUES = X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=200)
CLASSES = np.digitize(VALUES, [0, 1.5])


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_are_those_of_scikit_learn_and_all_are_documented(name):
    ours, theirs = getattr(fastforest, name), getattr(tree if "Decision" in name else ensemble, name)
    assert theirs().get_params().items() <= ours().get_params().items()
    for parameter, default in ours().get_params().items():
        assert parameter in ours._parameter_constraints
        entry = inspect.getdoc(ours).partition(f"\n{parameter} : ")[2]
        assert entry.partition("\n    ")[0].endswith(f"default={default!r}")


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [-5, 2**62, 7],
        [3.0, -1.0],
        ["b", "", "é"],
        [b"y", b"n"],
        [date(2020, 1, 2), date(1999, 1, 1)],
        np.array(["2020-01-02", "1999-01-01"], "datetime64[s]"),
        np.array([2**64 - 1, 0], np.uint64),
        ["only"],
        np.arange(300),
    ],
    ids=lambda labels: repr(labels[0]),
)
def test_labels_of_any_type_come_back_unchanged(labels):
    y = np.repeat(labels, 2)
    x = np.arange(len(y))[:, None]
    model = RandomForestClassifier(2, bootstrap=False, class_weight={y[0]: 2}).fit(x, y)
    assert_array_equal(model.predict(x), y, strict=True)
    assert_array_equal(model.classes_, np.unique(y), strict=True)


@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical, pa.array])
def test_labels_may_come_in_any_container(wrap):
    labels = ["b", "a", "a", "b"]
    assert DecisionTreeClassifier().fit(X[:4], wrap(labels)).predict(X[:4]).tolist() == labels


@pytest.mark.parametrize(
    "y", [CLASSES > 0, CLASSES, np.c_[CLASSES, CLASSES > 1]], ids=["two", "three", "outputs"]
)
def test_hard_voting_counts_each_trees_majority(y):
    model = RandomForestClassifier(15, max_depth=3, voting="hard", random_state=0).fit(X, y)
    shares = model.predict_proba(X) if y.ndim == 2 else [model.predict_proba(X)]
    for labels, output_shares in zip(y.reshape(len(y), -1).T.astype(int), shares, strict=True):
        votes = np.zeros_like(output_shares)
        for leaves, rows in zip(model.apply(X).T, model.estimators_samples_, strict=True):
            counts = np.zeros((leaves.max() + 1, votes.shape[1]))
            np.add.at(counts, (leaves[rows], labels[rows]), 1)
            votes[np.arange(len(X)), counts.argmax(axis=1)[leaves]] += 1
        assert_allclose(output_shares, votes / 15, atol=1e-15)


@pytest.mark.parametrize(
    ("options", "groups"),
    [({"voting": "hard", "equal_class_draws": True}, None), ({"replace": False}, np.arange(200) // 4)],
)
def test_votes_and_bags_survive_a_model_file(options, groups, tmp_path):
    model = RandomForestClassifier(5, max_depth=3, **options).fit(X, CLASSES, groups=groups)
    model.save(tmp_path / "model", keep_rows=True)
    loaded = fastforest.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)


def test_a_forest_is_a_sequence_of_its_trees():
    model = RandomForestRegressor(3, random_state=0)
    assert model
    assert len(model.fit(X, VALUES)) == 3
    assert model[-1] is model.estimators_[2]
    assert_allclose(np.mean([member.predict(X) for member in model], axis=0), model.predict(X))


def test_friedman_mse_is_squared_error():
    with pytest.warns(FutureWarning, match="squared_error"):
        model = DecisionTreeRegressor(criterion="friedman_mse", max_depth=3, random_state=0)
    plain = DecisionTreeRegressor(max_depth=3, random_state=0)
    assert_array_equal(model.fit(X, VALUES).tree_.impurity, plain.fit(X, VALUES).tree_.impurity)


def test_integers_that_a_float_would_merge_stay_apart_beside_a_float_column():
    frame = pd.DataFrame({"id": [2**53, 2**53 + 1], "x": [0.5, 0.5]})
    assert DecisionTreeClassifier().fit(frame, [0, 1]).predict(frame).tolist() == [0, 1]


def test_each_tree_keeps_to_its_own_subset_of_features():
    forest = RandomForestRegressor(20, max_features_per_tree=2, random_state=0).fit(X, VALUES).model_.forest
    trees = [forest.select(number, number + 1) for number in range(20)]
    subsets = {frozenset(one.feature_code[one.child > 0] // 2) for one in trees}
    assert set(map(len, subsets)) == {2}
    assert set().union(*subsets) == set(range(6))


def test_extra_trees_cut_evenly_in_raw_values():
    x = np.geomspace(1, 1000, 1000)[:, None]
    model = ExtraTreesRegressor(400, max_depth=1, random_state=0).fit(x, x[:, 0])
    leaves = model.apply([[1], [250], [750]])
    assert_allclose((leaves[1:] != leaves[0]).mean(axis=1), [0.25, 0.75], atol=0.07)


def test_a_random_splitter_is_one_extra_tree():
    single = DecisionTreeRegressor(splitter="random", max_depth=4, random_state=0).fit(X, VALUES)
    forest = ExtraTreesRegressor(1, max_depth=4, random_state=0).fit(X, VALUES)
    assert_array_equal(single.apply(X), forest.apply(X)[:, 0])
    assert (forest.estimator_.splitter, forest.estimator_.max_depth) == ("random", 4)


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 9},
        {"min_weight_fraction_leaf": 0.07},
        {"min_impurity_decrease": 0.03},
        {"max_leaf_nodes": 11},
        {"ccp_alpha": 0.03},
        {"criterion": "poisson", "min_samples_leaf": 9},
        {"criterion": "absolute_error", "max_depth": 2},
    ],
    ids=str,
)
def test_a_small_tree_is_the_one_that_scikit_learn_grows(options):
    # So few values that each has a bucket of its own, which makes the search exact.
    x, y, weights = np.round(3 * X), np.abs(VALUES), np.random.default_rng(1).uniform(1, 2, len(X))
    ours = DecisionTreeRegressor(random_state=0, **options).fit(x, y, weights)
    theirs = tree.DecisionTreeRegressor(random_state=0, **options).fit(x, y, weights)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict(x), theirs.predict(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        ("DecisionTreeRegressor", "squared_error"),
        ("DecisionTreeRegressor", "absolute_error"),
        ("DecisionTreeClassifier", "gini"),
    ],
)
def test_the_pruning_path_is_that_of_scikit_learn(name, criterion):
    data = np.round(3 * X), CLASSES if criterion == "gini" else VALUES, 1e6 * (2 + np.sin(np.arange(len(X))))
    ours, theirs = (
        getattr(library, name)(
            criterion=criterion, max_depth=2 + (criterion != "absolute_error"), random_state=0
        ).cost_complexity_pruning_path(*data)
        for library in (fastforest, tree)
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-4)
    assert_allclose(ours.impurities, theirs.impurities, rtol=1e-4)


def test_each_value_on_the_pruning_path_prunes_its_branch():
    model = DecisionTreeRegressor(min_samples_leaf=2, random_state=0)
    path = model.cost_complexity_pruning_path(X, VALUES)
    fits = (model.set_params(ccp_alpha=alpha).fit(X, VALUES) for alpha in path.ccp_alphas)
    assert_allclose([np.mean((fit.predict(X) - VALUES) ** 2) for fit in fits], path.impurities, rtol=1e-5)
    assert model.get_n_leaves() == 1
    assert model.cost_complexity_pruning_path(X, 0 * VALUES).ccp_alphas.tolist() == [0]


@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_constraints_hold(direction):
    named = pd.DataFrame(X).add_prefix("x")
    moved = named.assign(x1=named["x1"] + 0.5)
    model = RandomForestClassifier(10, monotonic_cst={"x1": direction}, random_state=0).fit(named, VALUES > 1)
    change = direction * (model.predict_proba(moved) - model.predict_proba(named))[:, 1]
    assert change.min() >= 0
    assert change.max() > 0


def test_verbose_shows_progress_and_time_left(capsys):
    RandomForestRegressor(7).fit(X, VALUES)
    assert capsys.readouterr() == ("", "")
    RandomForestRegressor(7, verbose=1).fit(X, VALUES)
    shown = capsys.readouterr()
    assert not shown.out
    assert "7/7" in shown.err
    assert "<00:00" in shown.err


def test_a_refit_keeps_nothing_of_the_earlier_fit():
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(
        pd.DataFrame(X).add_prefix("x"), VALUES
    )
    model.set_params(oob_score=False).fit(X, VALUES)
    assert not {"oob_score_", "oob_prediction_", "feature_names_in_"} & set(dir(model))
