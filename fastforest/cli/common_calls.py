"""The calls that should never wait for the compiler.

Building a wheel makes them, and ships the kernels that they use; ``fastforest warmup`` makes them too.
To cover a new feature, add a line to `common_calls`. Another version of the grower adds seconds to a build.
"""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

import fastforest as ff
from fastforest import inspection
from fastforest.data.aliases import Data
from fastforest.estimators.supervised import SupervisedForest

_ROWS = 600  # enough for the work to be shared among threads
_WIDE_COLUMNS = 4000  # values and ranks this many are copied into columns, and rows are walked unranked
_SPARSE_COLUMNS = 200, 40_000  # past 32,768, nodes name their features in more bytes
_SMALL: dict[str, Any] = {"n_estimators": 20, "random_state": 0, "n_jobs": 2}
_BRIEF: dict[str, Any] = {"n_bags": 2, "max_stages": 3, "n_jobs": 2}
_LOSSES = "squared_error", "absolute_error", "poisson"
_OPTIONS = {"max_leaf_nodes": 8}, {"ccp_alpha": 0.01}


def common_calls() -> Iterator[Callable[[], object]]:
    """Yield calls that do not depend on each other."""
    random = np.random.default_rng(0)
    X = random.random((_ROWS, 4))
    amounts, digits = X[:, 0], (X[:, 0] * 10).astype(int)
    table = pa.table({"number": X[:, 1], "category": digits.astype(str)})
    wide = np.tile(X, _WIDE_COLUMNS // 4)
    few_entries, words = (
        sparse.csr_array(sparse.random(_ROWS, n, 4 / n, random_state=random)) for n in _SPARSE_COLUMNS
    )
    inputs = X, X.astype(np.float32), table
    classifiers = partial(ff.RandomForestClassifier, **_SMALL), partial(ff.ExtraTreesClassifier, **_SMALL)
    regressors = partial(ff.RandomForestRegressor, **_SMALL), partial(ff.ExtraTreesRegressor, **_SMALL)
    # Two classes, many classes, and targets that float32 does or does not hold have kernels of their own.
    tasks = (classifiers, digits % 2), (classifiers, digits), (regressors, digits), (regressors, amounts)

    for (forest, extra_trees), y in tasks:
        for rows in (*inputs, few_entries):
            yield partial(_use, forest(oob_score=True), rows, y)
            yield partial(_use, extra_trees(), rows, y)
            yield partial(_inspect, forest(), rows, y)
        for rows in wide, wide.astype(np.float32), words, words.astype(np.float32):
            yield partial(_use, forest(n_estimators=2), rows, y)
        for option in _OPTIONS:
            yield partial(_use, forest(**option), X, y)
        yield partial(forest(oob_score=True).fit, table, y, sample_weight=amounts)
        yield partial(ff.OOBSearch(forest(), {"max_depth": [2, None]}).fit, X, y)
    for y in digits % 2, digits:
        yield partial(_use, classifiers[0](criterion="entropy", class_weight="balanced"), X, y)
        yield partial(_use, ff.DecisionTreeClassifier(), X, y)
    for y in digits, amounts:
        yield partial(_use, regressors[0](monotonic_cst=[1, 0, 0, 0]), X, y)
        yield partial(_use, ff.DecisionTreeRegressor(), X, y)
        yield partial(_use, ff.RandomForestQuantileRegressor(**_SMALL), X, y)
    for rows in wide, np.tile(X[:40], _SPARSE_COLUMNS[1] // 4):  # threads share these trees
        yield partial(ff.DecisionTreeRegressor(n_jobs=2).fit, rows, amounts[: len(rows)])
    yield partial(_use, regressors[0](), X, X[:, :2])
    yield partial(_use, regressors[0](max_depth=4), X, amounts)
    for rows in X, words:
        yield partial(_predict_quantiles, ff.RandomForestQuantileRegressor(**_SMALL), rows, amounts)
    yield partial(_explain, regressors[0](), words, amounts)
    for dtype in np.float32, np.float64:
        yield partial(_use, regressors[0](), words[:9].toarray().astype(dtype), amounts[:9])
    boosted = [(partial(ff.BoostedForestClassifier, **_BRIEF), y) for y in (digits % 2, digits)]
    boosted += [(partial(ff.BoostedForestRegressor, loss=loss, **_BRIEF), amounts) for loss in _LOSSES]
    for new, y in boosted:
        for rows in X, table, wide, words:
            yield partial(_use, new(), rows, y)
        yield partial(_explain, new(random_cuts=True), X, y)
        yield partial(new().fit, table, y, sample_weight=amounts)
    lifetimes = np.column_stack([digits % 2, amounts])
    for rows in X, table, few_entries, words:
        yield partial(_predict_survival, ff.RandomSurvivalForest(oob_score=True, **_SMALL), rows, lifetimes)
        yield partial(_predict_effects, ff.CausalForest(**_SMALL), rows, amounts, random.random(_ROWS) < 0.5)
    for rows, y in product((X, table), (digits % 2, digits, amounts)):
        yield partial(_decide, rows, y, (regressors if y is amounts else classifiers)[0](oob_score=True))
    yield partial(_decide, X, amounts, ff.RandomForestQuantileRegressor(oob_score=True, **_SMALL))
    for rows in inputs:
        yield partial(_use, ff.IsolationForest(**_SMALL), rows)
        yield partial(_use, ff.UnsupervisedForest(**_SMALL), rows)
    for rows in np.where(X < 0.1, np.nan, X), table.take(pa.array(range(_ROWS), mask=amounts < 0.1)):
        yield partial(_use, ff.ForestImputer(**_SMALL), rows)


def _use(model: Any, X: Any, y: Any = None) -> None:
    """Fit, store and load a model, and ask it about many rows and about one."""
    # Unpickling runs the same checks as loading a file.
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    for method, rows in product(("predict", "transform", "apply", "decision_path"), (X, X[:1])):
        if hasattr(model, method):
            getattr(model, method)(rows)
    if hasattr(model, "summary"):
        model.summary()


def _predict_quantiles(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y).predict(X, quantiles=[0.1, 0.9])


def _predict_survival(model: ff.RandomSurvivalForest, X: Data, y: np.ndarray) -> None:
    _use(model, X, y)
    model.integrated_brier_score(X, y)
    model.predict_median_time(X)


def _predict_effects(model: ff.CausalForest, X: Data, y: np.ndarray, treated: np.ndarray) -> None:
    model.fit(X, y, treatment=treated).predict_interval(X)


def _decide(X: Data, y: np.ndarray, model: SupervisedForest) -> None:
    list(model.fit(X[: _ROWS // 2], y[: _ROWS // 2]).predict_batches(X, level=0.9))
    model.report(X, y)
    ff.ForestSelector(**_SMALL).fit(X, y)


def _explain(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y)
    for rows in X[:1], X[:9]:
        inspection.shap_values(model, rows)


def _inspect(model: Any, X: Any, y: Any) -> None:
    _explain(model, X, y)
    inspection.permutation_importance(model, X, y, n_repeats=1)
    inspection.permutation_importance(model, X, y, n_repeats=1, oob=True)
    inspection.oob_curve(model, X, y)
    inspection.proximity(model, X)
    inspection.outlier_scores(model, X)
