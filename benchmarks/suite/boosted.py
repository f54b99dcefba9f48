"""Boosted, calibrated and automatic forests."""

import fastforest
from benchmarks import libraries
from benchmarks.suite.harness import SIZES, Timed, load
from benchmarks.workloads import CLASSES, WORKLOADS


class _Case(Timed):
    param_names = ("workload", "size")
    family: str
    calibrates = False

    def setup(self, name, size):
        self.split = load(name, size).table
        task = "Classifier" if WORKLOADS[name].task == CLASSES else "Regressor"
        own = {"calibrate": True} if self.calibrates else {}
        self.model = getattr(fastforest, self.family + task)(
            n_jobs=libraries.N_THREADS, random_state=0, **own
        )
        self.time_fit()
        self.time_predict()

    def time_fit(self, *_):
        self.model.fit(self.split.X_train, self.split.y_train)

    def time_predict(self, *_):
        libraries.predict(self.model, self.split.X_test)

    def track_loss(self, *_):
        return libraries.loss(self.model, libraries.predict(self.model, self.split.X_test), self.split.y_test)


class Boosted(_Case):
    params = (["binary", "regression", "adult", "letter", "diamonds"], SIZES)
    family = "BoostedForest"


class Calibrated(_Case):
    params = (["mammography", "letter"], SIZES)
    family, calibrates = "RandomForest", True


class Automatic(_Case):
    params = (["adult", "california_housing"], SIZES)
    family = "AutoForest"
