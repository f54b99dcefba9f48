import gzip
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

from data.helpers import ENCODED, MIXED, TABLE, fitted, forest
from fastforest import Table


def with_column(name, column):
    return MIXED.set_column(MIXED.schema.get_field_index(name), name, column)


def written_by(write, name):
    def contain(folder):
        write(MIXED, str(folder / name))
        return folder / name

    return contain


def file_list(folder):
    pq.write_table(MIXED[:50], folder / "z.parquet")
    pq.write_table(MIXED[50:].select(MIXED.column_names[::-1]), folder / "a.parquet", row_group_size=7)
    return [folder / "z.parquet", str(folder / "a.parquet")]


def compressed_files(folder):
    for name, rows in (("1.tsv.gz", MIXED[:50]), ("2.tsv.gz", MIXED[50:])):
        with gzip.open(folder / name, "wb") as file:
            csv.write_csv(rows, file, csv.WriteOptions(delimiter="\t"))
    return [folder / "1.tsv.gz", folder / "2.tsv.gz"]


def hive_folder(folder):
    pq.write_to_dataset(MIXED, folder / "hive", partition_cols=["part"], use_threads=False)
    return folder / "hive"


def mock_filesystem(folder):
    filesystem = fs._MockFileSystem()
    pq.write_to_dataset(MIXED, "hive", partition_cols=["part"], filesystem=filesystem, use_threads=False)
    return Table("hive", filesystem=filesystem)


def polars_with_nan_beside_null(folder):
    is_odd_null = pl.col("size").is_null() & (pl.int_range(90) % 2 == 1)
    return pl.from_arrow(MIXED).with_columns(size=pl.when(is_odd_null).then(np.nan).otherwise("size"))


def decimals(folder):
    sizes = [None if size is None else Decimal(str(size)) for size in MIXED["size"].to_pylist()]
    return with_column("size", pa.array(sizes, pa.decimal128(9, 2)))


CONTAINERS = {
    "chunked and sliced": lambda _: pa.concat_tables([MIXED[-3:], MIXED[:1], MIXED[1:40], MIXED[40:]])[3:],
    "one-shot stream": lambda _: MIXED.to_reader(7),
    "dataset": lambda _: ds.dataset(MIXED.to_batches(11)),
    "pandas objects": lambda _: MIXED.to_pandas().astype({"town": object}).set_axis(np.arange(90)[::-1]),
    "pandas nullable": lambda _: MIXED.to_pandas().convert_dtypes().astype({"town": "category"}),
    "pandas arrow": lambda _: MIXED.to_pandas(types_mapper=pd.ArrowDtype),
    "polars lazy": lambda _: pl.from_arrow(MIXED).lazy(),
    "polars nan": polars_with_nan_beside_null,
    "decimals": decimals,
    "nanoseconds": lambda _: with_column("at", MIXED["at"].cast(pa.timestamp("ns"))),
    "floats for integers": lambda _: with_column("count", MIXED["count"].cast(pa.float32())),
    "parquet": written_by(pq.write_table, "a.parquet"),
    "feather": written_by(feather.write_feather, "a.feather"),
    "csv": written_by(csv.write_csv, "a.csv"),
    **{make.__name__: make for make in (file_list, compressed_files, hive_folder, mock_filesystem)},
}


@pytest.mark.parametrize(
    "contain",
    [
        pa.Table.to_reader,
        pl.from_arrow,
        lambda table: table.to_pandas().set_axis(pd.Index(range(100, 127), name="id")),
        lambda table: pa.concat_tables([table[:4], table[4:5], table[5:]]),
    ],
)
def test_containers_agree(contain):
    assert_array_equal(fitted(contain(TABLE)), ENCODED)


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_gives_the_same_model(tmp_path_factory, contain):
    reference = forest(MIXED)
    expected = reference.predict(MIXED)
    assert_array_equal(forest(contain(tmp_path_factory.mktemp("fit"))).predict(MIXED), expected)
    assert_array_equal(reference.predict(contain(tmp_path_factory.mktemp("predict"))), expected)
