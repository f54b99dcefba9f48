"""Measure intervals and sets, the selector, partial dependence, requests, input checks and the report.

python -m benchmarks.decisions                    # every part
python -m benchmarks.decisions timed              # those that need an idle machine
python -m benchmarks.decisions coverage --tables diamonds adult
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
from sklearn import ensemble
from sklearn import inspection as sklearn_inspection

import fastforest as ff
from benchmarks import synthetic
from benchmarks.timing import best_timing, single_timing
from benchmarks.workloads import CLASSES, GROUPS, WORKLOADS, MissingDataError, Split, matching
from fastforest import inspection
from fastforest.model.batches import Asked, prediction_batches
from fastforest.model.decisions.drift import Watch

LEVELS = [0.8, 0.9, 0.95]
N_TRUE, N_NOISE = 5, 50
_MOST_ROWS, _FEW_ROWS = 25_000, 10_000


def _splits(name: str) -> Iterator[Split]:
    """Yield the usual split or, for a small table, five that hold out every row once."""
    data = WORKLOADS[name].load(_MOST_ROWS)
    rows = np.concatenate([data.test_rows, data.train_rows])
    for held_out in np.array_split(rows, 5)[: 5 if len(rows) < _FEW_ROWS else 1]:
        yield replace(data, train_rows=rows[~np.isin(rows, held_out)], test_rows=held_out).matrix


def _mapie_bounds(split: Split) -> np.ndarray:
    """Return the intervals of the split method, which keeps a quarter of the rows from the forest."""
    from mapie.regression import SplitConformalRegressor

    cut = len(split.y_train) * 3 // 4
    forest = ff.RandomForestRegressor(random_state=0).fit(split.X_train[:cut], split.y_train[:cut])
    mapie = SplitConformalRegressor(forest, LEVELS).conformalize(split.X_train[cut:], split.y_train[cut:])
    return mapie.predict_interval(split.X_test)[1].transpose(2, 0, 1)


def _bounds(kind: type, split: Split) -> np.ndarray:
    model = kind(oob_score=True, random_state=0).fit(split.X_train, split.y_train)
    return np.array([model.predict_interval(split.X_test, level) for level in LEVELS])


def _interval_lines(splits: list[Split]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    methods = {"MAPIE": _mapie_bounds} if find_spec("mapie") else {}
    methods["forest"] = partial(_bounds, ff.RandomForestRegressor)
    methods["quantile forest"] = partial(_bounds, ff.RandomForestQuantileRegressor)
    y = np.concatenate([split.y_test for split in splits])
    for method, bounds_of in methods.items():
        lower, upper = np.concatenate(list(map(bounds_of, splits)), axis=1).transpose(2, 0, 1)
        yield method, (lower <= y) & (y <= upper), upper - lower


def _set_lines(splits: list[Split]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    covered, sizes, right = [], [], []
    for split in splits:
        model = ff.RandomForestClassifier(oob_score=True, random_state=0).fit(split.X_train, split.y_train)
        sets = np.array([model.predict_set(split.X_test, level) for level in LEVELS])
        covered.append((sets & (split.y_test[:, None] == model.classes_)).any(axis=2))
        sizes.append(sets.sum(axis=2))
        right.append(model.predict(split.X_test) == split.y_test)
    yield f"sets (one label: {np.concatenate(right).mean():.1%})", np.hstack(covered), np.hstack(sizes)


def coverage(arguments: argparse.Namespace) -> None:
    """Coverage in percent, and mean width or set size, at levels of 80, 90 and 95% on held-out rows."""
    for name in (name for names in arguments.tables for name in names):
        try:
            splits = list(_splits(name))
        except MissingDataError as error:
            print(f"Skipped {name}: {error}")
            continue
        for method, covered, sizes in (_set_lines if WORKLOADS[name].task == CLASSES else _interval_lines)(
            splits
        ):
            shares = " ".join(f"{100 * share:5.1f}" for share in covered.mean(axis=1))
            widths = " ".join(f"{size:10.4g}" for size in sizes.mean(axis=1))
            print(f"{name:24}{covered.shape[1]:6,} rows  {method:26}{shares} {widths}", flush=True)


def selection_table(seed: int, n_rows: int = 1000) -> tuple[np.ndarray, np.ndarray]:
    """Return Friedman's first problem, whose first five columns matter, with 50 more of noise."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, N_TRUE + N_NOISE))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, y + random.normal(size=n_rows)


def _kept(support: np.ndarray) -> tuple[int, int]:
    return int(support[:N_TRUE].sum()), int(support[N_TRUE:].sum())


def selection(arguments: argparse.Namespace) -> None:
    """Count the true and the noise columns that ForestSelector keeps, of 5 and 50, for ten seeds."""
    kept = [
        _kept(ff.ForestSelector(random_state=seed).fit(*selection_table(seed)).support_) for seed in range(10)
    ]
    print(f"{kept}: all true and at most one other in {sum(a == N_TRUE and b <= 1 for a, b in kept)} of 10")


