"""Choosing parameters out of bag, beside cross-validation in scikit-learn."""

from benchmarks import analyses, libraries
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed, load
from benchmarks.workloads import WORKLOADS
from fastforest import OOBSearch
from fastforest.inspection import oob_curve

FOREST_SIZES = {"small": range(10, 31, 10), "large": range(10, 301, 10)}


class TreesAndFeatures(Timed):
    params = (SIZES, LIBRARIES)
    param_names = ("size", "library")

    def setup(self, size, library):
        self.split = load("red_wine", size).matrix
        libraries.warm_up(library, WORKLOADS["red_wine"], self.split)

    def time_choose(self, size, library):
        analyses.choose(library, "red_wine", self.split, FOREST_SIZES[size])


class OutOfBag(Timed):
    params = (["binary", "letter", "diamonds"], SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        split = load(name, size).matrix
        self.data = split.X_train, split.y_train
        self.forest = libraries.make_forest(libraries.OURS, WORKLOADS[name]).fit(*self.data)

    def time_curve(self, *_):
        oob_curve(self.forest, *self.data)

    def time_search_depths(self, *_):
        OOBSearch(self.forest, {"max_depth": [*range(1, 21), None]}).fit(*self.data)

    def peakmem_search_depths(self, *_):
        self.time_search_depths()
