"""Permutation importance, on held-out rows and out of bag."""

from benchmarks import analyses, libraries
from benchmarks.suite.forests import fitted_forest
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed, load
from fastforest.inspection import permutation_importance

NAMES = ["binary", "california_housing", "adult", "letter"]


class HeldOut(Timed):
    params = (NAMES, SIZES, LIBRARIES)
    param_names = ("workload", "size", "library")

    def setup(self, name, size, library):
        self.split, self.forest = load(name, size).matrix, fitted_forest(name, size, library)

    def time_importance(self, name, size, library):
        analyses.importances(library, self.forest, self.split)

    def peakmem_importance(self, *case):
        self.time_importance(*case)


class OutOfBag(Timed):
    params = (NAMES, SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        self.split, self.forest = load(name, size).matrix, fitted_forest(name, size, libraries.OURS)

    def time_importance(self, *_):
        permutation_importance(self.forest, self.split.X_train, self.split.y_train, oob=True, random_state=0)
