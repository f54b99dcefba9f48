"""Random forests on the like-for-like matrix: time, peak memory, model size and loss."""

from functools import cache

from benchmarks import libraries
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed, load
from benchmarks.workloads import HEADLINE, SHAPES, WORKLOADS

PARAMS = ([*HEADLINE, *SHAPES], SIZES, LIBRARIES)
PARAM_NAMES = ("workload", "size", "library")


@cache
def fitted_forest(name, size, library):
    split = load(name, size).matrix
    return libraries.make_forest(library, WORKLOADS[name]).fit(split.X_train, split.y_train)


class Fit(Timed):
    params = PARAMS
    param_names = PARAM_NAMES

    def setup(self, name, size, library):
        self.split = load(name, size).matrix
        self.forest = libraries.make_forest(library, WORKLOADS[name])
        libraries.warm_up(library, WORKLOADS[name], self.split)

    def time_fit(self, *_):
        self.forest.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, *_):
        """Peak memory of the process, which includes the data."""
        self.forest.fit(self.split.X_train, self.split.y_train)


class Fitted(Timed):
    params = PARAMS
    param_names = PARAM_NAMES

    def setup(self, name, size, library):
        self.split = load(name, size).matrix
        self.forest = fitted_forest(name, size, library)
        self.predictions = libraries.predict(self.forest, self.split.X_test)

    def time_predict(self, *_):
        libraries.predict(self.forest, self.split.X_test)

    def track_loss(self, *_):
        return libraries.loss(self.forest, self.predictions, self.split.y_test)

    track_loss.unit = "Brier score or RMSE"

    def track_model_size(self, name, size, library):
        return libraries.model_bytes(library, self.forest)

    track_model_size.unit = "bytes"
