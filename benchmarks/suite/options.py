"""Each option of the estimators, beside the same option in scikit-learn or its nearest equal."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from benchmarks import libraries
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed

N_ROWS = {"small": 1_000, "large": 50_000}
N_FEATURES = 12
N_TREES = 20
CLASSIFIER, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"


class Option(NamedTuple):
    """An estimator with parameters. Where scikit-learn lacks them, it runs with `nearest` instead."""

    class_name: str
    parameters: dict[str, Any]
    nearest: dict[str, Any] | None = None
    n_outputs: int = 1
    n_classes: int = 3


OPTIONS = {
    "gini": Option(CLASSIFIER, {}),
    "entropy": Option(CLASSIFIER, {"criterion": "entropy"}),
    "squared_error": Option(REGRESSOR, {}),
    "absolute_error": Option(REGRESSOR, {"criterion": "absolute_error"}),
    "mean_and_spread": Option(REGRESSOR, {"criterion": "mean_and_spread"}, nearest={}),
    "poisson": Option(REGRESSOR, {"criterion": "poisson"}),
    "max_leaf_nodes": Option(REGRESSOR, {"max_leaf_nodes": 32}),
    "min_weight_fraction_leaf": Option(REGRESSOR, {"min_weight_fraction_leaf": 0.01}),
    "min_impurity_decrease": Option(REGRESSOR, {"min_impurity_decrease": 0.001}),
    "ccp_alpha": Option(REGRESSOR, {"ccp_alpha": 0.001, "min_samples_leaf": 5}),
    "monotonic_cst": Option(REGRESSOR, {"monotonic_cst": [1] + [0] * (N_FEATURES - 1)}),
    "oob_score": Option(CLASSIFIER, {"oob_score": True, "n_estimators": 40}),
    "warm_start": Option(REGRESSOR, {"warm_start": True}),
    "balanced": Option(CLASSIFIER, {"class_weight": "balanced"}),
    "balanced_subsample": Option(CLASSIFIER, {"class_weight": "balanced_subsample"}),
    "multi_output": Option(REGRESSOR, {}, n_outputs=3),
    "multi_label": Option(CLASSIFIER, {}, n_outputs=3, n_classes=2),
    "hard_voting": Option(CLASSIFIER, {"voting": "hard"}, {}),
    "max_features_per_tree": Option(REGRESSOR, {"max_features_per_tree": 0.5}, {"max_features": 0.5}),
    "no_replacement": Option(REGRESSOR, {"replace": False}, {}),
    "equal_class_draws": Option(CLASSIFIER, {"equal_class_draws": True}, {"class_weight": "balanced"}),
    "extra_trees_classifier": Option("ExtraTreesClassifier", {}),
    "extra_trees_regressor": Option("ExtraTreesRegressor", {}),
    "tree_classifier": Option("DecisionTreeClassifier", {}),
    "tree_regressor": Option("DecisionTreeRegressor", {}),
}


def make_data(option: Option, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return features, and targets that are positive numbers or classes of equal size."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_FEATURES)).astype(np.float32)
    y = np.exp(0.3 * (X[:, : option.n_outputs] + X[:, 3:4] * X[:, 4:5] + rng.normal(size=(n_rows, 1))))
    if option.class_name.endswith("Classifier"):
        y = np.digitize(y, np.quantile(y, np.arange(1, option.n_classes) / option.n_classes))
    return X, y.squeeze()


def make_estimator(option: Option, library: str) -> Any:
    """Return a library's unfitted estimator for an option."""
    model = libraries.estimator_class(library, option.class_name)(random_state=0)
    common = {"n_estimators": N_TREES, "n_jobs": libraries.N_THREADS}
    model.set_params(**{name: value for name, value in common.items() if name in model.get_params()})
    is_exact = library == libraries.OURS or option.nearest is None
    return model.set_params(**(option.parameters if is_exact else option.nearest))


class Options(Timed):
    params = (list(OPTIONS), SIZES, LIBRARIES)
    param_names = ("option", "size", "library")

    def setup(self, name, size, library):
        self.X, self.y = make_data(OPTIONS[name], N_ROWS[size])
        self.template = make_estimator(OPTIONS[name], library)
        clone(self.template).fit(self.X[:500], self.y[:500]).predict(self.X[:500])

    def time_fit_and_predict(self, name, *_):
        model = clone(self.template).fit(self.X, self.y)
        if name == "warm_start":
            model.set_params(n_estimators=2 * N_TREES).fit(self.X, self.y)
        model.predict(self.X)


class Overhead(Timed):
    """The calls that are nearly all Python."""

    params = (LIBRARIES,)
    param_names = ("library",)
    number = 20

    def setup(self, library):
        self.X, self.y = make_data(OPTIONS["gini"], 100)
        self.forest = make_estimator(OPTIONS["gini"], library).fit(self.X, self.y)
        self.forest.predict(self.X[:1])
        self.stumps = clone(self.forest).set_params(n_estimators=3, max_depth=1)

    def time_tiny_fit(self, _):
        self.stumps.fit(self.X, self.y)

    def time_predict_one_row(self, _):
        self.forest.predict(self.X[:1])
