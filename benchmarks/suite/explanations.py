"""SHAP values beside the shap package on the same trees, and the exports."""

from asv_runner.benchmarks.mark import SkipNotImplemented

from benchmarks import libraries
from benchmarks.suite.forests import fitted_forest
from benchmarks.suite.harness import SIZES, Timed, load
from benchmarks.timing import single_timing
from fastforest.inspection import shap_values

WORKLOADS = ["california_housing", "adult", "letter", "fashion_mnist_20k"]
# The shap package takes one row at a time, so a few rows tell its rate.
BATCH_ROWS = {libraries.OURS: 256, "shap": 4}


class Shap(Timed):
    params = (WORKLOADS, SIZES, list(BATCH_ROWS))
    param_names = ("workload", "size", "library")

    def setup(self, name, size, library):
        self.rows = load(name, size).matrix.X_test[: BATCH_ROWS[library]]
        forest = fitted_forest(name, size, libraries.OURS)
        if library == libraries.OURS:
            self.explain = lambda rows: shap_values(forest, rows)
        else:
            try:
                import shap
            except ModuleNotFoundError:
                raise SkipNotImplemented("Skipped: shap is not installed.") from None
            explainer = shap.TreeExplainer(forest.to_sklearn())
            self.explain = lambda rows: explainer.shap_values(rows, check_additivity=False)
        self.explain(self.rows[:1])

    def time_one_row(self, *_):
        self.explain(self.rows[:1])

    def track_row_of_a_batch(self, *_):
        return single_timing(lambda: self.explain(self.rows)).seconds / len(self.rows)

    track_row_of_a_batch.unit = "seconds"


class Export(Timed):
    params = (WORKLOADS[:2], SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        self.rows = load(name, size).matrix.X_test
        self.forest = fitted_forest(name, size, libraries.OURS)
        self.forest.decision_path(self.rows[:1])

    def time_to_sklearn(self, *_):
        self.forest.to_sklearn()

    def time_to_onnx(self, *_):
        self.forest.to_onnx()

    def time_decision_path(self, *_):
        self.forest.decision_path(self.rows)
