"""Held-out loss on tables with text columns: ``python -m benchmarks.categories [names]``.

The first table sets native splits beside scikit-learn on ordinal codes and YDF's native splits, with the
same trees, depth, leaf size and candidates. The second adds a column of random identifiers.
"""

import argparse
import math
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from benchmarks import libraries, workloads
from benchmarks.accuracy import CACHE_VARIABLE, held_out_loss, peer_losses
from benchmarks.libraries import OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.workloads import CLASSES, TRAIN_SHARE, Data, Split, Workload

TABLES = ["adult", "amazon_access", "diamonds", "melbourne", "ames", "bank", "flights_3m"]
WITH_IDENTIFIERS = ["adult", "amazon_access"]
N_IDENTIFIERS = 10_000
N_SPLITS = 5


def with_text(name: str, data: Data) -> Data:
    """Write codes as text where the file stores categories as integers."""
    if name != "amazon_access":
        return data
    schema = pa.schema([(column, pa.string()) for column in data.features.column_names])
    return Data(data.features.cast(schema), data.target, data.train_rows, data.test_rows)


def _columns_for_ydf(table: pa.Table) -> dict[str, np.ndarray]:
    def convert(column: pa.ChunkedArray) -> np.ndarray:
        if pa.types.is_string(column.type):
            return column.fill_null("").to_numpy().astype(bytes)
        return (column.cast(pa.int64()) if pa.types.is_temporal(column.type) else column).to_numpy() * 1.0

    return {f"x{index}": convert(column) for index, column in enumerate(table.columns)}


def ydf_loss(workload: Workload, split: Split) -> float:
    """Fit YDF's forest with scikit-learn's defaults, and score it."""
    import ydf

    has_classes, n_columns = workload.task == CLASSES, split.X_train.num_columns
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if has_classes else ydf.Task.REGRESSION,
        num_trees=workload.n_trees,
        max_depth=-1,
        min_examples=1,
        num_candidate_attributes=math.isqrt(n_columns) if has_classes else -1,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=libraries.N_THREADS,
    )
    model = learner.train(_columns_for_ydf(split.X_train) | {"y": split.y_train}, verbose=0)
    errors = model.predict(_columns_for_ydf(split.X_test)) - split.y_test
    return 2 * np.mean(errors**2) if has_classes else np.sqrt(np.mean(errors**2))


def compare(name: str, workload: Workload, data: Data, n_seeds: int, has_ydf: bool) -> list[str]:
    """Return a row of the first table."""
    cache = Path(os.environ[CACHE_VARIABLE]) if CACHE_VARIABLE in os.environ else None
    ours, theirs = (
        [libraries.make_forest(one, workload, random_state=seed) for seed in range(n_seeds)]
        for one in (OURS, SKLEARN)
    )
    table = with_text(name, data).table
    loss = np.mean([held_out_loss(forest, table) for forest in ours])
    peers = [
        np.mean(list(peer_losses(iter(theirs), data.matrix, cache))),
        *([ydf_loss(workload, table)] if has_ydf else []),
    ]
    return [name, figure(loss, 4), *(f"{figure(peer, 4)} ({loss / peer - 1:+.1%})" for peer in peers)]


def identifier_cost(name: str, workload: Workload, data: Data) -> list[str]:
    """Return a row of the second table: held-out loss and out-of-bag loss over it, without and with."""
    results = []
    for seed in range(N_SPLITS):
        rng, features = np.random.default_rng(seed), with_text(name, data).features
        rows = np.split(rng.permutation(len(features)), [round(TRAIN_SHARE * len(features))])
        identifiers = pa.array(rng.integers(0, N_IDENTIFIERS, len(features)).astype(str))
        for table in features, features.append_column("identifier", identifiers):
            split = Data(table, data.target, *rows).table
            forest = libraries.make_forest(OURS, workload, random_state=seed, oob_score=True)
            loss = held_out_loss(forest, split)
            estimates = forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_
            results.append((loss, libraries.loss(forest, estimates, split.y_train) / loss))
    (plain, plain_ratio), (noisy, noisy_ratio) = np.mean(np.reshape(results, (N_SPLITS, 2, 2)), axis=0)
    return [name, figure(plain, 4), f"{noisy / plain - 1:+.1%}", f"{plain_ratio:.3f}", f"{noisy_ratio:.3f}"]


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.categories", description=__doc__)
    parser.add_argument("names", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=3, help="ours and scikit-learn's (default: 3)")
    parser.add_argument("--no-ydf", action="store_true")
    options = parser.parse_args()
    print_header(["Table", "fastforest", "scikit-learn, ordinal codes", *["YDF"] * (not options.no_ydf)])
    for name, workload, data in workloads.load_each([options.names]):
        print_row(compare(name, workload, data, options.seeds, not options.no_ydf))
    print()
    print_header(
        ["Table", "Held-out loss", "With identifiers", "Out-of-bag over held-out", "With identifiers"]
    )
    for name, workload, data in workloads.load_each(
        [[name for name in options.names if name in WITH_IDENTIFIERS]]
    ):
        print_row(identifier_cost(name, workload, data))


if __name__ == "__main__":
    main()
