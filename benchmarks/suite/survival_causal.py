"""Survival and causal forests. Their peers need another environment: see `benchmarks.survival_causal`."""

import numpy as np

from benchmarks.libraries import N_THREADS
from benchmarks.suite.harness import SIZES, Timed
from benchmarks.survival_causal import simulations
from fastforest import CausalForest, RandomSurvivalForest

ROWS = {"small": 2_000, "large": 100_000}


class Survival(Timed):
    params = (SIZES,)
    param_names = ("size",)

    def setup(self, size):
        self.train, self.test = simulations.survival(ROWS[size]), simulations.survival(ROWS[size] // 5, 1)
        self.forest = RandomSurvivalForest(n_jobs=N_THREADS, random_state=0).fit(*self.train)

    def time_fit(self, _):
        self.forest.fit(*self.train)

    def peakmem_fit(self, _):
        self.forest.fit(*self.train)

    def time_curves(self, _):
        self.forest.predict_survival_function(self.test[0], np.linspace(0, 2, 20))

    def track_concordance(self, _):
        return self.forest.score(*self.test)

    track_concordance.unit = "concordance"


class Causal(Timed):
    params = (SIZES,)
    param_names = ("size",)

    def setup(self, size):
        self.train = simulations.trial("confounded", ROWS[size])
        self.test = simulations.trial("confounded", ROWS[size] // 5, 1)
        self.forest = CausalForest(n_jobs=N_THREADS, random_state=0)
        self.time_fit(size)

    def time_fit(self, _):
        self.forest.fit(self.train.X, self.train.y, treatment=self.train.treatment)

    def time_intervals(self, _):
        self.forest.predict_interval(self.test.X)

    def track_rmse(self, _):
        return np.sqrt(np.mean((self.forest.predict(self.test.X) - self.test.effect) ** 2))

    track_rmse.unit = "RMSE"
