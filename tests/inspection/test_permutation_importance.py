import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.inspection import permutation_importance as reference
from sklearn.metrics import r2_score

from fastforest import RandomForestClassifier, RandomForestRegressor, load
from fastforest.inspection import permutation, permutation_importance
from tests.mixed_table import mixed_table

X, Y = mixed_table()
X_NEW, Y_NEW = mixed_table(seed=1)
TARGETS = {
    "number": lambda y: y,
    "numbers": lambda y: np.column_stack([y, y**2]),
    "two": lambda y: np.where(y > 2, "high", "low"),
    "three": lambda y: np.digitize(y, [1, 2.5]),
}


def fitted(kind="number", **parameters):
    forest = RandomForestRegressor if kind.startswith("number") else RandomForestClassifier
    return forest(15, random_state=0, **parameters).fit(X, TARGETS[kind](Y))


def shuffled(frame, columns, donors):
    return frame.assign(**{name: frame[name].to_numpy()[donors] for name in columns})


@pytest.mark.parametrize(
    ("kind", "scoring"),
    [
        ("number", None),
        ("number", "neg_mean_absolute_error"),
        ("number", "neg_median_absolute_error"),
        ("numbers", "r2"),
        ("numbers", "neg_root_mean_squared_error"),
        ("two", "roc_auc"),
        ("three", None),
        ("three", "f1_macro"),
        ("three", "neg_log_loss"),
    ],
)
def test_equals_scikit_learn(kind, scoring):
    model, y = fitted(kind), TARGETS[kind](Y_NEW)
    options = {"scoring": scoring, "n_repeats": 2, "random_state": 3, "sample_weight": np.arange(300) % 3}
    ours, theirs = (measure(model, X_NEW, y, **options) for measure in (permutation_importance, reference))
    assert ours.names == list(X.columns)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-9)


def test_groups_move_together_and_may_overlap():
    model, groups = fitted(), {"a": ["size", "when"], "b": [0, "shop"]}
    result = permutation_importance(model, X_NEW, Y_NEW, groups=groups, n_repeats=1, random_state=0)
    donors = permutation._shuffles(300, 1, 0)[:, 0]
    columns = ["size", "when"], ["size", "shop"], ["flag"]
    scores = np.array([model.score(shuffled(X_NEW, names, donors), Y_NEW) for names in columns])
    assert result.names == ["a", "b", "flag"]
    np.testing.assert_allclose(result.importances_mean, model.score(X_NEW, Y_NEW) - scores)
    assert permutation_importance(model, X, Y, groups=[[1, 0]]).names == ["shop + size", "when", "flag"]


def test_out_of_bag_uses_only_trees_that_left_the_row_out():
    model = fitted()
    is_out = np.array([~np.isin(np.arange(300), rows) for rows in model.estimators_samples_])
    counted = is_out.any(axis=0)

    def score(frame):
        forest, nodes = model.model_.forest, model.apply(frame).T + model.model_.forest.node_start[:-1, None]
        values = forest.value[forest.leaf_start[:-1, None] + ~forest.child[nodes]]
        return r2_score(Y[counted], (values * is_out).sum(axis=0)[counted] / is_out.sum(axis=0)[counted])

    donors = permutation._shuffles(300, 1, 0)[:, 0]
    result = permutation_importance(model, X, Y, oob=True, n_repeats=1, random_state=0)
    expected = [score(X) - score(shuffled(X, [name], donors)) for name in X]
    np.testing.assert_allclose(result.importances_mean, expected)


def test_an_identifier_has_no_importance_out_of_bag():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=1500), "id": rng.permutation(1500), "same": 1.0})
    y = frame["x"] + rng.normal(size=1500)
    model = RandomForestRegressor(40, random_state=0).fit(frame, y)
    out_of_bag = permutation_importance(model, frame, y, oob=True, random_state=0).importances_mean
    assert permutation_importance(model, frame, y, random_state=0).importances_mean[1] > 0.2
    assert abs(out_of_bag[1]) < 0.04
    assert out_of_bag[0] > 0.5
    assert out_of_bag[2] == 0


@pytest.mark.parametrize("oob", [False, True])
def test_passes_and_threads_change_nothing(monkeypatch, oob):
    model, y = fitted("three", n_jobs=2), TARGETS["three"](Y)
    expected = permutation_importance(model, X, y, oob=oob, random_state=0).importances
    monkeypatch.setattr(permutation, "_CHANGES_PER_PASS", 2000)
    monkeypatch.setattr("fastforest.training.out_of_bag.BAG_CELLS", 1200)
    result = permutation_importance(model.set_params(n_jobs=1), X, y, oob=oob, random_state=0)
    np.testing.assert_array_equal(result.importances, expected)


def test_files_and_streams_give_the_frame_s_result(tmp_path):
    labels = pd.Series(TARGETS["two"](Y)).mask(np.arange(300) % 50 == 0)
    frame = X.drop(columns="size").assign(label=labels, w=np.arange(300) % 4)
    model = RandomForestClassifier(15, drop_missing_target=True).fit(frame, "label", "w")
    model.save(tmp_path / "model.forest", keep_rows=True)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    options = {"oob": True, "random_state": 0}
    expected = permutation_importance(model, frame, labels, sample_weight=frame["w"], **options).importances
    for rows in (tmp_path / "rows.csv", pa.Table.from_pandas(frame).to_reader(), frame.iloc[:, ::-1]):
        result = permutation_importance(
            load(tmp_path / "model.forest"), rows, "label", sample_weight="w", **options
        )
        np.testing.assert_array_equal(result.importances, expected)


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (X[:200], Y[:200], "X has 200 rows"),
        (X_NEW, Y_NEW, "X differs"),
        (X[::-1], Y[::-1], "X differs"),
        (X.assign(flag=X["flag"].fillna(1, limit=1)), Y, "X differs"),
        (X, Y + 1, "y differs"),
    ],
)
def test_out_of_bag_refuses_other_rows(rows, y, message):
    with pytest.raises(ValueError, match=message):
        permutation_importance(fitted(), rows, y, oob=True)


def test_a_large_table_is_recognised_by_spaced_rows(monkeypatch):
    monkeypatch.setattr("fastforest.training.rows._MOST_CELLS", 100)
    model = fitted()
    assert permutation_importance(model, X, Y, oob=True).importances_mean[0] > 0
    with pytest.raises(ValueError, match="X differs"):
        permutation_importance(model, X[::-1], Y, oob=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"a": ["sise"]}}, "'sise'"),
        ({"groups": ["size", "shop"]}, "list of one or more columns"),
        ({"groups": [[]]}, "list of one or more columns"),
        ({"groups": "size"}, "dict or a list"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"scoring": r2_score}, "make_scorer"),
        ({"scoring": ["r2"]}, "one scorer"),
        ({"scoring": "r3"}, "r3"),
        ({"sample_weight": [1, 2]}, "inconsistent numbers"),
        ({"oob": True}, "bootstrap=True"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        permutation_importance(fitted(bootstrap=False), X, Y, **options)


def test_unseen_labels_are_wrong_and_foreign_ones_refused():
    model, y = fitted("three"), np.digitize(Y_NEW, [1, 2.5, 4])
    ours, theirs = (
        f(model, X_NEW, y, n_repeats=1, random_state=0) for f in (permutation_importance, reference)
    )
    np.testing.assert_allclose(ours.importances, theirs.importances, atol=1e-12)
    with pytest.raises(ValueError, match="none of the model's classes"):
        permutation_importance(model, X_NEW, y.astype(str))
