import datetime as dt

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from data.helpers import SIZES, assert_ordered, fitted, read, save, sizes


def test_partitioned_folder(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1.5, 2.5], "k": ["a", "b"]}), tmp_path, partition_cols=["k"])
    assert_array_equal(fitted(tmp_path), [[1.5, 0], [2.5, 1]])


@pytest.mark.parametrize(
    "value", [dt.datetime(2021, 3, 4, 5, tzinfo=dt.UTC), dt.datetime(2021, 3, 4, 5), 2.5, True]
)
def test_a_partition_keeps_its_value(tmp_path, value):
    pq.write_to_dataset(pa.table({"a": [1], "key": [value]}), tmp_path, partition_cols=["key"])
    assert read(tmp_path)["key"].to_pylist() == [value]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_files_with_some_levels_each_share_one_order(tmp_path, suffix):
    save(tmp_path / f"0{suffix}", sizes(["XL", "S"], ["S", "XL"]))
    save(
        tmp_path / f"1{suffix}", pa.table(pl.DataFrame({"size": ["L"]}, {"size": pl.Enum(SIZES)}).to_arrow())
    )
    save(tmp_path / f"2{suffix}", pa.table({"size": [None]}))
    assert_ordered(tmp_path, ["XL", "S", "L", None])
