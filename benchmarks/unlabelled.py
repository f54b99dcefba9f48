"""Forests without labels, beside their peers: ``python -m benchmarks.unlabelled [--only part ...]``."""

import argparse
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks import libraries, synthetic
from benchmarks.libraries import N_THREADS, OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing
from benchmarks.workloads import MISSING_CODE, WORKLOADS, Data, MissingDataError
from fastforest import ForestImputer, RandomForestClassifier, UnsupervisedForest
from fastforest.estimators.imputer import AUTO_SAMPLES
from fastforest.inspection import outlier_scores, proximity

OUTLIER_TABLES = ["outlier_annthyroid", "outlier_cardio", "outlier_satellite", "outlier_cover"]
IMPUTED_TABLES = ["california_housing", "adult"]
SEEDS = range(10)
HIDDEN_SHARE = 0.2
IMPUTER_TREES = 10


def all_rows(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Return the like-for-like matrix and the target, with nothing held out."""
    split = data.matrix
    return np.vstack((split.X_train, split.X_test)), np.concatenate((split.y_train, split.y_test))


def isolation_scores(library: str, X: np.ndarray, seed: int = 0) -> np.ndarray:
    """Fit an isolation forest and score its rows, with threads for both."""
    forest = libraries.module(library).IsolationForest(n_jobs=N_THREADS, random_state=seed).fit(X)
    # scikit-learn scores on one thread unless joblib is told otherwise.
    with joblib.parallel_config("threading", n_jobs=N_THREADS):
        return forest.score_samples(X)


class Gaps:
    """A workload's features with a share of the cells hidden. Text is held as ordinal codes."""

    def __init__(self, data: Data) -> None:
        X = all_rows(data)[0].astype(np.float64)
        self.truth = np.where(X == MISSING_CODE, np.nan, X)
        self.is_text = np.array([kind == "string" for kind in data.features.schema.types])
        self.is_hidden = (np.random.default_rng(0).random(X.shape) < HIDDEN_SHARE) & (X != MISSING_CODE)
        self.X = np.where(self.is_hidden, np.nan, self.truth)

    def fill_simply(self) -> np.ndarray:
        """Fill with each column's mean, or its commonest level."""
        typical = np.nanmean(self.X, axis=0)
        for column in np.flatnonzero(self.is_text):
            codes = self.X[:, column]
            typical[column] = np.bincount(codes[~np.isnan(codes)].astype(int)).argmax()
        return np.where(np.isnan(self.X), typical, self.X)

    def fill(self, library: str, same_trees: bool = False) -> np.ndarray:
        """Fill by as many rounds and trees in both libraries; with `same_trees`, by trees as in ours."""
        ours = ForestImputer(
            IMPUTER_TREES, categorical_features=self.is_text, n_jobs=N_THREADS, random_state=0
        )
        if library == OURS:
            return ours.fit_transform(self.X)
        shared = ["n_estimators", "n_jobs", "random_state"] + [
            "min_samples_leaf",
            "max_features",
        ] * same_trees
        forest = RandomForestRegressor(**{name: getattr(ours, name) for name in shared})
        if same_trees and (~np.isnan(self.X)).sum(axis=0).min() > AUTO_SAMPLES:
            forest.set_params(max_samples=AUTO_SAMPLES)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return IterativeImputer(forest, max_iter=ours.max_iter).fit_transform(self.X)

    def errors(self, filled: np.ndarray) -> tuple[float, float]:
        """Return the means over columns of RMSE in standard deviations, and of the share of wrong text."""
        misses = np.where(self.is_hidden, np.where(self.is_text, filled.round(), filled) - self.truth, np.nan)
        scaled = np.sqrt(np.nanmean(misses**2, axis=0)) / np.nanstd(self.truth, axis=0)
        wrong = (np.abs(misses) > 0).sum(axis=0) / self.is_hidden.sum(axis=0)
        return float(scaled[~self.is_text].mean()), float(wrong[self.is_text].mean())


def peak_bytes(call: Callable[[], Any]) -> int:
    """Return the most memory that a call's arrays take at once."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def report_proximity() -> None:
    """Print the time and memory of proximities, on rows that the forest was fitted on."""
    print_header(["Rows", "Seconds", "Peak MB"])
    for n_rows in (100_000, 1_000_000):
        X, y = synthetic.binary(n_rows)
        model = libraries.make_forest(OURS, WORKLOADS["binary"]).fit(X, y)
        call = partial(proximity, model, X)
        print_row([f"{n_rows:,}", figure(best_timing(call).seconds), figure(peak_bytes(call) / 1e6)])


def report_labels() -> None:
    """Print how well outlier scores find the 2% of letter's labels that were flipped."""
    X, y = all_rows(WORKLOADS["letter"].load())
    rng, n_classes = np.random.default_rng(0), y.max() + 1
    is_flipped = rng.permutation(len(y)) < 0.02 * len(y)
    y = np.where(is_flipped, (y + rng.integers(1, n_classes, len(y))) % n_classes, y)
    model = RandomForestClassifier(n_jobs=N_THREADS, random_state=0).fit(X, y)
    timing = best_timing(partial(outlier_scores, model, X, y))
    print_header(["Table", "AUC", "Seconds"])
    print_row(["letter", figure(roc_auc_score(is_flipped, timing.result)), figure(timing.seconds)])


def report_clusters() -> None:
    """Print the adjusted Rand index of clusters against the classes, as a mean over seeds."""
    print_header(["Table", "UnsupervisedForest", "k-means"])
    for name in ("tissue_gene_expression", "iris"):
        X, y = all_rows(WORKLOADS[name].load())
        means = [
            np.mean([adjusted_rand_score(y, kind(y.max() + 1, random_state=s).fit_predict(X)) for s in SEEDS])
            for kind in (UnsupervisedForest, partial(KMeans, n_init=10))
        ]
        print_row([name, *map(figure, means)])


def report_isolation() -> None:
    """Print the mean AUC over seeds, and the time to fit and score."""
    print_header(["Table", "AUC", "scikit-learn's", "Seconds", "scikit-learn's"])
    for name in OUTLIER_TABLES:
        X, y = all_rows(WORKLOADS[name].load())
        runs = [partial(isolation_scores, library, X) for library in (OURS, SKLEARN)]
        areas = [np.mean([roc_auc_score(y, -run(seed)) for seed in SEEDS]) for run in runs]
        print_row([name, *map(figure, areas), *(figure(best_timing(run).seconds) for run in runs)])


def report_imputer() -> None:
    """Print the errors in hidden cells, and the time to fill them."""
    print_header(["Table", "Method", "Error in numbers", "Wrong text", "Seconds"])
    for name in IMPUTED_TABLES:
        gaps = Gaps(WORKLOADS[name].load())
        fills = {
            "ForestImputer": partial(gaps.fill, OURS),
            "IterativeImputer, default trees": partial(gaps.fill, SKLEARN),
            "IterativeImputer, trees as ours": partial(gaps.fill, SKLEARN, same_trees=True),
            "Mean or mode": gaps.fill_simply,
        }
        for method, fill in fills.items():
            timing = best_timing(fill)
            print_row([name, method, *map(figure, (*gaps.errors(timing.result), timing.seconds))])


REPORTS = {
    "proximity": report_proximity,
    "labels": report_labels,
    "clusters": report_clusters,
    "isolation": report_isolation,
    "imputer": report_imputer,
}


def main() -> None:
    """Print the tables that the command line names, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=REPORTS, default=list(REPORTS))
    for name in parser.parse_args().only:
        try:
            REPORTS[name]()
        except MissingDataError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
        print()


if __name__ == "__main__":
    main()
