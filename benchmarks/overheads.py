"""What surrounds the kernels: ``python -m benchmarks.overheads MEASUREMENT``."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

from benchmarks import libraries
from benchmarks.libraries import LIBRARIES, OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.suite.options import N_ROWS, OPTIONS, make_data, make_estimator
from benchmarks.timing import best_timing
from benchmarks.workloads import WORKLOADS
from fastforest.engine.runtime import threads

START_UP_ROUNDS = 7
FIT_IRIS = """
from sklearn.datasets import load_iris
from {} import RandomForestClassifier
X, y = load_iris(return_X_y=True)
RandomForestClassifier().fit(X, y).predict(X)
"""


def one_row() -> None:
    """Time `predict_proba` on one row of adult, a different row each call."""
    import onnxruntime

    workload, data = WORKLOADS["adult"], WORKLOADS["adult"].load()
    on_matrix, on_table = (
        libraries.make_forest(OURS, workload).fit(split.X_train, split.y_train)
        for split in (data.matrix, data.table)
    )
    session = onnxruntime.InferenceSession(on_matrix.to_onnx().SerializeToString())
    name, output = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    cases = {
        "fastforest, array": (on_matrix.predict_proba, data.matrix.X_test),
        "ONNX Runtime, array": (lambda row: session.run(output, {name: row}), data.matrix.X_test),
        "fastforest, Arrow table with text": (on_table.predict_proba, data.table.X_test),
    }
    print_header(["One row", "µs"])
    for title, (predict, X) in cases.items():
        rows = [X[row : row + 1] for row in range(500)]
        seconds = min(timeit.repeat(lambda: list(map(predict, rows)), number=1, repeat=7))  # noqa: B023
        print_row([title, figure(seconds / len(rows) * 1e6)])


def _serial_seconds(call: Callable[[], Any]) -> float:
    """Return how long a call spends outside sections that run on several threads."""
    parallel = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            parallel.append(time.perf_counter() - started)
            return result

        return run

    with (
        mock.patch.object(threads, "_fan_out", timed(threads._fan_out)),
        mock.patch.object(threads, "_run_in_threads", timed(threads._run_in_threads)),
    ):
        started = time.perf_counter()
        call()
        return time.perf_counter() - started - sum(parallel)


def thread_scaling() -> None:
    """Time 100 trees on one and two threads. The serial share is of the one-thread time."""
    workload = WORKLOADS["binary"]
    split = workload.load().matrix
    libraries.warm_up(OURS, workload, split)
    forest = libraries.make_forest(OURS, workload, n_estimators=100)
    calls = {
        "fit": lambda: forest.fit(split.X_train, split.y_train),
        "predict": lambda: forest.predict_proba(split.X_test),
    }
    print_header(["binary, 100 trees", "One thread, s", "Two threads, s", "Speed-up", "Serial share"])
    for title, call in calls.items():
        one, two = (forest.set_params(n_jobs=n_jobs) and best_timing(call).seconds for n_jobs in (1, 2))
        print_row(
            [title, figure(one), figure(two), f"{one / two:.2f}x", f"{_serial_seconds(call) / one:.1%}"]
        )


def one_tree() -> None:
    """Time the whole fit of a single tree on a million rows, on one and two threads."""
    print_header(["One tree", "One thread, s", "Two threads, s", "Speed-up"])
    for name in "binary", "regression":
        workload, seconds = WORKLOADS[name], []
        split = workload.load().matrix
        for n_jobs in 1, 2:
            forest = libraries.make_forest(OURS, workload, n_estimators=1, n_jobs=n_jobs)
            seconds.append(best_timing(partial(forest.fit, split.X_train, split.y_train)).seconds)
        print_row([name, *map(figure, seconds), f"{seconds[0] / seconds[1]:.2f}x"])


def extra_trees() -> None:
    """Time the fit of extra trees on 50,000 rows, beside scikit-learn's."""
    print_header(["Fit", "fastforest, s", "scikit-learn, s", "Ratio"])
    for option in OPTIONS["extra_trees_regressor"], OPTIONS["extra_trees_classifier"]:
        X, y = make_data(option, N_ROWS["large"])
        ours, theirs = (
            best_timing(partial(make_estimator(option, library).fit, X, y)).seconds
            for library in (OURS, SKLEARN)
        )
        print_row([option.class_name, figure(ours), figure(theirs), f"{theirs / ours:.1f}x"])


def start_up(python: str) -> None:
    """Time new processes that import, fit iris and predict, with the package that `python` has installed."""

    def run(library: str, cache: str) -> float:
        # -I keeps out the checkout, which has no shipped kernels, and lets bytecode be written.
        command = [python, "-I", "-c", FIT_IRIS.format(LIBRARIES[library].module)]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return timeit.timeit(lambda: subprocess.run(command, env=environment, check=True), number=1)

    with tempfile.TemporaryDirectory() as cache:
        run(SKLEARN, cache)  # or whichever ran first would pay for reading the libraries that both use
        first = run(OURS, cache)
        rounds = [(run(OURS, cache), run(SKLEARN, cache)) for _ in range(START_UP_ROUNDS)]
    later, theirs = map(statistics.median, zip(*rounds, strict=True))
    print_header(["New process", "Seconds", "More than scikit-learn"])
    print_row(["fastforest, first run with an empty cache", figure(first), f"{first - theirs:.2f}"])
    print_row(["fastforest, later runs", figure(later), f"{later - theirs:.2f}"])
    print_row([SKLEARN, figure(theirs), ""])


if __name__ == "__main__":
    measurements = {
        "one-row": one_row,
        "threads": thread_scaling,
        "one-tree": one_tree,
        "extra-trees": extra_trees,
        "start-up": lambda: start_up(options.python),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overheads", description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument(
        "--python", default=sys.executable, help="for start-up: an interpreter with the wheel"
    )
    options = parser.parse_args()
    measurements[options.measurement]()
