import pickle

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mixed_table import mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.inspection import partial_dependence

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table()
    return RandomForestRegressor(4, random_state=0).fit(X, y), X


def test_members_predict_and_number_nodes_as_the_forest_does(fitted):
    model, X = fitted
    assert_allclose(np.mean([tree.predict(X) for tree in model.estimators_], axis=0), model.predict(X))
    for tree, leaves in zip(model.estimators_, model.apply(X).T, strict=True):
        assert_array_equal(tree.apply(X), leaves)
        assert_array_equal(tree.tree_.value[leaves, 0, 0], tree.predict(X))


def test_decision_path_leads_from_each_root_to_the_leaf(fitted):
    model, X = fitted
    indicator, starts = model.decision_path(X)
    for index, tree in enumerate(model.estimators_):
        paths = indicator[:, starts[index] : starts[index + 1]]
        assert (paths != tree.decision_path(X)).nnz == 0
        for path, leaf in zip(paths.tolil().rows, tree.apply(X), strict=True):
            assert (path[0], path[-1]) == (0, leaf)
            assert np.isin(path[1:] - tree.tree_.children_left[path[:-1]], (0, 1)).all()


def test_a_threshold_on_a_category_cuts_the_list_of_levels():
    X = np.array(list("abcdef") * 20, object)[:, None]
    model = RandomForestRegressor(1, random_state=0).fit(X, np.isin(X[:, 0], ["b", "e"]) * 1.0)
    tree = model.estimators_[0]
    assert tree.tree_.threshold[0] == 3.5
    assert set(tree.levels_["x0"][4:]) == {"b", "e"}


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_inner_nodes_hold_what_their_rows_do(criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 3)).astype(np.float32), rng.integers(0, 3, 80)
    is_class = criterion in ("gini", "entropy")
    kind = RandomForestClassifier if is_class else RandomForestRegressor
    model = kind(1, criterion=criterion, bootstrap=False, max_depth=3, random_state=0).fit(X, y)
    nodes = model.estimators_[0].tree_
    plain = sklearn_tree.DecisionTreeClassifier if is_class else sklearn_tree.DecisionTreeRegressor
    assert_array_equal(nodes.apply(X), model.apply(X)[:, 0])
    for node, rows in enumerate(model.decision_path(X)[0].toarray().T):
        if y[rows > 0].any():
            root = plain(criterion=criterion, max_depth=1).fit(X, y, rows).tree_
            assert_allclose(nodes.impurity[node], root.impurity[0], atol=1e-6)
            assert_allclose(nodes.value[node], root.value[0])
        assert nodes.n_node_samples[node] == nodes.weighted_n_node_samples[node] == rows.sum()


def test_members_of_a_classifier_with_many_outputs():
    X, y = mixed_table()
    model = RandomForestClassifier(3, random_state=0).fit(X, np.column_stack([y > 2, np.digitize(y, [1, 3])]))
    for output, shares in enumerate(model.predict_proba(X)):
        assert_allclose(np.mean([tree.predict_proba(X)[output] for tree in model.estimators_], 0), shares)
    tree = model.estimators_[0]
    assert_array_equal(tree.predict(X), tree.tree_.value[tree.apply(X)].argmax(axis=2))


def test_scikit_learn_describes_a_member(fitted):
    model, _ = fitted
    tree, names = model.estimators_[0], model.schema_.feature_names
    root = names[tree.tree_.feature[0]]
    assert sklearn_tree.export_text(tree, feature_names=names).startswith(f"|--- {root} <= ")
    assert f'0 [label="{root} <= ' in sklearn_tree.export_graphviz(tree, feature_names=names)
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    assert root in sklearn_tree.plot_tree(tree, max_depth=1, feature_names=names, ax=axes)[0].get_text()


def test_members_leave_the_model_alone(fitted):
    model, X = fitted
    before = pickle.dumps(model)
    tree = pickle.loads(pickle.dumps(model.estimators_[1]))
    assert pickle.dumps(model) == before
    assert_array_equal(tree.apply(X), model.apply(X)[:, 1])
    assert type(clone(tree)) is sklearn_tree.DecisionTreeRegressor
    with pytest.raises(TypeError, match="belongs to a forest"):
        tree.fit(X, X["flag"])
    assert not hasattr(RandomForestRegressor(), "estimators_")


def test_a_single_tree_stands_in_for_scikit_learns():
    X, y = mixed_table()
    model = DecisionTreeClassifier(max_depth=2).fit(X, np.where(y > 2, "high", "low"))
    assert "class: high" in sklearn_tree.export_text(model)
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    assert "samples = 300" in sklearn_tree.plot_tree(model, filled=True, ax=axes)[0].get_text()
    assert_array_equal(model.decision_path(X).sum(axis=0).A1, model.tree_.n_node_samples)


@pytest.mark.parametrize(("column", "grid"), [("shop", ["a", "b", "unseen"]), ("size", [-1, np.nan, 1])])
def test_partial_dependence_of_a_single_tree_knows_levels_and_missing_values(column, grid):
    X, y = mixed_table()
    X = X[["when", column]].assign(when=X["when"].max())
    model = DecisionTreeRegressor().fit(X, y)
    options = {
        "custom_values": {column: grid},
        "categorical_features": ["shop"] if column == "shop" else None,
    }
    expected = [model.predict(X[:1].assign(**{column: value}))[0] for value in grid]
    for estimator in model, model.estimators_[0]:
        assert_allclose(partial_dependence(estimator, X, [column], **options).average[0], expected)


@pytest.mark.parametrize("kind", [RandomForestRegressor, DecisionTreeRegressor])
def test_scikit_learn_is_never_asked_to_encode_a_category_again(kind):
    X = np.column_stack([np.arange(60) % 6, np.arange(60) % 7]) * 1.0
    model = kind(categorical_features=[0], random_state=0).fit(X, X[:, 0] % 2 + X[:, 1])
    exported = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert_allclose(exported.predict(model.to_sklearn_encoder().transform(X)), model.predict(X))
    for estimator in exported, model.estimators_[0]:
        assert estimator.get_params().get("categorical_features") is None
