"""Run the scripts in examples/ with either library's estimators, and time their fits and predictions.

Usage: python -m benchmarks.tutorials [--libraries ...] [NAME ...]
"""

import argparse
import contextlib
import functools
import io
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from benchmarks.libraries import N_THREADS, OURS, SKLEARN, estimator_class
from benchmarks.workloads import File

EXAMPLES = Path(__file__).parents[1] / "examples"
TUTORIALS = {
    "maternal": ("maternal_health.py", "Maternal Health Risk Data Set.csv"),
    "bank": ("bank_marketing.py", "bank-additional-full.csv"),
    "houses": ("houses_and_mushrooms.py", "ames_train.csv"),
    "mushrooms": ("houses_and_mushrooms.py", "mushroom_cleaned.csv"),
    "iris": ("iris.py", "iris.data"),
    "wine": ("red_wine.py", "winequality-red.csv"),
}
CLASS_NAMES = "RandomForestClassifier", "RandomForestRegressor", "DecisionTreeClassifier"


class Stopwatch:
    """Sums the time inside methods, counting those that one another call only once."""

    def __init__(self) -> None:
        self.seconds, self.is_running = 0.0, False

    def timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(model: Any, *arguments: Any, **keywords: Any) -> Any:
            if self.is_running:
                return method(model, *arguments, **keywords)
            model.n_jobs, self.is_running, started = N_THREADS, True, time.perf_counter()
            result = method(model, *arguments, **keywords)
            self.seconds, self.is_running = self.seconds + time.perf_counter() - started, False
            return result

        return call


def run(name: str, library: str) -> tuple[float, str]:
    """Return the seconds that a tutorial spends in fit and predict, and what it prints."""
    script, data = TUTORIALS[name]
    classes = {class_name: estimator_class(library, class_name) for class_name in CLASS_NAMES}
    stopwatch, printed = Stopwatch(), io.StringIO()
    with contextlib.ExitStack() as stack:
        for kind in classes.values():
            for method in "fit", "predict":
                stack.enter_context(mock.patch.object(kind, method, stopwatch.timed(getattr(kind, method))))
        if library != OURS:
            stack.callback(sys.modules.__setitem__, OURS, import_module(OURS))
            sys.modules[OURS] = SimpleNamespace(**classes)
        stack.enter_context(
            mock.patch.object(sys, "argv", [script, str(File(f"tutorials/{data}", target="").path.resolve())])
        )
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.enter_context(contextlib.redirect_stdout(printed))
        runpy.run_path(str(EXAMPLES / script))
    return stopwatch.seconds, printed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TUTORIALS, help=", ".join(TUTORIALS))
    parser.add_argument("--libraries", nargs="+", default=[OURS, SKLEARN], choices=[OURS, SKLEARN])
    arguments = parser.parse_args()
    for name in arguments.names:
        for library in arguments.libraries:
            if library == OURS:
                run(name, library)  # compiles or loads the kernels
            seconds, printed = run(name, library)
            print(f"== {name}, {library}: {seconds:.4f} s in fit and predict\n{printed}", flush=True)


if __name__ == "__main__":
    main()
