"""Tables and steps that the tests of several modules share."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from fastforest import RandomForestRegressor
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.ranking import rank_training
from fastforest.data.ranks.recoding import Encoding
from fastforest.data.sources.opening import open_source

TABLE = pa.table({"n": [1, None, 3] * 9, "b": [True, False, None] * 9, "t": ["c", "a", None] * 9})


ENCODED = np.array([[1, 1, 1], [np.nan, 0, 0], [3, np.nan, np.nan]] * 9)


def fitted(X, y=None):
    return np.vstack(list(read_training(X, y).blocks()))


def predicted(schema, X):
    return np.vstack(list(schema.encode(X)))


def written(folder, text):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return folder / "a.csv"


SMALL = pa.table({"a": [1, 2, 3], "b": [0.5, 1.5, 2.5]})


SIZES = ["S", "M", "L", "XL"]


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table)


WRITERS = {".parquet": pq.write_table, ".arrow": write_arrow, ".csv": csv.write_csv}


def save(path, table=SMALL, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in WRITERS:
        WRITERS[path.suffix](table, str(path), **options)
    else:
        path.write_text("{}")
    return path


def read(X):
    source = open_source(X)
    return pa.concat_tables(source.read(source.names))


def sizes(cells, levels=SIZES):
    return pa.table(pd.DataFrame({"size": pd.Categorical(cells, levels, ordered=True)}))


def assert_ordered(X, cells):
    assert read(X)["size"].to_pylist() == cells
    [column] = read_training(X, list(range(len(cells)))).schema.columns
    assert (column.ordered, column.levels) == (True, (*SIZES,))


DAYS = ["2021-03-04", "2021-05-09", "2022-01-01"]


def schema_of(X, y=None, **options):
    return Schema.from_dict(json.loads(json.dumps(read_training(X, y, **options).schema.to_dict())))


LONG = pa.table({"x": np.arange(900) / 4, "t": ["b", "a", "c"] * 300, "y": [1, None, 2] * 300})


def stacked(parts):
    return np.vstack(list(parts))


RNG = np.random.default_rng(0)


MIXED = pa.table(
    {
        "count": pa.array(RNG.integers(0, 9, 90), mask=RNG.random(90) < 0.1),
        "size": pa.array(RNG.normal(size=90).round(2), mask=RNG.random(90) < 0.1),
        "flag": pa.array(RNG.random(90) < 0.5, mask=RNG.random(90) < 0.1),
        "town": pa.array(RNG.choice(["Nice", "Orléans", "Paris"], 90), mask=RNG.random(90) < 0.1),
        "at": RNG.integers(0, 10**9, 90).astype("M8[s]"),
        "y": RNG.normal(size=90),
        "part": np.arange(90) // 8,
    }
)


def forest(X, y="y", **parameters):
    return RandomForestRegressor(5, random_state=0, **parameters).fit(X, y)


def encoding_of(**columns):
    dataset = read_training(pa.table(columns), None)
    return Encoding(dataset.schema, rank_training(dataset, None, 1)[0])
