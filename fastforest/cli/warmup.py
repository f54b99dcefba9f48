"""``fastforest warmup``."""

import argparse
import pickle
import time
from itertools import product

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.cli.reports import Report

_ROWS = 2000  # enough for the work to be shared among threads
_WIDE_COLUMNS = 1200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: there is one set of default kernels."""


def run(arguments: argparse.Namespace) -> Report:
    """Compile the kernels that default settings use, so that later processes start at once."""
    started, numbers = time.perf_counter(), np.random.default_rng(0).random((_ROWS, 4))
    digits = (numbers[:, 0] * 10).astype(int)
    inputs = numbers, numbers.astype(np.float32), pa.table({"a": numbers[:, 1], "b": digits.astype(str)})
    tasks = (
        (RandomForestRegressor, numbers[:, 0]),
        (RandomForestClassifier, digits % 2),
        (RandomForestClassifier, digits),
    )
    for (estimator, y), X in tqdm(list(product(tasks, inputs)), desc="Compiling", disable=None, leave=False):
        model = estimator(n_estimators=40, oob_score=True, random_state=0).fit(X, y)
        model.predict(X)
        model.predict(X[:1])
        # Unpickling runs the same checks as loading a file.
        pickle.loads(pickle.dumps(model)).summary()
    for dtype in np.float32, np.float64:  # wide tables are copied into columns, and walked unranked
        wide = np.tile(numbers.astype(dtype), _WIDE_COLUMNS // 4)
        RandomForestRegressor(2).fit(wide, digits).predict(wide)
    seconds = time.perf_counter() - started
    return Report({"seconds": seconds}, f"The default kernels are ready ({seconds:.1f} s).")
