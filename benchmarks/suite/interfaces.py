"""Each public feature through each kind of input, and the command line, on a table with a text column."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure

import fastforest
from benchmarks import libraries
from benchmarks.interfaces import INTERFACES, SHAPES, TARGET, Shape, fit_and_predict, run_command
from benchmarks.suite.files import InFolder
from benchmarks.suite.harness import SIZES, Timed
from fastforest import inspection, plot

N_TREES = 20
SETTINGS = {"n_estimators": N_TREES, "max_depth": 8, "n_jobs": libraries.N_THREADS, "random_state": 0}
ROWS = {"small": 1_000, "large": 100_000}
ESTIMATORS = [name for name in fastforest.__all__ if name not in ("Table", "load")]


def new_estimator(name):
    if name == "OOBSearch":
        return fastforest.OOBSearch(new_estimator("RandomForestClassifier"), {"max_depth": [4, 8]})
    estimator = getattr(fastforest, name)()
    return estimator.set_params(**{key: SETTINGS[key] for key in SETTINGS.keys() & estimator.get_params()})


def drawn(picture, *arguments):
    """Draw a plot on a figure that pyplot does not keep."""
    return picture(*arguments, ax=Figure().add_subplot())


# By estimator: what else takes data.
USES = {
    "RandomForestClassifier": {
        "predict_proba": lambda model, X, y: model.predict_proba(X),
        "predict_log_proba": lambda model, X, y: model.predict_log_proba(X),
        "predict_batches": lambda model, X, y: list(model.predict_batches(X)),
        "score": lambda model, X, y: model.score(X, y),
        "apply": lambda model, X, y: model.apply(X),
        "decision_path": lambda model, X, y: model.decision_path(X),
        "to_sklearn_encoder": lambda model, X, y: model.to_sklearn_encoder().transform(X),
        "oob_curve": inspection.oob_curve,
        "plot.oob_curve": lambda model, X, y: drawn(plot.oob_curve, inspection.oob_curve(model, X, y)),
        "permutation_importance": inspection.permutation_importance,
        "outlier_scores": inspection.outlier_scores,
        "proximity": lambda model, X, y: inspection.proximity(model, X),
        "shap_values": lambda model, X, y: inspection.shap_values(model, X),
        "plot.confusion_matrix": lambda model, X, y: drawn(plot.confusion_matrix, model, X, y),
        "plot.decision_surface": lambda model, X, y: drawn(plot.decision_surface, model, X, y),
        "plot.partial_dependence": lambda model, X, y: drawn(plot.partial_dependence, model, X, 0),
        "plot.shap_waterfall": lambda model, X, y: drawn(plot.shap_waterfall, model, X),
    },
    "DecisionTreeClassifier": {"pruning_path": lambda model, X, y: model.cost_complexity_pruning_path(X, y)},
    "RandomForestQuantileRegressor": {"quantiles": lambda model, X, y: model.predict(X, [0.05, 0.95])},
    "IsolationForest": {"score_samples": lambda model, X, y: model.score_samples(X)},
    "UnsupervisedForest": {"transform": lambda model, X, y: model.transform(X)},
}
# By estimator: what takes no data, so that there is no interface to vary.
VIEWS = {
    "RandomForestClassifier": {
        "summary": lambda model: model.summary(),
        "estimators_samples_": lambda model: model.estimators_samples_,
        "plot.tree": lambda model: drawn(plot.tree, model),
        "plot.importances": lambda model: drawn(plot.importances, model),
    },
    "OOBSearch": {"plot.search_results": lambda model: drawn(plot.search_results, model)},
    "UnsupervisedForest": {"plot.embedding": lambda model: drawn(plot.embedding, model)},
}


def by_name(calls_by_estimator):
    return {
        name: (owner, call) for owner, calls in calls_by_estimator.items() for name, call in calls.items()
    }


@cache
def mixed_rows(size):
    """Return features, of which one is missing in a tenth of the rows, and the target."""
    table = Shape(ROWS[size], 6, (20,)).generate()
    with_gaps = [value if row % 10 else None for row, value in enumerate(table[1].to_pylist())]
    return table.drop_columns(TARGET).set_column(1, "gaps", [with_gaps]), table[TARGET].to_numpy()


class ThroughInterface(InFolder):
    def fit(self, estimator, interface, size):
        table, self.y = mixed_rows(size)
        self.X = INTERFACES[interface].make(table, self.new_path())
        self.others, rows = {}, np.arange(len(self.y))
        if estimator == "RandomSurvivalForest":
            self.y = np.column_stack([rows % 3 > 0, 1 + self.y + rows % 7])
        elif estimator == "CausalForest":
            self.others = {"treatment": rows % 2}
        self.model = new_estimator(estimator).fit(self.X, self.y, **self.others)


class Estimators(ThroughInterface):
    params = (ESTIMATORS, list(INTERFACES), SIZES)
    param_names = ("estimator", "interface", "size")
    setup = ThroughInterface.fit

    def time_fit(self, *_):
        self.model.fit(self.X, self.y, **self.others)

    def time_predict_or_transform(self, *_):
        (self.model.predict if hasattr(self.model, "predict") else self.model.transform)(self.X)


class Use(ThroughInterface):
    params = (list(by_name(USES)), list(INTERFACES), SIZES)
    param_names = ("use", "interface", "size")

    def setup(self, use, interface, size):
        estimator, self.call = by_name(USES)[use]
        self.fit(estimator, interface, size)

    def time_use(self, *_):
        self.call(self.model, self.X, self.y)


class View(Timed):
    params = (list(by_name(VIEWS)), SIZES)
    param_names = ("view", "size")

    def setup(self, view, size):
        estimator, self.call = by_name(VIEWS)[view]
        self.model = new_estimator(estimator).fit(*mixed_rows(size))

    def time_view(self, *_):
        self.call(self.model)


class Reading(InFolder):
    """Tables that are hard on the readers, with a forest so small that reading is most of the time."""

    params = (list(SHAPES) if "large" in SIZES else ["small"], list(INTERFACES))
    param_names = ("table", "interface")

    def setup(self, name, interface):
        self.fit, self.predict, *_ = fit_and_predict(SHAPES[name].generate(), interface, self.new_path())
        self.fit()

    def time_fit(self, *_):
        self.fit()

    def time_predict(self, *_):
        self.predict()


class CommandLine(InFolder):
    params = (["fit", "predict", "evaluate", "describe"], ["parquet", "csv"], SIZES)
    param_names = ("command", "interface", "size")

    def setup(self, command, interface, size):
        table, y = mixed_rows(size)
        data = INTERFACES[interface].make(table.append_column(TARGET, [y]), self.new_path())
        model = data.with_suffix(".forest")
        self.arguments = {
            "fit": [data, "--target", TARGET, "--n-estimators", N_TREES, "-o", model],
            "predict": [model, data, "-o", data.with_stem("predictions")],
            "evaluate": [model, data],
            "describe": [model],
        }
        self.time_command("fit")

    def time_command(self, command, *_):
        run_command(command, *self.arguments[command])
