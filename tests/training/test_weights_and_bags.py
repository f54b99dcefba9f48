import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_absolute_error, r2_score

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest.training.labelled import read_rows

X = np.random.default_rng(0).normal(size=(500, 4))
VALUES = 100 + X[:, 0]
RARE = (X[:, 0] > 1.5).astype(int)


def counts_of(model):
    return np.array([np.bincount(rows, minlength=len(X)) for rows in model.estimators_samples_])


def test_rows_that_every_tree_drew_have_no_estimate_and_no_part_in_the_score():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(3, oob_score=True, random_state=0).fit(X, VALUES)
    always_drawn = counts_of(model).all(axis=0)
    assert_array_equal(np.isnan(model.oob_prediction_), always_drawn)
    assert model.oob_score_ == r2_score(VALUES[~always_drawn], model.oob_prediction_[~always_drawn]) > 0.9


def test_estimates_come_from_the_trees_that_left_the_row_out():
    model = RandomForestRegressor(30, max_depth=2, oob_score=mean_absolute_error, random_state=0).fit(
        X, VALUES
    )
    counts, expected = counts_of(model), np.zeros(len(X))
    for leaves, drawn in zip(model.apply(X).T, counts, strict=True):
        expected += (
            (drawn == 0) * np.bincount(leaves, drawn * VALUES)[leaves] / np.bincount(leaves, drawn)[leaves]
        )
    expected /= (counts == 0).sum(axis=0)
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(mean_absolute_error(VALUES, expected))


def test_heavily_weighted_rare_rows_still_get_estimates():
    x = np.r_[np.arange(990.0), 2000 + np.arange(10.0)][:, None]
    model = RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0)
    model.fit(x, x[:, 0] > 1000)
    assert_array_equal(model.oob_decision_function_[-10:], [[0, 1]] * 10)


@pytest.mark.parametrize("n_kept", [2, 300])
@pytest.mark.parametrize("options", [{}, {"bootstrap": False}, {"replace": False}, {"min_samples_leaf": 0.1}])
def test_rows_of_zero_weight_are_as_if_absent(n_kept, options):
    kept = np.random.default_rng(1).permutation(len(X)) < n_kept
    weighted = RandomForestRegressor(5, random_state=0, **options).fit(X, np.where(kept, VALUES, 1e9), kept)
    absent = RandomForestRegressor(5, random_state=0, **options).fit(X[kept], VALUES[kept])
    assert_array_equal(weighted.model_.bins.edges, absent.model_.bins.edges)
    assert_array_equal(weighted.predict(X), absent.predict(X))


def test_a_class_of_zero_weight_shapes_neither_bins_nor_levels():
    table = pa.table({"x": [0.0, 1, 2, 10], "kind": list("azza"), "y": ["low", "void", "void", "high"]})
    tree = DecisionTreeClassifier(class_weight={"void": 0}).fit(table, "y")
    assert read_rows(tree, table, "y").schema.columns[1].levels == ("a",)
    assert tree.predict(pa.table({"x": [4.9, 5.1], "kind": list("aa")})).tolist() == ["low", "high"]


def test_the_scale_of_weights_does_not_change_the_number_of_draws():
    weights = np.random.default_rng(1).dirichlet(np.ones(len(X)))
    model = RandomForestRegressor(3, max_samples=0.5, random_state=0).fit(X, VALUES, weights)
    assert counts_of(model).sum(axis=1).tolist() == [250] * 3


def test_weights_are_chances_of_being_drawn():
    weights = np.tile([1.0, 3.0], 250)
    counts = counts_of(RandomForestRegressor(100, max_depth=1, random_state=0).fit(X, VALUES, weights))
    assert counts[:, 1::2].sum() / counts.sum() == pytest.approx(0.75, abs=0.015)


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"bootstrap": False, "class_weight": "balanced"}, 0.5),
        ({"bootstrap": False, "class_weight": "balanced_subsample"}, 0.5),
        ({"class_weight": "balanced_subsample"}, 0.5),
        ({"equal_class_draws": True}, 0.5),
        ({"bootstrap": False, "class_weight": {1: 3}}, 3 * RARE.sum() / (len(X) + 2 * RARE.sum())),
    ],
)
def test_class_weights_set_the_share_at_the_root(options, share):
    model = RandomForestClassifier(3, random_state=0, **options).fit(np.zeros_like(X), RARE)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(share)


def test_class_weights_of_many_outputs_multiply():
    y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    tree = DecisionTreeClassifier(class_weight=[{0: 1, 1: 2}, {0: 0, 1: 5}]).fit(np.zeros((4, 1)), y)
    assert_allclose(tree.predict_proba([[0]]), [[[1 / 3, 2 / 3]], [[0, 1]]])


@pytest.mark.parametrize(("max_samples", "n_rows"), [(None, 316), (0.2, 100), (500, 500)])
def test_without_replacement_no_row_repeats(max_samples, n_rows):
    model = RandomForestRegressor(4, replace=False, max_samples=max_samples, random_state=0).fit(X, VALUES)
    counts = counts_of(model)
    assert counts.max() == 1
    assert counts.sum(axis=1).tolist() == [n_rows] * 4


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize(("max_samples", "per_class"), [(1.0, RARE.sum()), (20, 10)])
def test_each_class_gives_equally_many_draws(replace, max_samples, per_class):
    model = RandomForestClassifier(4, equal_class_draws=True, replace=replace, max_samples=max_samples)
    for rows in model.set_params(random_state=0).fit(X, RARE).estimators_samples_:
        assert np.bincount(RARE[rows]).tolist() == [per_class] * 2


@pytest.mark.parametrize("replace", [True, False])
def test_groups_are_drawn_whole_so_that_copies_do_not_leak(replace):
    copies, noise = X[:100].repeat(5, axis=0), X[100:200, 0].repeat(5)
    model = RandomForestRegressor(40, oob_score=True, replace=replace, random_state=0)
    assert model.fit(copies, noise).oob_score_ > 0.9
    assert model.fit(copies, noise, groups=[f"site {row // 5}" for row in range(500)]).oob_score_ < 0.1
    assert not np.ptp(counts_of(model).reshape(40, 100, 5), axis=2).any()


def test_a_column_of_groups_is_no_feature():
    table = pa.table({"x": X[:, 0], "site": np.arange(500) // 5, "y": VALUES})
    named = RandomForestRegressor(3, random_state=0).fit(table, "y", groups="site")
    given = RandomForestRegressor(3, random_state=0).fit(X[:, :1], VALUES, groups=table["site"])
    assert_array_equal(named.predict(table), given.predict(X[:, :1]))


def test_a_balanced_tree_balances_counts_and_then_weighs():
    y = np.array([0] * 6 + [1] * 3)
    tree = DecisionTreeClassifier(class_weight="balanced").fit(np.ones((9, 1)), y, np.where(y, 3.0, 1.0))
    np.testing.assert_allclose(tree.predict_proba([[1.0]]), [[0.25, 0.75]])
