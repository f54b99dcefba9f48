"""LightGBM, XGBoost and CatBoost behind one interface, each with its native categories."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.workloads import Data, Split

if TYPE_CHECKING:
    from pandas import DataFrame

Predictor = Callable[["DataFrame"], np.ndarray]
"""Gives the probability of each class, or numbers."""
Booster = Callable[["DataFrame", np.ndarray, int, int], Predictor]
"""Fits rows and targets, given the number of classes (0 for numbers) and of threads."""

DEFAULTS, QUICK, LONG, STOPPED = (f"LightGBM {name}" for name in ("defaults", "quick", "long", "stopped"))
XGBOOST, CATBOOST, CATBOOST_SHORT = "XGBoost defaults", "CatBoost defaults", "CatBoost, 100 trees"
_PATIENCE, _STOPPING_SHARE = 50, 8


def frames(data: Data) -> Split:
    """Return the rows as data frames. A time also gives the hour, weekday and month that our trees see."""
    import pandas as pd

    columns = []
    for column in data.features.columns:
        if pa.types.is_string(column.type):
            codes = pc.index_in(column, pc.unique(column), skip_nulls=False)
            columns.append(pd.Categorical(codes.to_numpy()))
        elif pa.types.is_temporal(column.type):
            times = column.cast(pa.timestamp("us"))
            parts = times.cast(pa.int64()), pc.hour(times), pc.day_of_week(times), pc.month(times)
            columns += [part.to_numpy() for part in parts]
        else:
            columns.append(column.cast(pa.float32(), safe=False).to_numpy())
    frame = pd.DataFrame({f"x{place}": column for place, column in enumerate(columns)})
    train, test = data.train_rows, data.test_rows
    return Split(frame.iloc[train], data.target[train], frame.iloc[test], data.target[test])


def _lightgbm(
    X: "DataFrame",
    y: np.ndarray,
    n_classes: int,
    n_threads: int,
    *,
    rounds: int,
    stops: bool = False,
    **own: float,
) -> Predictor:
    import lightgbm

    objective = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
    settings = {"objective": objective, "num_class": n_classes if n_classes > 2 else 1, "verbose": -1, **own}
    settings |= {"num_threads": n_threads, "seed": 0}
    if stops:
        n_left_out = len(y) // _STOPPING_SHARE
        rows = lightgbm.Dataset(X.iloc[n_left_out:], y[n_left_out:])
        left_out = rows.create_valid(X.iloc[:n_left_out], y[:n_left_out])
        model = lightgbm.train(settings | {"early_stopping_round": _PATIENCE}, rows, rounds, [left_out])
    else:
        model = lightgbm.train(settings, lightgbm.Dataset(X, y), rounds)

    def predict(rows: "DataFrame") -> np.ndarray:
        answers = model.predict(rows, num_threads=n_threads)
        return np.column_stack([1 - answers, answers]) if n_classes == 2 else answers

    return predict


def _xgboost(X: "DataFrame", y: np.ndarray, n_classes: int, n_threads: int) -> Predictor:
    import xgboost

    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    model = kind(enable_categorical=True, n_jobs=n_threads, random_state=0).fit(X, y)
    return model.predict_proba if n_classes else model.predict


def _catboost(X: "DataFrame", y: np.ndarray, n_classes: int, n_threads: int, **own: float) -> Predictor:
    import catboost

    kind = catboost.CatBoostClassifier if n_classes else catboost.CatBoostRegressor
    model = kind(thread_count=n_threads, random_seed=0, verbose=False, allow_writing_files=False, **own)
    model.fit(X, y, cat_features=list(X.select_dtypes("category")))
    return partial(model.predict_proba if n_classes else model.predict, thread_count=n_threads)


def stopped_lightgbm(most_rounds: int) -> Booster:
    """Return LightGBM with a low rate, stopped by its loss on an eighth of the rows."""
    own = {"learning_rate": 0.05, "num_leaves": 63, "colsample_bytree": 0.6, "subsample": 0.8}
    return partial(_lightgbm, rounds=most_rounds, stops=True, subsample_freq=1, **own)


_QUICK = {
    "learning_rate": 0.25,
    "subsample": 0.2,
    "subsample_freq": 1,
    "max_bin": 63,
    "colsample_bytree": 0.7,
}
BOOSTERS: dict[str, Booster] = {
    DEFAULTS: partial(_lightgbm, rounds=100),
    QUICK: partial(_lightgbm, rounds=150, num_leaves=127, **_QUICK),
    LONG: partial(_lightgbm, rounds=300, num_leaves=127),
    STOPPED: stopped_lightgbm(10_000),
    XGBOOST: _xgboost,
    CATBOOST: _catboost,
    CATBOOST_SHORT: partial(_catboost, iterations=100),
}
