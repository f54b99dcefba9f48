import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mixed_table import mixed_table
from scipy import sparse

import fastforest as ff
from fastforest.inspection import InputWarning, check_input

NEW = mixed_table(1000, seed=1)[0]


@pytest.fixture(scope="module")
def model():
    return ff.RandomForestRegressor(10, random_state=0).fit(*mixed_table(3000))


def row_of(check, name):
    return next(row for row in check.table.to_pylist() if row["column"] == name)


@pytest.mark.parametrize("n_rows", [1, 5, 40, 300, 20_000])
def test_rows_from_the_same_source_raise_nothing(model, n_rows):
    for seed in range(1, 4):
        rows = mixed_table(n_rows, seed)[0].sort_values("size")
        assert check_input(model, rows).drifted == []
        with warnings.catch_warnings(action="error"):
            list(model.predict_batches(rows))


@pytest.mark.parametrize(
    ("name", "cells", "problem"),
    [
        ("size", None, "missing values"),
        ("size", NEW["size"] / 100, "shifted"),
        ("shop", NEW["shop"] + "2", "unseen levels"),
        ("shop", NEW["shop"].where(NEW["shop"].isna(), "c"), "shifted"),
        ("when", NEW["when"] + pd.Timedelta(days=90), "shifted"),
        ("flag", np.nan, "missing values"),
    ],
)
def test_a_change_is_named_and_warned_of_once(model, name, cells, problem):
    rows = NEW.assign(**{name: cells})
    check = check_input(model, rows)
    assert (check.drifted, row_of(check, name)["problem"]) == ([name], problem)
    assert 0 < check.score <= row_of(check, name)["importance"]
    with pytest.warns(InputWarning, match=repr(name)) as caught:
        list(model.predict_batches(rows))
    assert len(caught) == 1


def test_unseen_levels_are_told_from_missing_values(model):
    shops = ["a"] * 500 + ["new"] * 300 + ["other"] * 100 + [None] * 50 + ["NA"] * 50
    row = row_of(check_input(model, NEW.assign(shop=shops)), "shop")
    assert (row["unseen"], row["missing"], row["unseen_levels"]) == (0.4, 0.1, ["new", "other"])


def test_many_rare_levels_are_expected():
    codes = np.random.default_rng(0).zipf(1.2, 4000)
    X = pd.DataFrame({"user": codes.astype(str)})
    check = check_input(ff.RandomForestRegressor(5, random_state=0).fit(X[:2000], codes[:2000] % 2), X[2000:])
    assert check.drifted == []


def test_sparse_rows():
    X = sparse.random_array((2000, 40), density=0.03, format="csr", random_state=0)
    model = ff.RandomForestRegressor(5, random_state=0).fit(X[:1000], X[:1000].sum(axis=1))
    changed = X[1000:].toarray()
    changed[:, 7] = 1
    assert (check_input(model, X[1000:]).drifted, check_input(model, changed).drifted) == ([], ["x7"])


def test_the_profile_is_coarse_and_leaves_out_unsplit_columns():
    X = np.random.default_rng(0).random((103, 3))
    X[0, 1] = np.nan
    profile = ff.DecisionTreeRegressor(max_depth=1).fit(X, X[:, 1] > 0.5).model_.profile
    assert profile.features.tolist() == [1]
    assert not (profile.counts % 5).any()


def test_saved_models(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = ff.load(tmp_path / "m")
    assert check_input(loaded, NEW).table.equals(check_input(model, NEW).table)
    profile = replace(loaded.model_.profile, features=loaded.model_.profile.features + 99)
    loaded.fit_ = replace(loaded.fit_, model=replace(loaded.model_, profile=profile))
    loaded.save(tmp_path / "m")
    with pytest.raises(ValueError, match=r"damaged.*profile"):
        ff.load(tmp_path / "m")
    with pytest.raises(ValueError, match="fit it again"):
        check_input(ff.load(Path(__file__).parents[1] / "io/version_1/forest_regressor.forest"), NEW)


def test_forests_without_a_target():
    model = ff.UnsupervisedForest(n_estimators=5, random_state=0).fit(mixed_table(1000)[0])
    assert check_input(model, NEW.assign(size=NEW["size"] + 2)).drifted == ["size"]
    with pytest.raises(ValueError, match="isolation forest never"):
        check_input(ff.IsolationForest(n_estimators=2).fit(NEW), NEW)
