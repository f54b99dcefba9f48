import numpy as np
import pandas as pd
import pytest
from mixed_table import mixed_table
from numpy.testing import assert_allclose
from sklearn import inspection as reference

import fastforest as ff
from fastforest.inspection import partial_dependence

X, Y = mixed_table(120)


@pytest.fixture(scope="module")
def model():
    return ff.RandomForestRegressor(5, random_state=0, time_parts=False).fit(X, Y)


@pytest.mark.parametrize("name", ["size", "shop", "when", "flag"])
def test_curves_are_the_predictions_with_the_column_set(model, name):
    found = partial_dependence(model, X, name, n_points=6, individual=True)
    expected = np.column_stack([model.predict(X.assign(**{name: value})) for value in found.grid[0]])
    assert pd.isna(found.grid[0]).tolist() == [False] * (len(found.grid[0]) - 1) + [True]
    assert_allclose(found.individual, expected)
    assert_allclose(found.average, expected.mean(axis=0))


def test_two_columns_of_a_classifier_on_a_given_grid():
    model = ff.RandomForestClassifier(5, random_state=0).fit(X, np.digitize(Y, [1, 2]))
    grid = {"shop": ["e", "a", None], "size": [1, -1]}
    found = partial_dependence(model, X, ["shop", "size"], grid=grid)
    expected = [
        [model.predict_proba(X.assign(shop=a, size=b)).mean(0) for b in grid["size"]] for a in grid["shop"]
    ]
    assert (found.output_names, found.individual, found.grid[0].tolist()) == (
        ["0", "1", "2"],
        None,
        grid["shop"],
    )
    assert_allclose(found.average, expected)


def test_it_equals_scikit_learns():
    rows = np.random.default_rng(0).random((80, 3))
    model = ff.RandomForestRegressor(5, random_state=0).fit(rows, rows[:, 0] * rows[:, 2])
    theirs = reference.partial_dependence(model, rows, [0, 2], grid_resolution=4, method="brute")
    ours = partial_dependence(model, rows, [0, 2], grid=dict(zip([0, 2], theirs.grid_values, strict=True)))
    assert_allclose(ours.average, theirs.average[0])


def test_rows_are_sampled(model):
    assert partial_dependence(model, X, 0, max_rows=7, n_points=3, individual=True).individual.shape[0] == 7


@pytest.mark.parametrize(
    ("columns", "grid", "message"),
    [
        ([0, "size"], None, "two different"),
        (0, {1: ["a"]}, "not among"),
        (0, {0: []}, "at least one"),
        ("shop", {"shop": ["a", None, "new"]}, "has 'new' for 'shop', but the model knows no such level"),
    ],
)
def test_refusals(model, columns, grid, message):
    with pytest.raises(ValueError, match=message):
        partial_dependence(model, X, columns, grid=grid)


def test_a_given_level_is_not_passed_off_as_the_rare_ones():
    rows = {"shop": ["a", "b"] * 100 + [f"once {number}" for number in range(200)]}
    model = ff.RandomForestRegressor(2, random_state=0).fit(rows, [0, 1] * 100 + [2] * 200)
    grid = ["a", "(rare levels)"]
    found = partial_dependence(model, rows, "shop", grid={"shop": grid})
    assert (found.grid[0].tolist(), found.average.tolist()) == (grid, [0, 2])
    with pytest.raises(ValueError, match="no such level"):
        partial_dependence(model, rows, "shop", grid={"shop": ["new"]})


def test_a_causal_forest_gives_effects_and_an_isolation_forest_nothing():
    rows = np.random.default_rng(0).random((400, 3))
    treated = rows[:, 2] > 0.5
    model = ff.CausalForest(20, random_state=0).fit(rows[:, :2], rows[:, 0] * treated, treatment=treated)
    found = partial_dependence(model, rows[:, :2], 0, grid={0: [0.2, 0.8]})
    assert_allclose(found.average, [model.predict(rows[:, :2] * [0, 1] + [x, 0]).mean() for x in (0.2, 0.8)])
    assert ">effect</text>" in model.report(rows[:, :2]).html
    with pytest.raises(TypeError, match="not IsolationForest"):
        partial_dependence(ff.IsolationForest(n_estimators=2).fit(rows), rows, 0)
