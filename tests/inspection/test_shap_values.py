import tracemalloc
import weakref
from itertools import combinations
from math import comb

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from mixed_table import mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest.inspection import shap_values
from fastforest.model.workers import count_workers


def expected_given(nodes, columns, row, known, node=0):
    """Follow the row at splits on known columns, and weigh both branches at the others."""
    left, right = nodes.children_left[node], nodes.children_right[node]
    if left < 0:
        return nodes.value[node].ravel()
    if columns[nodes.feature[node]] in known:
        value = row[nodes.feature[node]]
        goes_left = nodes.missing_go_to_left[node] if np.isnan(value) else value <= nodes.threshold[node]
        return expected_given(nodes, columns, row, known, left if goes_left else right)
    weight = nodes.weighted_n_node_samples
    return (
        sum(weight[k] * expected_given(nodes, columns, row, known, k) for k in (left, right)) / weight[node]
    )


def brute_force(model, X):
    encoder, n = model.to_sklearn_encoder(), model.n_features_in_
    trees, columns = [tree.tree_ for tree in model.to_sklearn().estimators_], encoder.source_columns_
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    for row in encoder.transform(X):
        worth = {
            s: np.mean([expected_given(nodes, columns, row, s) for nodes in trees], axis=0) for s in subsets
        }
        yield [
            sum((worth[s | {i}] - worth[s]) / (n * comb(n - 1, len(s))) for s in subsets if i not in s)
            for i in range(n)
        ]


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_equals_brute_force_with_categories_times_and_missing_values(kind):
    X, y = mixed_table(60)
    model = kind(3, max_features=2, random_state=0).fit(X, np.digitize(y, [1, 3]), np.arange(60) + 0.5)
    rows = mixed_table(11, seed=1)[0].replace({"shop": {"a": "unseen"}})
    result, expected = shap_values(model, rows), np.array(list(brute_force(model, rows)))
    assert result.feature_names == list(X)
    assert_allclose(result.values.reshape(expected.shape), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (RandomForestRegressor, lambda y: y),
        (RandomForestRegressor, lambda y: np.column_stack([y, y**2])),
        (RandomForestClassifier, lambda y: y > 0),
        (RandomForestClassifier, lambda y: y.argsort().argsort() // 5),
    ],
)
def test_equals_the_shap_package(kind, target):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20)).astype(np.float32)
    y = target(X[:, 0] * X[:, 1] + X[:, 2])
    X[rng.random(X.shape) < 0.05] = np.nan
    model = kind(9, random_state=0).fit(X, y)
    result, expected = shap_values(model, X[:70]), shap.TreeExplainer(model.to_sklearn())(X[:70])
    assert (result.values.shape, result.base_values.shape) == (
        expected.values.shape,
        expected.base_values.shape,
    )
    assert_allclose(result.values, expected.values, atol=1e-12)
    assert_allclose(result.base_values, expected.base_values, atol=1e-12)
    assert_array_equal(shap.Explanation(**vars(result))[0].values, result.values[0])


def test_a_tree_with_150_columns_on_one_path():
    X = np.eye(151, 150)
    model = DecisionTreeRegressor().fit(X, np.random.default_rng(0).normal(size=151))
    result = shap_values(model, X)
    assert model.get_depth() == 150
    assert_allclose(result.base_values + result.values.sum(axis=1), model.predict(X), atol=1e-12, rtol=0)


def test_memory_grows_only_in_proportion_to_depth():
    X = np.eye(601, 600)
    model = DecisionTreeRegressor().fit(X, np.random.default_rng(0).normal(size=601))
    assert model.get_depth() == 600
    shap_values(model, X[:2])  # so that loading the kernel is not counted
    tracemalloc.start()
    result = shap_values(model, X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000 * 600 * count_workers(model.n_jobs)
    assert_allclose(result.base_values + result.values.sum(axis=1), model.predict(X[:2]), atol=1e-10)


@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_data_is_a_copy_of_the_rows(contain):
    X = np.random.default_rng(0).normal(size=(30, 3)).clip(0)
    data = shap_values(DecisionTreeRegressor().fit(X, X[:, 0]), contain(X)).data
    assert_array_equal(data, X)
    assert not np.shares_memory(data, X)


def test_the_shap_package_plots_every_kind_of_column():
    plt.switch_backend("Agg")
    X, y = mixed_table(60)
    result = shap_values(RandomForestRegressor(3, random_state=0).fit(X, y), X)
    assert result.data.shape == X.shape
    explanation = shap.Explanation(**vars(result))
    for name in X:
        shap.plots.scatter(explanation[:, name], color=explanation, show=False)
    plt.close("all")


def test_a_large_offset_costs_no_precision():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X.sum(axis=1)
    values = [
        shap_values(DecisionTreeRegressor(random_state=0).fit(X, y.round() + k), X).values for k in (0, 2**40)
    ]
    assert_allclose(*values, atol=1e-12)


def test_neither_threads_nor_batches_change_a_bit(monkeypatch):
    X, y = mixed_table()
    model = RandomForestRegressor(20, random_state=0, n_jobs=1).fit(X, y)
    values = shap_values(model, X).values
    assert_array_equal(shap_values(model.set_params(n_jobs=2), X[7:8]).values, values[7:8])
    monkeypatch.setattr("fastforest.engine.explaining.explainer._CELLS_PER_WORKER", 1)
    assert_array_equal(shap_values(model, X).values, values)


@pytest.mark.parametrize("n_classes", [2, 5, 40])
def test_a_row_alone_gets_the_bits_that_it_gets_in_a_batch(n_classes):
    # Deep trees on many columns need more than one vector of points.
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 30)), rng.integers(n_classes, size=2000)
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    assert max(tree.get_depth() for tree in model) > 16
    alone = [shap_values(model, row[None]).values[0] for row in X[:5]]
    assert_array_equal(alone, shap_values(model, X[:5]).values)


def test_a_refit_is_explained_anew_and_frees_the_old_trees():
    X, y = mixed_table()
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    values, old = shap_values(model, X).values, weakref.ref(model.model_.forest)
    assert_allclose(shap_values(model.fit(X, 2 * y), X).values, 2 * values, atol=1e-12)
    assert old() is None


def test_outputs_are_named():
    X, y = mixed_table()
    model = RandomForestClassifier(3).fit(X, pd.DataFrame({"high": y > 2, "low": y < 1}))
    result = shap_values(model, X)
    assert result.output_names == ["high = False", "high = True", "low = False", "low = True"]
    assert_allclose(
        result.base_values + result.values.sum(axis=1), np.hstack(model.predict_proba(X)), atol=1e-13
    )


def test_a_tree_without_splits_credits_nothing():
    result = shap_values(RandomForestRegressor(2).fit([[0], [1]], [3, 3]), [[5]])
    assert (result.values.tolist(), result.base_values.tolist()) == ([[0]], [3])


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="Expected a fitted fastforest classifier or regressor"):
        shap_values(ensemble.RandomForestRegressor(), [[0]])
    with pytest.raises(NotFittedError):
        shap_values(RandomForestRegressor(), [[0]])


def test_sparse_rows_are_explained_as_dense_ones():
    X = sparse.random_array((50, 30), density=0.2, format="csr", random_state=0)
    model = RandomForestRegressor(3).fit(X.toarray(), X.sum(axis=1))
    assert_array_equal(shap_values(model, X).values, shap_values(model, X.toarray()).values)
