"""What each way in costs: ``python -m benchmarks.interfaces [TABLE ...]``.

The forest is two shallow trees, so that reading, encoding and ranking are nearly all of the time. Beside it
stands what polars takes to make the matrix that other forests need, before they do any work.
"""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.libraries import N_THREADS
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing
from fastforest import RandomForestClassifier
from fastforest.cli.main import main

TARGET = "y"


class Shape(NamedTuple):
    """A table of numbers and text. Its batches, and so the row groups of its file, have `batch_rows` rows."""

    n_rows: int
    n_numbers: int
    level_counts: tuple[int, ...] = ()
    batch_rows: int = 2**20

    def generate(self) -> pa.Table:
        """Return the features and a target of two classes."""
        rng = np.random.default_rng(0)
        numbers = rng.normal(size=(self.n_numbers, self.n_rows)).round(4)
        columns = {f"number{index}": values for index, values in enumerate(numbers)}
        for index, n_levels in enumerate(self.level_counts):
            levels = pa.array([f"level {level} of text" for level in range(n_levels)])
            columns[f"text{index}"] = levels.take(rng.integers(n_levels, size=self.n_rows))
        columns[TARGET] = (numbers[0] + rng.normal(size=self.n_rows) > 0).astype(np.int64)
        return pa.Table.from_batches(pa.table(columns).to_batches(self.batch_rows))


SHAPES = {
    "small": Shape(1_000, 6, (20,)),
    "long": Shape(300_000, 10, (20,)),
    "text": Shape(100_000, 1, (2, 5, 20, 100, 1_000, 10_000) * 2),
    "wide": Shape(100, 5_000),
    "small_groups": Shape(100_000, 10, (20, 1_000), batch_rows=200),
}


def as_matrix(frame: polars.DataFrame) -> np.ndarray:
    """Return a frame as float32, with ordinal codes for text."""
    codes = polars.col(polars.String).cast(polars.Categorical).to_physical()
    return frame.with_columns(codes).cast(polars.Float32).to_numpy()


def _parquet_file(table: pa.Table, path: Path) -> Path:
    parquet.write_table(table, path.with_suffix(".parquet"), row_group_size=len(table[0].chunk(0)))
    return path.with_suffix(".parquet")


def _csv_file(table: pa.Table, path: Path) -> Path:
    csv.write_csv(table, path.with_suffix(".csv"))
    return path.with_suffix(".csv")


class Interface(NamedTuple):
    """How a table is put into a form, given a path for any file, and how polars reads that form."""

    make: Callable[[pa.Table, Path], Any]
    read_by_polars: Callable[[Any], polars.DataFrame] | None


INTERFACES = {
    "array": Interface(lambda table, _: as_matrix(polars.from_arrow(table)).astype(float, "C"), None),
    "pandas": Interface(lambda table, _: table.to_pandas(), polars.from_pandas),
    "polars": Interface(lambda table, _: polars.from_arrow(table), polars.DataFrame),
    "arrow": Interface(lambda table, _: table, polars.from_arrow),
    "parquet": Interface(_parquet_file, polars.read_parquet),
    "csv": Interface(_csv_file, polars.read_csv),
}


def run_command(*arguments: Any) -> None:
    """Run the command line inside this process; `benchmarks.overheads` times the start of a new one."""
    with contextlib.redirect_stdout(io.StringIO()):
        if main(list(map(str, arguments))):
            raise RuntimeError(f"fastforest {arguments[0]} failed")


def fit_and_predict(table: pa.Table, name: str, path: Path) -> list[Callable[[], Any]]:
    """Return the fit, the prediction, and then polars' conversion if there is one."""
    make, read = INTERFACES[name]
    forest = RandomForestClassifier(2, max_depth=4, n_jobs=N_THREADS, random_state=0)
    if read is None:
        X, y = make(table.drop_columns(TARGET), path), table[TARGET].to_numpy()
        return [lambda: forest.fit(X, y), lambda: forest.predict(X)]
    X = make(table, path)
    return [lambda: forest.fit(X, TARGET), lambda: forest.predict(X), lambda: as_matrix(read(X))]


def _commands(table: pa.Table, path: Path) -> list[Callable[[], Any]]:
    data, model = _csv_file(table, path), path.with_suffix(".forest")
    settings = "--n-estimators", 2, "--max-depth", 4, "--no-oob-score", "--n-jobs", N_THREADS
    return [
        lambda: run_command("fit", data, "--target", TARGET, *settings, "-o", model),
        lambda: run_command("predict", model, data, "-o", data.with_stem("predictions")),
    ]


def compare(names: list[str]) -> None:
    """Print a row for each table and interface."""
    print_header(["Table", "Interface", "Fit, s", "Predict, s", "Matrix by polars, s"])
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            table, path = SHAPES[name].generate(), Path(folder, name)
            cases = {interface: fit_and_predict(table, interface, path) for interface in INTERFACES}
            for interface, calls in (cases | {"command line, csv": _commands(table, path)}).items():
                seconds = [figure(best_timing(call).seconds, 2) for call in calls]
                print_row([name, interface, *seconds, *[""] * (3 - len(seconds))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(SHAPES)}")
    compare(parser.parse_args().tables or list(SHAPES))
