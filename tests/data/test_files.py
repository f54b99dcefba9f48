"""Parquet, Arrow and CSV files, alone, in folders and behind pyarrow datasets."""

import datetime as dt
import os
import uuid

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, fs

from fastforest.data.dataset import read_training
from fastforest.data.sources import file_formats
from fastforest.data.sources.table import Table, open_source

ROWS = pa.table({"a": [1, 2, 3], "b": [0.5, 1.5, 2.5]})
SIZES = ["S", "M", "L", "XL"]
LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5dc595c5.metadata.json",
}


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table)


WRITERS = {".parquet": pq.write_table, ".arrow": write_arrow, ".csv": csv.write_csv}


def save(path, table=ROWS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in WRITERS:
        WRITERS[path.suffix](table, str(path), **options)
    else:
        path.write_text("{}")
    return path


def read(X):
    source = open_source(X)
    return pa.concat_tables(source.read(source.names))


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "way",
    [
        lambda table: table,
        lambda table: table.parent,
        lambda table: table / "data" / "day=1",
        lambda table: list(table.rglob("*.parquet")),
        lambda table: ds.dataset(table / "data"),
        lambda table: ds.dataset([ds.dataset(table / "data")]),
        lambda table: ".",
        lambda table: Table("day=1", filesystem=fsspec.filesystem("file")),
        lambda table: Table(
            "day=1", filesystem=fs.SubTreeFileSystem(str(table / "data"), fs.LocalFileSystem())
        ),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, monkeypatch, kind, way):
    table = tmp_path / "sales"
    save(table / LOGS[kind])
    save(table / "data" / "day=1" / "0.parquet")
    monkeypatch.chdir(table / "data")
    with pytest.raises(ValueError, match=f"sales is a table in {kind} format"):
        read(way(table))


def test_a_dataset_from_a_tables_own_library_is_read(tmp_path):
    save(tmp_path / LOGS["Delta"])
    save(tmp_path / "day=1" / "0.parquet")
    from_root = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    assert read(ds.dataset(["day=1/0.parquet"], filesystem=from_root)) == ROWS


def test_datasets_of_buffers_and_with_filters_are_read(tmp_path):
    path, parquet = save(tmp_path / "0.parquet"), ds.ParquetFileFormat()
    for fragment in parquet.make_fragment(pa.py_buffer(path.read_bytes())), *ds.dataset(path).get_fragments():
        dataset = ds.FileSystemDataset([fragment], ROWS.schema, parquet)
        assert read(dataset) == ROWS
        assert read(dataset.filter(ds.field("a") > 1)) == ROWS[1:]


def test_any_folder_may_be_called_metadata(tmp_path):
    save(tmp_path / "metadata" / "train.metadata.json")
    assert read(save(tmp_path / "data" / "train.parquet").parent) == ROWS


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_file_is_read_or_reported(tmp_path, suffix):
    data = [name + suffix for name in ("license", "licensees", "readme_stats", "readme/0")]
    skipped = [f".old{suffix}", "LICENSE", "README.md", f"_temporary/0{suffix}", "more.json"]
    for name in [*data, *skipped, "_SUCCESS", ".0.crc", "readme/_common_metadata"]:
        save(tmp_path / name)
    (tmp_path / f"void{suffix}").touch()
    assert len(read(tmp_path)) == len(data) * len(ROWS)
    assert open_source(tmp_path).skipped_files == [*skipped, f"void{suffix}"]


@pytest.mark.parametrize("filesystem", [None, fs.LocalFileSystem(), fsspec.filesystem("file")])
@pytest.mark.parametrize("path", ["rows", "./rows/", "../k=1//rows", "{}/rows"])
def test_folders_above_the_given_one_mean_nothing(tmp_path, monkeypatch, filesystem, path):
    above = tmp_path / ".cache" / "k=1"
    save(above / "rows" / "shop=7" / "0.parquet")
    monkeypatch.chdir(above)
    found = read(Table(path.format(above), filesystem=filesystem))
    assert found == ROWS.append_column("shop", pa.array([7] * 3))


def test_a_windows_path_names_the_folder_as_listings_do(tmp_path, monkeypatch):
    folder = save(tmp_path / "_all" / "rows" / "0.parquet").parent
    monkeypatch.setattr(os, "sep", "\\")
    assert read(str(folder).replace("/", "\\")) == ROWS


@pytest.mark.parametrize(
    "value", [dt.datetime(2021, 3, 4, 5, tzinfo=dt.UTC), dt.datetime(2021, 3, 4, 5), 2.5, True]
)
def test_a_partition_keeps_its_value(tmp_path, value):
    pq.write_to_dataset(pa.table({"a": [1], "key": [value]}), tmp_path, partition_cols=["key"])
    assert read(tmp_path)["key"].to_pylist() == [value]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("way", [str, lambda path: ds.dataset(path, format=path.suffix[1:])])
@pytest.mark.parametrize("is_reading", [False, True])
def test_a_file_replaced_by_one_of_its_size_and_age_is_refused(tmp_path, suffix, way, is_reading):
    path, other = save(tmp_path / f"0{suffix}"), save(tmp_path / f"1{suffix}", ROWS.take([2, 1, 0]))
    os.utime(other, ns=(0, path.stat().st_mtime_ns))
    assert other.stat().st_size == path.stat().st_size
    source = open_source(way(path))
    tables = source.read(["a"])
    while other.stat().st_ctime_ns == path.stat().st_ctime_ns:  # the file system's clock is coarse
        os.utime(other, ns=(0, path.stat().st_mtime_ns))
    if is_reading:
        next(tables)
    path.write_bytes(other.read_bytes())
    os.utime(path, ns=(0, other.stat().st_mtime_ns))
    with pytest.raises(ValueError, match="changed while it was being read"):
        [*tables, *source.read(["b"])]


def test_a_change_is_seen_where_files_have_no_times():
    memory, path = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}.parquet"
    pq.write_table(ROWS, path, filesystem=memory)
    source = open_source(Table(path, filesystem=memory))
    assert next(source.read(source.names)) == ROWS
    pq.write_table(ROWS.take([2, 1, 0]), path, filesystem=memory)
    with pytest.raises(ValueError, match="changed while it was being read"):
        next(source.read(["a"]))


