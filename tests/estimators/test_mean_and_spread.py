"""The criterion that also counts differences in spread."""

import numpy as np
import pytest
from scipy import sparse

from fastforest import DecisionTreeRegressor, RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.integers(-8, 9, size=(6000, 12)) / 4
y = X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) / 3


def gain(goes_left, y, weights):
    distance = 2 * abs(y - np.average(y, weights=weights))
    sides = goes_left, ~goes_left
    gaps = [np.diff([np.average(v[side], weights=weights[side]) for side in sides]) for v in (y, distance)]
    return np.square(gaps).sum() * np.prod([weights[side].sum() for side in sides])


@pytest.mark.parametrize("seed", range(5))
def test_a_stump_takes_the_best_cut_and_predicts_means(seed):
    rows, target = X[seed::15], 1e6 + y[seed::15]
    weights = np.random.default_rng(seed).integers(1, 4, len(rows))
    stump = DecisionTreeRegressor(criterion="mean_and_spread", max_depth=1).fit(rows, target, weights)
    best = max(gain(column <= cut, target, weights) for column in rows.T for cut in np.unique(column)[:-1])
    left = stump.apply(rows) == 1
    assert gain(left, target, weights) == pytest.approx(best, rel=1e-4)
    assert stump.predict(rows[left]) == pytest.approx(np.average(target[left], weights=weights[left]), 1e-12)


def test_a_product_is_found_where_squared_error_misses_it():
    plain, spread = (
        RandomForestRegressor(10, criterion=name, random_state=0).fit(X[:5000], y[:5000])
        for name in ("squared_error", "mean_and_spread")
    )
    assert spread.score(X[5000:], y[5000:]) > plain.score(X[5000:], y[5000:]) + 0.1


def test_small_nodes_are_cut_by_squared_error():
    plain, spread = (
        DecisionTreeRegressor(criterion=name, random_state=0).fit(X[:199], y[:199]).predict(X)
        for name in ("squared_error", "mean_and_spread")
    )
    assert np.array_equal(plain, spread)


def test_sparse_rows_give_the_same_tree():
    rows, tree = (
        X * (abs(X) > 1.5),
        DecisionTreeRegressor(criterion="mean_and_spread", max_depth=3, random_state=0),
    )
    assert np.array_equal(tree.fit(rows, y).predict(X), tree.fit(sparse.csr_array(rows), y).predict(X))


def test_exports_have_a_criterion_that_scikit_learn_knows():
    tree = DecisionTreeRegressor(criterion="mean_and_spread", max_depth=3).fit(X, y)
    exported = tree.to_sklearn()
    assert exported.criterion == "squared_error"
    assert exported.tree_.impurity[0] == pytest.approx(y.var())


def test_many_outputs_and_a_pruning_path_are_refused():
    tree = DecisionTreeRegressor(criterion="mean_and_spread")
    with pytest.raises(ValueError, match="needs one output, but y has 2"):
        tree.fit(X, X[:, :2])
    with pytest.raises(ValueError, match="no pruning path"):
        tree.cost_complexity_pruning_path(X, y)
