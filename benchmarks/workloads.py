"""Every workload, defined once.

A workload is a data set, a task and the forest to grow on it. Loading one gives a shuffled 80/20 split in
two forms: the Arrow table as a user would hold it, and the like-for-like float32 matrix that every library
accepts (ordinal codes for text, -999 for missing values).

Real data comes from the folder named by ``FASTFOREST_DATA``, which holds ``tables/`` and ``tutorials/``.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks import synthetic

DATA_VARIABLE = "FASTFOREST_DATA"
MISSING_CODE = -999.0
TRAIN_SHARE = 0.8

Task = Literal["classification", "regression"]
CLASSES: Task = "classification"
NUMBERS: Task = "regression"


class MissingDataError(FileNotFoundError):
    """The file of a real workload is not on this machine."""


@dataclass(frozen=True)
class Generator:
    """Synthetic data, which needs no files."""

    generate: Callable[[int], synthetic.Generated]
    n_rows: int

    def read(self, max_rows: int) -> tuple[pa.Table, np.ndarray]:
        X, y = self.generate(min(self.n_rows, max_rows))
        columns = {f"x{j}": pa.array(column, from_pandas=True) for j, column in enumerate(X.T)}
        return pa.table(columns), y


@dataclass(frozen=True)
class File:
    """A public data set in the data folder. Rows without a target are left out."""

    name: str
    target: str
    delimiter: str = ","
    has_header: bool = True

    @property
    def path(self) -> Path:
        if not os.environ.get(DATA_VARIABLE):
            raise MissingDataError(f"set {DATA_VARIABLE} to a folder that holds {self.name}")
        path = Path(os.environ[DATA_VARIABLE], self.name)
        if not path.is_file():
            raise MissingDataError(f"{path} does not exist")
        return path

    def read(self, max_rows: int) -> tuple[pa.Table, np.ndarray]:
        table = parquet.read_table(self.path) if self.name.endswith(".parquet") else self._read_csv()
        table = table.filter(pc.is_valid(table[self.target]))
        if len(table) > max_rows:
            table = table.take(np.random.default_rng(0).choice(len(table), max_rows, replace=False))
        return table.drop_columns(self.target), table[self.target].to_numpy()

    def _read_csv(self) -> pa.Table:
        return csv.read_csv(
            self.path,
            read_options=csv.ReadOptions(autogenerate_column_names=not self.has_header),
            parse_options=csv.ParseOptions(delimiter=self.delimiter),
            convert_options=csv.ConvertOptions(strings_can_be_null=True),
        )


@dataclass(frozen=True)
class Split:
    """Training and held-out rows, with classes as integer codes."""

    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


@dataclass(frozen=True)
class Data:
    """A loaded workload. Each form is built when first asked for."""

    features: pa.Table
    target: np.ndarray
    train_rows: np.ndarray
    test_rows: np.ndarray

    @cached_property
    def matrix(self) -> Split:
        """The like-for-like float32 matrices."""
        X = np.column_stack([_encode(column) for column in self.features.columns])
        return self._split(X[self.train_rows], X[self.test_rows])

    @cached_property
    def table(self) -> Split:
        """The same rows as Arrow tables, with their text, dates and nulls."""
        return self._split(self.features.take(self.train_rows), self.features.take(self.test_rows))

    def _split(self, X_train: Any, X_test: Any) -> Split:
        return Split(X_train, self.target[self.train_rows], X_test, self.target[self.test_rows])


@dataclass(frozen=True)
class Workload:
    """A data set and the forest to grow on it; `parameters` holds what differs from the defaults."""

    source: Generator | File
    task: Task
    n_trees: int = 100
    parameters: dict[str, Any] = field(default_factory=dict)
    sorted_by_target: bool = False

    def load(self, max_rows: int = sys.maxsize) -> Data:
        """Read or generate at most `max_rows` rows, and split them the same way every time."""
        features, target = self.source.read(max_rows)
        if self.task == CLASSES:
            target = np.unique(target, return_inverse=True)[1]
        else:
            target = target.astype(np.float64)
        shuffled = np.random.default_rng(0).permutation(len(target))
        train_rows, test_rows = np.split(shuffled, [round(TRAIN_SHARE * len(target))])
        if self.sorted_by_target:
            train_rows = train_rows[np.argsort(target[train_rows], kind="stable")]
        return Data(features, target, train_rows, test_rows)


def _encode(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = pc.index_in(column, pc.unique(column).drop_null().sort())
    elif pa.types.is_temporal(column.type):
        # Counting from the earliest moment leaves float32 enough digits to tell minutes apart.
        ticks = column.cast(pa.timestamp("us")).cast(pa.int64())
        column = pc.subtract(ticks, pc.min(ticks))
    return column.cast(pa.float32(), safe=False).fill_null(MISSING_CODE).to_numpy()


def _table(name: str, target: str, task: Task, n_trees: int = 100) -> dict[str, Workload]:
    return {name: Workload(File(f"tables/{name}.parquet", target), task, n_trees)}


HEADLINE = {
    # A million rows to train on.
    "binary": Workload(Generator(synthetic.binary, 1_250_000), CLASSES, 20),
    "regression": Workload(Generator(synthetic.regression, 1_250_000), NUMBERS, 6),
    **_table("flights_3m", "delay", NUMBERS, 10),
    **_table("kddcup99_10pct", "label", CLASSES, 50),
    **_table("covertype_50k", "Target", CLASSES),
    **_table("fashion_mnist_20k", "label", CLASSES, 50),
    **_table("diamonds", "price", NUMBERS),
    **_table("adult", "income", CLASSES),
    **_table("letter", "lettr", CLASSES),
    **_table("california_housing", "median_house_value", NUMBERS),
    **_table("tissue_gene_expression", "y", CLASSES),
}

OTHER_TABLES = {
    **_table("amazon_access", "ACTION", CLASSES),
    **_table("beijing_pm25", "pm2.5", NUMBERS),
    **_table("bike_hourly", "cnt", NUMBERS),
    **_table("mammography", "class", CLASSES),
    **_table("outlier_annthyroid", "outlier", CLASSES),
    **_table("outlier_cardio", "outlier", CLASSES),
    **_table("outlier_cover", "outlier", CLASSES, 30),
    **_table("outlier_satellite", "outlier", CLASSES),
    "ames": Workload(File("tutorials/ames_train.csv", "SalePrice"), NUMBERS),
    "bank": Workload(File("tutorials/bank-additional-full.csv", "y", delimiter=";"), CLASSES),
    "iris": Workload(File("tutorials/iris.data", "f4", has_header=False), CLASSES),
    "maternal_health": Workload(File("tutorials/Maternal Health Risk Data Set.csv", "RiskLevel"), CLASSES),
    "melbourne": Workload(File("tutorials/melb_data.csv", "Price"), NUMBERS),
    "mushroom": Workload(File("tutorials/mushroom_cleaned.csv", "class"), CLASSES, 50),
    "red_wine": Workload(File("tutorials/winequality-red.csv", "quality", delimiter=";"), NUMBERS),
}

# Inputs and settings far from the headline ones, sized for a second or two of the fastest peer.
SHAPES = {
    "heavy_tails": Workload(Generator(synthetic.heavy_tails, 50_000), NUMBERS, 10),
    "mostly_constant": Workload(Generator(synthetic.mostly_constant, 50_000), CLASSES, 20),
    "duplicate_rows": Workload(Generator(synthetic.duplicate_rows, 250_000), CLASSES, 20),
    "sorted_rows": Workload(Generator(synthetic.regression, 50_000), NUMBERS, 10, sorted_by_target=True),
    "many_classes": Workload(Generator(synthetic.many_classes, 25_000), CLASSES, 20),
    "wide": Workload(Generator(synthetic.wide, 1_000), CLASSES),
    "half_missing": Workload(Generator(synthetic.half_missing, 125_000), CLASSES, 20),
    "shallow_trees": Workload(Generator(synthetic.binary, 250_000), CLASSES, 100, {"max_depth": 4}),
    "large_leaves": Workload(
        Generator(synthetic.regression, 250_000), NUMBERS, 20, {"min_samples_leaf": 500}
    ),
    "one_tree": Workload(Generator(synthetic.binary, 1_000_000), CLASSES, 1),
    "thousand_trees": Workload(Generator(synthetic.binary, 2_500), CLASSES, 1000),
}

WORKLOADS = HEADLINE | OTHER_TABLES | SHAPES

GROUPS = {
    "headline": list(HEADLINE),
    "large": ["binary", "regression", "flights_3m"],
    "tables": [name for name, workload in WORKLOADS.items() if isinstance(workload.source, File)],
    "shapes": list(SHAPES),
    "all": list(WORKLOADS),
}


def matching(pattern: str) -> list[str]:
    """Name the workloads in the group called `pattern`, or else those whose name contains it."""
    names = GROUPS.get(pattern) or [name for name in WORKLOADS if pattern in name]
    if not names:
        choices = ", ".join([*GROUPS, *WORKLOADS])
        raise argparse.ArgumentTypeError(f"nothing is called {pattern!r}; choose from {choices}")
    return names


def add_names_argument(parser: argparse.ArgumentParser, default: str) -> None:
    """Let a command take the workloads to run, in the form that `load_each` expects."""
    description = f"workloads, parts of their names, or groups: {', '.join(GROUPS)} (default: {default})"
    parser.add_argument("names", nargs="*", type=matching, default=[GROUPS[default]], help=description)


def load_each(selections: Iterable[list[str]]) -> Iterator[tuple[str, Workload, Data]]:
    """Load workloads one at a time, skipping with a message those whose file is absent."""
    for name in dict.fromkeys(chain.from_iterable(selections)):
        try:
            data = WORKLOADS[name].load()
        except MissingDataError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
        else:
            yield name, WORKLOADS[name], data
