"""Proximities, outlier scores, clusters, isolation forests and imputation."""

from benchmarks import unlabelled
from benchmarks.libraries import N_THREADS, OURS
from benchmarks.suite.forests import fitted_forest
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed, load
from fastforest import UnsupervisedForest
from fastforest.inspection import outlier_scores, proximity


class Proximities(Timed):
    params = (["binary", "duplicate_rows", "letter"], SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        self.split, self.forest = load(name, size).matrix, fitted_forest(name, size, OURS)

    def time_proximity(self, *_):
        proximity(self.forest, self.split.X_train)

    def peakmem_proximity(self, *_):
        proximity(self.forest, self.split.X_train)

    def time_outlier_scores(self, *_):
        outlier_scores(self.forest, self.split.X_train, self.split.y_train)


class Clusters(Timed):
    params = (["duplicate_rows", "adult"], SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        self.X = load(name, size).table.X_train

    def time_fit(self, *_):
        UnsupervisedForest(n_jobs=N_THREADS, random_state=0).fit(self.X)


class Isolation(Timed):
    params = (["binary", "outlier_cover"], SIZES, LIBRARIES)
    param_names = ("workload", "size", "library")

    def setup(self, name, size, library):
        self.X = load(name, size).matrix.X_train

    def time_fit_and_score(self, name, size, library):
        unlabelled.isolation_scores(library, self.X)


class Imputation(Timed):
    params = (unlabelled.IMPUTED_TABLES, SIZES, LIBRARIES)
    param_names = ("workload", "size", "library")

    def setup(self, name, size, library):
        self.gaps = unlabelled.Gaps(load(name, size))

    def time_fill(self, name, size, library):
        self.gaps.fill(library)
