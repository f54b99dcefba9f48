import datetime as dt

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from data.helpers import SIZES, assert_ordered, read, save, sizes
from fastforest.data.sources import file_formats
from fastforest.data.sources.opening import open_source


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


@pytest.mark.parametrize("way", [str, ds.dataset])
def test_the_order_of_rows_is_not_taken_for_that_of_levels(tmp_path, way):
    path = save(tmp_path / "0.parquet", sizes(["XL", "S"]), use_dictionary=False)
    assert read(way(path))["size"] == pa.chunked_array([["XL", "S"]], pa.large_string())


def test_a_wide_file_gives_the_columns_asked_for_in_their_order(tmp_path):
    table = pa.table({f"c{index}": [index, None] for index in range(300)})
    source, names = open_source(save(tmp_path / "0.parquet", table)), table.column_names[::-2]
    assert next(source.cached(names).read(names)) == table.select(names)
