"""Time tuning, importances and quantiles beside their peers: ``python -m benchmarks.analyses [jobs]``.

Every library gets the same float32 matrix and two threads. Run it on an otherwise idle machine.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import cross_val_score

from benchmarks import libraries
from benchmarks.libraries import N_THREADS, OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing
from benchmarks.workloads import WORKLOADS, Split
from fastforest import OOBSearch

QUANTILE_FOREST = "quantile_forest"
QUANTILES = [0.05, 0.5, 0.95]
RMSE = "neg_root_mean_squared_error"
N_SEEDS = 20

Case = tuple[
    str, Callable[[], Any], Callable[[Any], str]
]  # a workload, a call, and what to say of its result


def choose(library: str, name: str, split: Split, sizes: range) -> dict[str, int]:
    """Choose `n_estimators` and `max_features`: from the whole grid, or by a five-fold loop over each."""
    grid = {"n_estimators": sizes, "max_features": range(1, split.X_train.shape[1] + 1)}
    forest, data = partial(libraries.make_forest, library, WORKLOADS[name]), (split.X_train, split.y_train)
    if library == OURS:
        return OOBSearch(forest(), grid, scoring=RMSE).fit(*data).best_params_

    def validated(parameter: str, value: int) -> float:
        return cross_val_score(forest(**{parameter: value}), *data, scoring=RMSE).mean()

    return {parameter: max(values, key=partial(validated, parameter)) for parameter, values in grid.items()}


def error_without_twins(name: str, split: Split, parameters: dict[str, int]) -> float:
    """Return the mean RMSE of many forests, on the held-out rows that equal no training row."""
    seen = {row.tobytes() for row in split.X_train}
    is_new = np.array([row.tobytes() not in seen for row in split.X_test])
    errors = []
    for seed in range(N_SEEDS):
        forest = libraries.make_forest(OURS, WORKLOADS[name], random_state=seed, **parameters)
        predictions = forest.fit(split.X_train, split.y_train).predict(split.X_test[is_new])
        errors.append(libraries.loss(forest, predictions, split.y_test[is_new]))
    return float(np.mean(errors))


def importances(library: str, forest: Any, split: Split) -> np.ndarray:
    """Shuffle each column of the held-out rows five times."""
    measure = import_module(f"{library}.inspection").permutation_importance
    return measure(forest, split.X_test, split.y_test, n_repeats=5, random_state=0).importances_mean


def quantile_forest(library: str, name: str, **parameters: Any) -> Any:
    """Return a library's unfitted quantile forest."""
    forest_class = import_module(library).RandomForestQuantileRegressor
    return forest_class(WORKLOADS[name].n_trees, n_jobs=N_THREADS, random_state=0, **parameters)


def coverage(bands: np.ndarray, y: np.ndarray) -> float:
    """Return the share of targets between the outer quantiles."""
    return float(np.mean((bands[:, 0] <= y) & (y <= bands[:, -1])))


def pinball(bands: np.ndarray, y: np.ndarray) -> float:
    """Return the mean pinball loss of the quantiles."""
    losses = [mean_pinball_loss(y, band, alpha=alpha) for alpha, band in zip(QUANTILES, bands.T, strict=True)]
    return float(np.mean(losses))


def _search_cases(library: str) -> Iterator[Case]:
    name, split = "red_wine", WORKLOADS["red_wine"].load().matrix
    call = partial(choose, library, name, split, range(10, 301, 10))
    yield name, call, lambda chosen: f"{chosen}: RMSE {error_without_twins(name, split, chosen):.4f}"


def _importance_cases(library: str) -> Iterator[Case]:
    for name in ("california_housing", "adult"):
        split = WORKLOADS[name].load().matrix
        forest = libraries.make_forest(library, WORKLOADS[name]).fit(split.X_train, split.y_train)
        yield name, partial(importances, library, forest, split), lambda falls: f"largest {falls.max():.3f}"


def _fit_and_predict(forest: Any, split: Split) -> tuple[np.ndarray, np.ndarray]:
    return forest.fit(split.X_train, split.y_train).predict(split.X_test, quantiles=QUANTILES), split.y_test


def _quantile_cases(library: str) -> Iterator[Case]:
    for name in ("california_housing", "diamonds"):
        call = partial(_fit_and_predict, quantile_forest(library, name), WORKLOADS[name].load().matrix)
        yield (
            name,
            call,
            lambda result: f"covers {coverage(*result):.1%}, pinball {figure(pinball(*result), 4)}",
        )


JOBS = {
    "search": (_search_cases, SKLEARN),
    "importance": (_importance_cases, SKLEARN),
    "quantiles": (_quantile_cases, QUANTILE_FOREST),
}


def _with_cpu_time(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return call(), time.process_time() - started


def main() -> None:
    """Print a row for each job, library and workload."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--only", choices=["ours", "peer"], help="time one side")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    print_header(["Job", "Workload", "Library", "Seconds", "CPU seconds", "Result"])
    for job in arguments.jobs:
        cases, peer = JOBS[job]
        for library in {"ours": [OURS], "peer": [peer], None: [OURS, peer]}[arguments.only]:
            for name, call, describe in cases(library):
                (result, cpu_seconds), seconds, _ = best_timing(partial(_with_cpu_time, call))
                print_row([job, name, library, figure(seconds), figure(cpu_seconds), describe(result)])


if __name__ == "__main__":
    main()
