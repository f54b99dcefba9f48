"""The same rows give the same model and predictions, whatever holds them."""

import gzip
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pyarrow import csv, feather, fs

from fastforest import RandomForestClassifier, RandomForestRegressor, Table

RNG = np.random.default_rng(0)
ROWS = pa.table(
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


def with_column(name, column):
    return ROWS.set_column(ROWS.schema.get_field_index(name), name, column)


def saved(write, name):
    def contain(folder):
        write(ROWS, str(folder / name))
        return folder / name

    return contain


def file_list(folder):
    pq.write_table(ROWS[:50], folder / "z.parquet")
    pq.write_table(ROWS[50:].select(ROWS.column_names[::-1]), folder / "a.parquet", row_group_size=7)
    return [folder / "z.parquet", str(folder / "a.parquet")]


def compressed_files(folder):
    for name, rows in (("1.tsv.gz", ROWS[:50]), ("2.tsv.gz", ROWS[50:])):
        with gzip.open(folder / name, "wb") as file:
            csv.write_csv(rows, file, csv.WriteOptions(delimiter="\t"))
    return [folder / "1.tsv.gz", folder / "2.tsv.gz"]


def hive_folder(folder):
    pq.write_to_dataset(ROWS, folder / "hive", partition_cols=["part"], use_threads=False)
    return folder / "hive"


def mock_filesystem(folder):
    filesystem = fs._MockFileSystem()
    pq.write_to_dataset(ROWS, "hive", partition_cols=["part"], filesystem=filesystem, use_threads=False)
    return Table("hive", filesystem=filesystem)


def polars_with_nan_beside_null(folder):
    is_odd_null = pl.col("size").is_null() & (pl.int_range(90) % 2 == 1)
    return pl.from_arrow(ROWS).with_columns(size=pl.when(is_odd_null).then(np.nan).otherwise("size"))


def decimals(folder):
    sizes = [None if size is None else Decimal(str(size)) for size in ROWS["size"].to_pylist()]
    return with_column("size", pa.array(sizes, pa.decimal128(9, 2)))


CONTAINERS = {
    "chunked and sliced": lambda _: pa.concat_tables([ROWS[-3:], ROWS[:1], ROWS[1:40], ROWS[40:]])[3:],
    "one-shot stream": lambda _: ROWS.to_reader(7),
    "dataset": lambda _: ds.dataset(ROWS.to_batches(11)),
    "pandas objects": lambda _: ROWS.to_pandas().astype({"town": object}).set_axis(np.arange(90)[::-1]),
    "pandas nullable": lambda _: ROWS.to_pandas().convert_dtypes().astype({"town": "category"}),
    "pandas arrow": lambda _: ROWS.to_pandas(types_mapper=pd.ArrowDtype),
    "polars lazy": lambda _: pl.from_arrow(ROWS).lazy(),
    "polars nan": polars_with_nan_beside_null,
    "decimals": decimals,
    "nanoseconds": lambda _: with_column("at", ROWS["at"].cast(pa.timestamp("ns"))),
    "floats for integers": lambda _: with_column("count", ROWS["count"].cast(pa.float32())),
    "parquet": saved(pq.write_table, "a.parquet"),
    "feather": saved(feather.write_feather, "a.feather"),
    "csv": saved(csv.write_csv, "a.csv"),
    **{make.__name__: make for make in (file_list, compressed_files, hive_folder, mock_filesystem)},
}


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_gives_the_same_model(tmp_path_factory, contain):
    reference = forest(ROWS)
    expected = reference.predict(ROWS)
    assert_array_equal(forest(contain(tmp_path_factory.mktemp("fit"))).predict(ROWS), expected)
    assert_array_equal(reference.predict(contain(tmp_path_factory.mktemp("predict"))), expected)


def test_any_array_gives_the_same_model(tmp_path):
    X, y = RNG.integers(0, 100, (50, 3)), RNG.normal(size=50)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    forms = [X.astype(dtype) for dtype in ("u1", "i2", "u8", "f2", ">f8", "g", "O")]
    forms += [np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X.tolist(), np.load(tmp_path / "X.npy", "r")]
    for form in forms:
        assert_array_equal(forest(form, y).predict(form), forest(X, y).predict(X))


def test_nullable_columns_equal_an_array_with_nan():
    table = ROWS.select(["count", "size", "flag"])
    array = np.column_stack([column.cast(pa.float64()) for column in table.columns])
    assert_array_equal(forest(table, ROWS["y"]).predict(table), forest(array, ROWS["y"]).predict(array))


def test_columns_and_levels_are_matched_by_name():
    model = forest(ROWS)
    expected, row = model.predict(ROWS), ROWS["town"].index("Paris").as_py()
    assert_array_equal(model.predict(ROWS.select(ROWS.column_names[::-1])), expected)

    def alone(index):
        town = pa.DictionaryArray.from_arrays(pa.array([index], pa.int8()), ["Paris", "Lyon", "Nice"])
        return model.predict(ROWS.slice(row, 1).set_column(3, "town", town))[0]

    assert alone(0) == expected[row]
    assert alone(1) == alone(None)
    with pytest.raises(ValueError, match=r"lacks.*'size', 'town'"):
        model.predict(ROWS.drop_columns(["size", "town"]))


def test_durations_agree_in_any_unit():
    waits = pa.table({"wait": [timedelta(minutes=minutes) for minutes in range(-10, 10)]})
    model = forest(waits, np.arange(20.0), bootstrap=False)
    for X in (waits.cast(pa.schema({"wait": pa.duration("s")})), waits.to_pandas(), pl.from_arrow(waits)):
        assert_array_equal(model.predict(X), np.arange(20.0))


def test_time_parts_are_read_in_the_zone_of_the_fit_and_credited_to_their_column():
    hours = RNG.integers(0, 10**5, 400)
    at = pa.array(hours * 3600, pa.timestamp("s", "Asia/Tokyo"))
    model = forest(pa.table({"at": at, "other": RNG.normal(size=400)}), hours % 24 < 8)
    later = pa.array((2 * 24 * 10**4 + np.arange(24)) * 3600, pa.timestamp("s", "UTC"))
    assert_array_equal(model.predict(pa.table({"at": later, "other": [0] * 24})), np.arange(24) < 8)
    assert model.feature_importances_.tolist() == [1, 0]


def test_an_unsupported_column_is_named():
    with pytest.raises(TypeError, match="'tags'"):
        forest(ROWS.append_column("tags", pa.array([[1]] * 90)))


def test_probabilities_of_very_many_classes_are_refused_before_they_fill_memory():
    X, y = np.zeros((300_000, 1)), np.arange(300_000) % 2000
    with pytest.raises(ValueError, match="oob_score=False"):
        RandomForestClassifier(oob_score=True).fit(X, y)
    model = RandomForestClassifier(1).fit(X[:4000], y[:4000])
    with pytest.raises(ValueError, match="predict_batches"):
        model.predict_proba(X)
