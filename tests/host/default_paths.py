"""A program that uses every exported estimator at its defaults, on data of many kinds and sizes.

It shares nothing with the list of common calls, so that it can show what that list lacks. Run by itself in an
install, it also runs the README's example, and fails if anything is compiled.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba.core import event
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags

import fastforest
from fastforest import inspection

README = Path(__file__).absolute().parents[2] / "README.md"
METHODS = "predict", "predict_proba", "score_samples", "transform", "apply", "predict_median_time"
SIZES = "n_estimators", "max_stages"
RANDOM = np.random.default_rng(1)


def estimators():
    for kind in (getattr(fastforest, name) for name in fastforest.__all__):
        if kind is fastforest.OOBSearch:
            yield kind(fastforest.RandomForestRegressor(5), {"min_samples_leaf": [20, 50]})
        elif isinstance(kind, type) and issubclass(kind, BaseEstimator):
            model = kind()
            yield model.set_params(**{name: 5 for name in SIZES if name in model.get_params()})


def inputs(model):
    small = RANDOM.normal(size=(150, 5))
    holed = np.where(small > 1.5, np.nan, small)
    yield from (small, holed.astype(np.float32), np.asfortranarray(holed), (small * 3).astype(int))
    words = RANDOM.choice(np.array(["a", "b", "c", None]), 150)
    yield pa.table(
        {"x": holed[:, 0], "word": words, "flag": small[:, 1] > 0, "day": np.arange(150).astype("M8[D]")}
    )
    if hasattr(type(model), "leaderboard_"):  # its candidates meet the larger inputs by themselves
        return
    if is_classifier(model) or is_regressor(model):  # the others take long over large data
        yield RANDOM.normal(size=(70_000, 32)).astype(np.float32)
        yield from (RANDOM.normal(size=shape) for shape in [(100, 3000), (100, 33_000)])
    if get_tags(model).input_tags.sparse:
        for width in 500, 50_000:
            yield sparse.random(300, width, 5 / width, "csr", random_state=RANDOM)


def targets(model, n_rows):
    classes = [RANDOM.integers(n_classes, size=n_rows) for n_classes in (2, 3, 40)]
    numbers = [RANDOM.normal(size=n_rows), RANDOM.integers(99, size=n_rows)]
    if isinstance(model, fastforest.RandomSurvivalForest):
        return [np.column_stack([classes[0], np.abs(times)]) for times in numbers]
    if isinstance(model, fastforest.CausalForest | fastforest.ForestSelector):
        return [classes[0], numbers[0]]
    return classes if is_classifier(model) else numbers if is_regressor(model) else [None]


def fit(model, X, y):
    if isinstance(model, fastforest.CausalForest):
        for treatment in RANDOM.normal(size=len(y)), RANDOM.integers(2, size=len(y)):
            model.fit(X, y, treatment=treatment).average_effect()
        model.predict_interval(X)
    else:
        model.fit(X, y)


def use(model, X, y):
    fit(model, X, y)
    if hasattr(model, "save"):
        model.save("model.forest")
        model = fastforest.load("model.forest")
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        method(X)
        method(X[:1])
    if isinstance(model, fastforest.RandomForestQuantileRegressor):
        model.predict(X[:9], quantiles=0.5)
    if X.shape[0] == 150 and (is_classifier(model) or is_regressor(model)):
        inspection.shap_values(model, X)
        inspection.shap_values(model, X[:1])
        inspection.permutation_importance(model, X, y)


def use_everything():
    """Write into the current folder."""
    exec(re.findall(r"^```python\n(.*?)^```", README.read_text("utf-8"), re.MULTILINE | re.DOTALL)[0], {})
    for model in estimators():
        for X in inputs(model):
            for y in targets(model, X.shape[0]):
                use(model, X, y)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, event.install_recorder("numba:compile") as recorder:
        os.chdir(folder)
        use_everything()
        os.chdir(README.parent)
    compiled = {record.data["dispatcher"].py_func.__qualname__ for _, record in recorder.buffer}
    if compiled:
        sys.exit(f"Compiled: {sorted(name for name in compiled if name.endswith('_entry'))}")
    print(f"Nothing was compiled for {Path(fastforest.__file__).parent}.")
