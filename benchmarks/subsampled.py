"""Settings for large data against the Rust library: ``python -m benchmarks.subsampled PYTHON``.

That library has the same import name, so PYTHON is the interpreter of an environment of its own. It
subsamples by default; the settings here are those that docs/performance.md recommends.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import libraries, workloads
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing
from benchmarks.workloads import CLASSES

SETTINGS = {"n_estimators": 48, "max_samples": 150_000, "min_samples_leaf": 5, "max_features": 0.5}
REGRESSION_SETTINGS = SETTINGS | {"criterion": "mean_and_spread"}
PEER_PROGRAM = """
import sys, time, fastforest, numpy as np
data, has_classes = np.load("data.npz"), sys.argv[1] == "True"
X, y = data["X_train"], data["y_train"]
forest = (fastforest.FastForestClassifier if has_classes else fastforest.FastForest)(seed=0)
started = time.perf_counter()
forest.fit(X, y)
print(time.perf_counter() - started)
np.save("predictions.npy", (forest.predict_proba if has_classes else forest.predict)(data["X_test"]))
"""


def main() -> None:
    """Print fit times and held-out losses."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.subsampled", description=__doc__)
    parser.add_argument("python", type=Path)
    workloads.add_names_argument(parser, default="large")
    options = parser.parse_args()
    print_header(["Workload", "Fit, s", "Rust library's fit, s", "Loss", "Rust library's loss"])
    for name, workload, data in workloads.load_each(options.names):
        settings = SETTINGS if workload.task == CLASSES else REGRESSION_SETTINGS
        split, forest = data.matrix, libraries.make_forest(libraries.OURS, workload, **settings)
        seconds = best_timing(lambda: forest.fit(split.X_train, split.y_train)).seconds  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "data.npz"), **vars(split))
            command = [options.python.absolute(), "-I", "-c", PEER_PROGRAM, str(workload.task == CLASSES)]
            peer_seconds = float(subprocess.check_output(command, cwd=folder))
            predictions = libraries.predict(forest, split.X_test), np.load(Path(folder, "predictions.npy"))
        losses = [figure(libraries.loss(forest, one, split.y_test), 4) for one in predictions]
        print_row([name, figure(seconds), f"{figure(peer_seconds)} ({peer_seconds / seconds:.1f}x)", *losses])


if __name__ == "__main__":
    main()