def selector(arguments: argparse.Namespace) -> None:
    """ForestSelector beside BorutaPy, set as its README advises, on 1,000 rows of 55 columns."""
    X, y = selection_table(0)
    ours = best_timing(lambda: ff.ForestSelector(random_state=0).fit(X, y))
    print(f"fastforest {ours.seconds:.3f} s, keeping {_kept(ours.result.support_)}")
    if find_spec("boruta"):
        from boruta import BorutaPy

        forest = ensemble.RandomForestRegressor(max_depth=5, n_jobs=-1)
        theirs = single_timing(lambda: BorutaPy(forest, n_estimators="auto", random_state=0).fit(X, y))
        ratio = theirs.seconds / ours.seconds
        print(f"BorutaPy {theirs.seconds:.1f} s, keeping {_kept(theirs.result.support_)}: {ratio:.0f}x")


def dependence(arguments: argparse.Namespace) -> None:
    """Partial dependence on 1,000 rows, beside scikit-learn's brute method on its own forest of 100 trees."""
    X, y = synthetic.binary(10_000)
    ours = ff.RandomForestClassifier(random_state=0).fit(X, y)
    theirs = ensemble.RandomForestClassifier(n_jobs=-1, random_state=0).fit(X, y)
    first, second = np.argsort(-ours.feature_importances_)[:2].tolist()
    for columns, n_points in ([first], 50), ([first, second], 10):
        options = {"method": "brute", "grid_resolution": n_points}
        slow = best_timing(
            partial(sklearn_inspection.partial_dependence, theirs, X[:1000], columns, **options)
        )
        grid = dict(zip(columns, slow.result.grid_values, strict=True))
        quick = best_timing(partial(inspection.partial_dependence, ours, X[:1000], columns, grid=grid))
        ratio = slow.seconds / quick.seconds
        print(f"{len(columns)} column(s): {quick.seconds:.3f} s against {slow.seconds:.3f} s: {ratio:.1f}x")


def _named(X: np.ndarray) -> pa.Table:
    return pa.table({f"x{place}": column for place, column in enumerate(X.T)})


def _least_seconds(*calls: Callable[[], object], n_runs: int) -> np.ndarray:
    """Time calls in turn, so that a busy moment hits all of them."""
    seconds = np.empty((n_runs + 1, len(calls)))
    for run, place in np.ndindex(seconds.shape):
        started = time.perf_counter()
        calls[place]()
        seconds[run, place] = time.perf_counter() - started
    return seconds[1:].min(axis=0)


def requests(arguments: argparse.Namespace) -> None:
    """One row as a dict beside one as an array, with 100 trees and 28 columns, of which 0 or 7 hold text."""
    X, y = synthetic.binary(10_000)
    X = X.astype(np.float64)
    numbers = _named(X)
    words = {f"x{place}": np.floor(X[:, place]).astype(str) for place in range(0, X.shape[1], 4)}
    mixed = pa.table({name: words.get(name, numbers[name]) for name in numbers.column_names})
    plain, arrays = ff.RandomForestClassifier(random_state=0).fit(numbers, y), list(X[:200, None])
    for label, table in ("numbers", numbers), ("with text", mixed):
        model, records = ff.RandomForestClassifier(random_state=0).fit(table, y), table[:200].to_pylist()
        calls = partial(_each, plain.predict, arrays), partial(_each, model.predict, records)
        array, record = 1e6 * _least_seconds(*calls, n_runs=20) / len(records)
        print(f"{label}: dict {record:.1f} µs, array {array:.1f} µs: {record / array:.2f}x")


def _each(call: Callable[[object], object], items: list) -> None:
    for item in items:
        call(item)


def checks(arguments: argparse.Namespace) -> None:
    """Time the input check within predict_batches, with 100 trees and 28 columns."""
    X, y = synthetic.binary(120_000)
    model = ff.RandomForestClassifier(random_state=0).fit(X[:20_000], y[:20_000]).model_

    def watch(rows: np.ndarray) -> None:
        watcher = Watch(model)
        watcher.add(rows)
        watcher.warn()

    for n_rows in 100, 1000, 10_000, 100_000:
        rows = X[-n_rows:]
        calls = (
            partial(watch, rows),
            lambda rows=rows: list(prediction_batches(model, rows, (), Asked(), True)),
        )
        check, whole = 1e3 * _least_seconds(*calls, n_runs=5 if n_rows > 10_000 else 20)
        print(f"{n_rows:7,} rows: {check:.2f} ms of {whole:.1f} ms: {check / whole:.1%}")


def report(arguments: argparse.Namespace) -> None:
    """Time the report on a million held-out rows of 28 columns, for 100 trees that were fitted on 250,000."""
    X, y = synthetic.binary(1_250_000)
    model = ff.RandomForestClassifier(random_state=0).fit(_named(X[:250_000]), y[:250_000])
    table = _named(X[250_000:]).append_column("y", pa.array(y[250_000:]))
    model.report(table[:1000], "y")
    timing = single_timing(lambda: model.report(table, "y"))
    print(f"{timing.seconds:.1f} s for a page of {len(timing.result.html) / 1e3:.0f} kB")


TIMED = [selector, dependence, requests, checks, report]
PARTS = {part.__name__: [part] for part in (coverage, selection, *TIMED)} | {"timed": TIMED}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--tables", nargs="+", type=matching, default=[GROUPS["tables"]], help="for coverage")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part is called {unknown.pop()!r}")
    for part in dict.fromkeys(part for name in arguments.parts or PARTS for part in PARTS[name]):
        print(f"\n{part.__doc__}", flush=True)
        part(arguments)


if __name__ == "__main__":
    main()
