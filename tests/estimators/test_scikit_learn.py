"""scikit-learn's own checks, and its tools that take an estimator."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RandomizedSearchCV,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier as SklearnTree
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.model.workers import count_workers

X = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 5)), columns=list("abcde"))
VALUES = X["a"] + X["c"]
LABELS = np.where(VALUES > 0, "yes", "no")
GROUPS = np.arange(240) // 6


def excused(estimator):
    """scikit-learn excuses its own random forests from these too."""
    if not type(estimator).__name__.startswith(("RandomForest", "OOBSearch", "AutoForest", "BoostedForest")):
        return {}
    reason = "A bootstrap of weighted rows is not that of repeated rows."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks(
    [
        RandomForestClassifier(5),
        RandomForestRegressor(5),
        fastforest.ExtraTreesClassifier(5),
        fastforest.ExtraTreesRegressor(5),
        fastforest.DecisionTreeClassifier(),
        fastforest.DecisionTreeRegressor(),
        fastforest.RandomForestQuantileRegressor(5),
        fastforest.BoostedForestClassifier(),
        fastforest.BoostedForestRegressor(),
        fastforest.AutoForestClassifier(),
        fastforest.AutoForestRegressor(),
        fastforest.OOBSearch(RandomForestClassifier(10, random_state=0), {"max_depth": [1, None]}),
        fastforest.OOBSearch(RandomForestRegressor(10, random_state=0), {"max_depth": [1, None]}),
    ],
    expected_failed_checks=excused,
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(
        "fastforest.estimators.automatic._BOOSTED", {"boosted": {"max_stages": 20}}
    )  # quicker
    check(estimator)


def forest(kind=RandomForestClassifier, **parameters):
    return kind(20, random_state=0, **parameters)


@pytest.mark.parametrize(
    "make_search", [GridSearchCV, lambda *args, cv: RandomizedSearchCV(*args, n_iter=2, cv=cv)]
)
def test_a_search_tunes_a_pipeline(make_search):
    pipeline = make_pipeline(StandardScaler(), forest(RandomForestRegressor))
    search = make_search(pipeline, {"randomforestregressor__max_depth": [1, 6]}, cv=3).fit(X, VALUES)
    assert search.best_estimator_[-1].max_depth == 6
    assert search.best_score_ > 0.85


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_parallel_folds_give_the_serial_scores_without_oversubscription(backend):
    serial = cross_val_score(forest(), X, LABELS, cv=4)
    with joblib.parallel_config(backend=backend):
        assert_array_equal(cross_val_score(forest(), X, LABELS, cv=4, n_jobs=2), serial)
        threads = cross_val_score(forest(), X, LABELS, cv=4, n_jobs=2, scoring=lambda *_: count_workers(None))
    assert threads.max() <= max(1, joblib.cpu_count() // 2)


@pytest.mark.parametrize("selector", [SelectFromModel(forest()), RFE(forest(), n_features_to_select=2)])
def test_selectors_find_the_columns_that_matter(selector):
    assert clone(selector).fit(X, LABELS).get_feature_names_out().tolist() == ["a", "c"]


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(forest(), cv=3),
        BaggingClassifier(fastforest.DecisionTreeClassifier(), random_state=0),
    ],
)
def test_wrappers_learn_through_our_estimators(model):
    assert clone(model).fit(X[:180], LABELS[:180]).score(X[180:], LABELS[180:]) > 0.85


def test_boosting_our_stumps_equals_boosting_scikit_learns():
    coarse = (3 * X).round()  # few enough values that the search is exact
    ours, theirs = (
        AdaBoostClassifier(tree(max_depth=1), n_estimators=15, random_state=0).fit(coarse, LABELS)
        for tree in (fastforest.DecisionTreeClassifier, SklearnTree)
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-6)


def test_partial_dependence_is_the_mean_prediction():
    model = forest(RandomForestRegressor).fit(X, VALUES)
    result = partial_dependence(model, X, ["a"], grid_resolution=4)
    expected = [model.predict(X.assign(a=value)).mean() for value in result["grid_values"][0]]
    assert_allclose(result["average"][0], expected)


@pytest.mark.parametrize("wants_groups", [False, True])
def test_weights_and_groups_are_routed_on_request(wants_groups):
    weights, model = np.arange(240) % 3, forest()
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        if wants_groups:
            model.set_fit_request(groups=True)
        metadata = {"sample_weight": weights, "groups": GROUPS}
        folds = cross_validate(
            model, X, LABELS, cv=GroupKFold(2), params=metadata, return_estimator=True, return_indices=True
        )
    rows = folds["indices"]["train"][0]
    direct = forest().fit(X.iloc[rows], LABELS[rows], weights[rows], GROUPS[rows] if wants_groups else None)
    assert_array_equal(folds["estimator"][0].predict_proba(X), direct.predict_proba(X))


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_attributes_that_are_no_parameters(family, task):
    ours, theirs = (getattr(module, family + task)() for module in (fastforest, sklearn.ensemble))
    # scikit-learn has had this parameter only since 1.10.
    assert set(ours.estimator_params) == {*theirs.estimator_params, "categorical_features"}
    assert ours.class_weight == theirs.class_weight
    assert ("class_weight" in ours.get_params()) == (task == "Classifier")


def test_categories_from_dtype_are_the_default():
    frame = X.assign(e=pd.Categorical(GROUPS % 5))
    default, asked = (forest(categorical_features=given).fit(frame, LABELS) for given in (None, "from_dtype"))
    assert_array_equal(asked.predict_proba(frame), default.predict_proba(frame))
