"""Each public feature through each kind of input, and the command line, on a table with text columns."""

import contextlib
import io
from functools import cache

import polars
import pyarrow as pa
from pyarrow import csv, parquet

import fastforest
from benchmarks import libraries
from benchmarks.suite.files import InFolder
from benchmarks.suite.harness import SIZES, load
from fastforest import inspection
from fastforest.cli.main import main

N_TREES = 20
SETTINGS = {"n_estimators": N_TREES, "n_jobs": libraries.N_THREADS, "random_state": 0}
ROWS = {"small": 1_000, "large": 100_000}


def written(write, suffix):
    def convert(table, path):
        write(table, path.with_suffix(suffix))
        return path.with_suffix(suffix)

    return convert


INTERFACES = {
    "array": lambda table, path: table.drop_columns("level").to_pandas().to_numpy(),
    "pandas": lambda table, path: table.to_pandas(),
    "polars": lambda table, path: polars.from_arrow(table),
    "arrow": lambda table, path: table,
    "parquet": written(parquet.write_table, ".parquet"),
    "csv": written(csv.write_csv, ".csv"),
}
FITS = {
    "forest": lambda: fastforest.RandomForestClassifier(**SETTINGS),
    "extra_trees": lambda: fastforest.ExtraTreesClassifier(**SETTINGS),
    "quantiles": lambda: fastforest.RandomForestQuantileRegressor(**SETTINGS),
    "search": lambda: fastforest.OOBSearch(FITS["forest"](), {"max_depth": [4, 8]}),
    "isolation": lambda: fastforest.IsolationForest(**SETTINGS),
    "unsupervised": lambda: fastforest.UnsupervisedForest(**SETTINGS),
    "imputer": lambda: fastforest.ForestImputer(**SETTINGS),
}
USES = {
    "predict": lambda model, X, y: model.predict_proba(X),
    "predict_batches": lambda model, X, y: list(model.predict_batches(X)),
    "shap_values": lambda model, X, y: inspection.shap_values(model, X),
    "permutation_importance": lambda model, X, y: inspection.permutation_importance(model, X, y),
    "proximity": lambda model, X, y: inspection.proximity(model, X),
    "outlier_scores": lambda model, X, y: inspection.outlier_scores(model, X, y),
}


@cache
def mixed_rows(size):
    split = load("binary", size).table
    table = split.X_train.select(range(7)).slice(0, ROWS[size])
    level = pa.array([f"level {round(3 * value)}" for value in table[6].to_pylist()])
    return table.select(range(6)).append_column("level", level), split.y_train[: len(table)]


class Fit(InFolder):
    params = (list(FITS), list(INTERFACES), SIZES)
    param_names = ("estimator", "interface", "size")

    def setup(self, estimator, interface, size):
        table, self.y = mixed_rows(size)
        self.X = INTERFACES[interface](table, self.new_path())

    def time_fit(self, estimator, *_):
        FITS[estimator]().fit(self.X, self.y)


class Use(InFolder):
    params = (list(USES), list(INTERFACES), SIZES)
    param_names = ("use", "interface", "size")

    def setup(self, use, interface, size):
        table, self.y = mixed_rows(size)
        self.X = INTERFACES[interface](table, self.new_path())
        self.model = FITS["forest"]().set_params(max_depth=8).fit(self.X, self.y)

    def time_use(self, use, *_):
        USES[use](self.model, self.X, self.y)


class CommandLine(InFolder):
    """Commands run inside this process; `benchmarks.overheads` times the start of a new one."""

    params = (["fit", "predict", "evaluate"], ["parquet", "csv"], SIZES)
    param_names = ("command", "interface", "size")

    def setup(self, command, interface, size):
        table, y = mixed_rows(size)
        data = INTERFACES[interface](table.append_column("y", pa.array(y)), self.new_path())
        model = data.with_suffix(".forest")
        self.arguments = {
            "fit": [data, "--target", "y", "--n-estimators", N_TREES, "-o", model],
            "predict": [model, data, "-o", data.with_stem("predictions")],
            "evaluate": [model, data],
        }
        self.time_command("fit")

    def time_command(self, command, *_):
        with contextlib.redirect_stdout(io.StringIO()):
            if main([command, *map(str, self.arguments[command])]):
                raise RuntimeError(f"fastforest {command} failed")