def test_int96_times_do_not_wrap_round(tmp_path):
    times = [dt.datetime(1, 1, 1), dt.datetime(2001, 2, 3, 4, 5, 6, 7), dt.datetime(2999, 1, 1)]
    path = save(tmp_path / "0.parquet", pa.table({"t": times}), use_deprecated_int96_timestamps=True)
    assert read(path)["t"].to_pylist() == times
    with pytest.raises(ValueError, match="after 2262"):
        read(ds.dataset(path))
    save(path, pa.table({"t": times[1:2]}), use_deprecated_int96_timestamps=True)
    assert read(ds.dataset(path))["t"].to_pylist() == times[1:2]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_is_read_in_any_encoding(tmp_path, encoding):
    table = pa.table({"pair": [{"a": 1, "b": 2}] * 4, "size": SIZES})
    save(tmp_path / "0.parquet", table, use_dictionary=False, column_encoding={"size": encoding})
    save(tmp_path / "1.parquet", table)
    assert read(tmp_path)["size"].to_pylist() == SIZES * 2


@pytest.mark.parametrize("way", [str, ds.dataset])
def test_a_page_that_fails_its_checksum_is_refused(tmp_path, way):
    table = pa.table({"text": ["a", "marker", "z"]})
    path = save(tmp_path / "0.parquet", table, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"marker", b"marmot"))
    with pytest.raises((ValueError, OSError), match="checksum"):
        read(way(path))


def sizes(cells, levels=SIZES):
    return pa.table(pd.DataFrame({"size": pd.Categorical(cells, levels, ordered=True)}))


def assert_ordered(X, cells):
    assert read(X)["size"].to_pylist() == cells
    [column] = read_training(X, list(range(len(cells)))).schema.columns
    assert (column.ordered, column.levels) == (True, (*SIZES,))


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("way", [str, lambda path: ds.dataset(path, format=path.suffix[1:])])
def test_a_file_keeps_its_declared_order(tmp_path, monkeypatch, suffix, way):
    monkeypatch.setattr(file_formats, "block_rows", lambda _: 2)
    cells = ["XL", None, "S", "M", "S"]
    assert_ordered(way(save(tmp_path / f"0{suffix}", sizes(cells))), cells)


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc])
def test_a_polars_enum_keeps_its_order_in_a_file(tmp_path, write):
    write(pl.DataFrame({"size": ["XL", "S"]}, {"size": pl.Enum(SIZES)}), tmp_path / "0")
    assert_ordered(tmp_path / "0", ["XL", "S"])


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_files_with_some_levels_each_share_one_order(tmp_path, suffix):
    save(tmp_path / f"0{suffix}", sizes(["XL", "S"], ["S", "XL"]))
    save(
        tmp_path / f"1{suffix}", pa.table(pl.DataFrame({"size": ["L"]}, {"size": pl.Enum(SIZES)}).to_arrow())
    )
    save(tmp_path / f"2{suffix}", pa.table({"size": [None]}))
    assert_ordered(tmp_path, ["XL", "S", "L", None])


@pytest.mark.parametrize("way", [str, ds.dataset])
def test_the_order_of_rows_is_not_taken_for_that_of_levels(tmp_path, way):
    path = save(tmp_path / "0.parquet", sizes(["XL", "S"]), use_dictionary=False)
    assert read(way(path))["size"] == pa.chunked_array([["XL", "S"]], pa.large_string())
