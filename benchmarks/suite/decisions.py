"""Intervals and sets, requests, input checks, reasons, dependence, selection, the report."""

from functools import cache

import fastforest as ff
from benchmarks.suite.harness import SIZES, Timed, load
from benchmarks.workloads import CLASSES, WORKLOADS
from fastforest import inspection
from fastforest.model.decisions.judging import further_scores

_EXPLAINED_ROWS = 20


@cache
def fitted(name, size):
    split = load(name, size).table
    kind = ff.RandomForestClassifier if WORKLOADS[name].task == CLASSES else ff.RandomForestRegressor
    return kind(WORKLOADS[name].n_trees, min_samples_leaf=5, oob_score=True, random_state=0).fit(
        split.X_train, split.y_train
    )


class Decisions(Timed):
    params = (["binary", "diamonds"], SIZES)
    param_names = ("workload", "size")

    def setup(self, name, size):
        self.split, self.forest = load(name, size).table, fitted(name, size)
        self.X, self.y = self.split.X_test, self.split.y_test
        self.records = self.X[:100].to_pylist()

    def time_intervals_or_sets(self, *_):
        (getattr(self.forest, "predict_set", None) or self.forest.predict_interval)(self.X)

    def time_100_dicts(self, *_):
        for record in self.records:
            self.forest.predict(record)

    def time_check_input(self, *_):
        inspection.check_input(self.forest, self.X)

    def time_checked_batches(self, *_):
        list(self.forest.predict_batches(self.X))

    def time_predict_and_judge(self, *_):
        model = self.forest.model_
        further_scores(model.task, model.task.encode(self.y[:, None]), model.values(self.X))

    def time_reasons(self, *_):
        list(self.forest.predict_batches(self.X[:_EXPLAINED_ROWS], reasons=3))

    def time_partial_dependence(self, *_):
        inspection.partial_dependence(self.forest, self.X, 0)

    def time_selector(self, *_):
        ff.ForestSelector(random_state=0).fit(self.split.X_train, self.split.y_train)

    def time_report(self, *_):
        self.forest.report(self.X, self.y)
