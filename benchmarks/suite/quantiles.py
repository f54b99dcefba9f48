"""Quantile forests, beside quantile-forest where that is installed."""

from functools import cache
from importlib.util import find_spec

from asv_runner.benchmarks.mark import SkipNotImplemented

from benchmarks import analyses, libraries
from benchmarks.suite.harness import SIZES, Timed, load


@cache
def fitted_quantile_forest(name, leaf_rows, size, library):
    if not find_spec(library):
        raise SkipNotImplemented(f"Skipped {library}: it is not installed.")
    split = load(name, size).matrix
    return analyses.quantile_forest(library, name, min_samples_leaf=leaf_rows).fit(
        split.X_train, split.y_train
    )


class Quantiles(Timed):
    params = (
        ["regression", "california_housing", "diamonds"],
        [1, 50],
        SIZES,
        [libraries.OURS, analyses.QUANTILE_FOREST],
    )
    param_names = ("workload", "min_samples_leaf", "size", "library")

    def setup(self, name, leaf_rows, size, library):
        self.split, self.forest = (
            load(name, size).matrix,
            fitted_quantile_forest(name, leaf_rows, size, library),
        )
        self.bands = self.forest.predict(self.split.X_test, quantiles=analyses.QUANTILES)

    def time_fit(self, *_):
        self.forest.fit(self.split.X_train, self.split.y_train)

    def time_predict(self, *_):
        self.forest.predict(self.split.X_test, quantiles=analyses.QUANTILES)

    def track_coverage(self, *_):
        return analyses.coverage(self.bands, self.split.y_test)

    track_coverage.unit = "share"

    def track_pinball(self, *_):
        return analyses.pinball(self.bands, self.split.y_test)

    track_pinball.unit = "pinball loss"
