"""The libraries under comparison, behind one interface: build, predict, score and weigh a forest."""

import pickle
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from benchmarks.workloads import CLASSES, Split, Workload

N_THREADS = 2
WARM_UP_ROWS = 1_000
OURS = "fastforest"
SKLEARN = "sklearn"


class Library(NamedTuple):
    """Where a library's forest classes live, and the distribution that provides them."""

    module: str
    distribution: str


LIBRARIES = {
    OURS: Library("fastforest", "fastforest-numba"),
    SKLEARN: Library("sklearn.ensemble", "scikit-learn"),
    "onedal": Library("sklearnex.ensemble", "scikit-learn-intelex"),
}


def installed() -> list[str]:
    """List the libraries that can be imported here."""
    return [name for name, library in LIBRARIES.items() if find_spec(library.module.partition(".")[0])]


def peer_version(library: str) -> str:
    """Return the installed version of a peer."""
    return version(LIBRARIES[library].distribution)


def module(library: str) -> ModuleType:
    """Import the module that holds a library's forests."""
    return import_module(LIBRARIES[library].module)


def estimator_class(library: str, name: str) -> Any:
    """Return a library's forest or tree of the given name."""
    is_sklearn_tree = library == SKLEARN and name.startswith("DecisionTree")
    return getattr(import_module("sklearn.tree") if is_sklearn_tree else module(library), name)


def make_forest(library: str, workload: Workload, **overrides: Any) -> Any:
    """Build a library's unfitted forest for a workload, with that library's defaults for the rest."""
    class_name = "RandomForestClassifier" if workload.task == CLASSES else "RandomForestRegressor"
    forest_class = estimator_class(library, class_name)
    common = {"n_estimators": workload.n_trees, "n_jobs": N_THREADS, "random_state": 0}
    return forest_class(**(common | workload.parameters | overrides))


def predict(forest: Any, X: Any) -> np.ndarray:
    """Predict what the loss is computed from: probabilities or values."""
    return forest.predict_proba(X) if is_classifier(forest) else forest.predict(X)


def warm_up(library: str, workload: Workload, split: Split) -> None:
    """Fit and predict on a few rows, so that imports, compilation and thread start-up are out of the way."""
    step = max(len(split.y_train) // WARM_UP_ROWS, 1)
    rows = np.arange(0, len(split.y_train), step)
    X = split.X_train[rows] if isinstance(split.X_train, np.ndarray) else split.X_train.take(rows)
    predict(make_forest(library, workload, n_estimators=N_THREADS).fit(X, split.y_train[rows]), X)


def loss(forest: Any, predictions: np.ndarray, y: np.ndarray) -> float:
    """Return the Brier score, summed over classes, or the root mean squared error."""
    if not is_classifier(forest):
        return float(np.sqrt(np.mean((predictions - y) ** 2)))
    truth = y[:, np.newaxis] == forest.classes_
    # A class that training never saw was given probability 0, which costs 1.
    unseen = ~truth.any(axis=1)
    return float(np.mean(((predictions - truth) ** 2).sum(axis=1) + unseen))


def model_bytes(library: str, forest: Any) -> int:
    """Return the memory of a fitted forest. A peer's pickle is its node arrays, uncompressed."""
    return forest.nbytes_ if library == OURS else len(pickle.dumps(forest, pickle.HIGHEST_PROTOCOL))
