"""Ways to predict and read that the main comparison misses: ``python -m benchmarks.paths [name ...]``."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse

import fastforest
from benchmarks import interfaces, libraries, synthetic
from benchmarks.libraries import N_THREADS, OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing

COMMON = {"n_jobs": N_THREADS, "random_state": 0}
N_WORDS, WORDS_PER_ROW = 50_000, 50


class Case(NamedTuple):
    """A call to time, and the call that it is compared with."""

    title: str
    ours: Callable[[], object]
    peer: str = ""
    theirs: Callable[[], object] | None = None


def _words(n_rows: int, are_skewed: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """Count words that are equally likely, or else as likely as Zipf's law says."""
    rng = np.random.default_rng(0)
    draws = rng.random(n_rows * WORDS_PER_ROW)
    words = (N_WORDS**draws - 1 if are_skewed else N_WORDS * draws).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(WORDS_PER_ROW)
    X = sparse.csr_array((np.ones(len(words), np.float32), (rows, words)), (n_rows, N_WORDS))
    return X, X @ rng.standard_normal(N_WORDS) > 0


def sparse_rows() -> Iterator[Case]:
    """Predict 10,000 rows of 50,000 columns with 10 trees."""
    for title, are_skewed in ("even", False), ("skewed", True):
        X, y = _words(15_000, are_skewed)
        forests = (libraries.module(name).RandomForestClassifier(10, **COMMON) for name in (OURS, SKLEARN))
        ours, theirs = (partial(one.fit(X[:5_000], y[:5_000]).predict_proba, X[5_000:]) for one in forests)
        yield Case(f"Predict, sparse, {title} words", ours, SKLEARN, theirs)


def shallow_trees() -> Iterator[Case]:
    """Predict 50,000 rows with 300 shallow trees. LightGBM's, if it is installed, have the same limits."""
    X, y = synthetic.regression(80_000)
    train, test = (X[:30_000], y[:30_000]), X[30_000:]
    for depth in 6, 10:
        shared = {"n_estimators": 300, "max_depth": depth, **COMMON}
        forest = fastforest.RandomForestRegressor(min_samples_leaf=20, max_features=0.3, **shared).fit(*train)
        case = Case(f"Predict, 300 trees of depth {depth}", partial(forest.predict, test))
        if find_spec("lightgbm"):
            booster = import_module("lightgbm").LGBMRegressor(num_leaves=2**depth, verbose=-1, **shared)
            case = case._replace(peer="LightGBM", theirs=partial(booster.fit(*train).predict, test))
        yield case


def isolation() -> Iterator[Case]:
    """Score 200,000 rows."""
    X = synthetic.regression(200_000)[0][:, :10].copy()
    ours, theirs = (libraries.module(name).IsolationForest(**COMMON).fit(X) for name in (OURS, SKLEARN))
    # scikit-learn scores on one thread unless joblib is told otherwise.
    with joblib.parallel_config("threading", n_jobs=N_THREADS):
        yield Case(
            "Isolation scores", partial(ours.score_samples, X), SKLEARN, partial(theirs.score_samples, X)
        )


def duplicates() -> Iterator[Case]:
    """Find clusters among 200,000 rows, of which 4,000 differ."""
    X, forest = synthetic.duplicate_rows(200_000)[0], fastforest.UnsupervisedForest(**COMMON)
    forest.fit(X[:1_000])  # loads the kernels, or the one long run would not count
    yield Case("Clusters of duplicate rows", partial(forest.fit, X))


def files() -> Iterator[Case]:
    """Predict from a file with two small trees, against only making a matrix of it."""
    with tempfile.TemporaryDirectory() as folder:
        for shape, interface in ("long", "csv"), ("wide", "parquet"):
            table = interfaces.SHAPES[shape].generate()
            fit, predict, read = interfaces.fit_and_predict(table, interface, Path(folder, shape))
            fit()
            yield Case(f"Read, {shape} {interface}", predict, "polars", read)


PATHS = {
    "sparse": sparse_rows,
    "shallow": shallow_trees,
    "isolation": isolation,
    "duplicates": duplicates,
    "files": files,
}


def compare(names: list[str]) -> None:
    """Print a row for each case."""
    print_header(["Case", "Seconds", "Peer", "Its seconds", "Times as long"])
    for name in names:
        for case in PATHS[name]():
            ours, cells = best_timing(case.ours).seconds, ["", ""]
            if case.theirs:
                theirs = best_timing(case.theirs).seconds
                cells = [figure(theirs), f"{theirs / ours:.2f}x"]
            print_row([case.title, figure(ours), case.peer, *cells])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paths", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PATHS)}")
    compare(parser.parse_args().names or list(PATHS))
