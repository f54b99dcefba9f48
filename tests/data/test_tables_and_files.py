import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from fastforest import Table
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema

TABLE = pa.table({"n": [1, None, 3] * 9, "b": [True, False, None] * 9, "t": ["c", "a", None] * 9})
ENCODED = np.array([[1, 1, 1], [np.nan, 0, 0], [3, np.nan, np.nan]] * 9)
CSV = "size,town,y\n1.5,Orléans,1\n2.25,Nice,0\n3.5,Nice,1\n"


def fitted(X, y=None):
    return np.vstack(list(read_training(X, y).blocks()))


def predicted(schema, X):
    return np.vstack(list(schema.encode(X)))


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


def test_prediction_matches_names_and_levels():
    schema = Schema.from_dict(json.loads(json.dumps(read_training(TABLE, None).schema.to_dict())))
    assert_array_equal(predicted(schema, TABLE.select(["t", "n", "b"])), ENCODED)
    rows = pa.table({"n": [1.0, 1.0], "b": [1, 1], "t": pa.array(["c", "d"]).dictionary_encode()})
    assert_array_equal(predicted(schema, rows), [[1, 1, 1], [1, 1, np.nan]])


def test_time_units_agree():
    times = pa.array([3600, 86_400 * 40], pa.timestamp("s"))
    schema = read_training(pa.table({"t": times}), None).schema
    block = predicted(schema, pa.table({"t": times.cast(pa.timestamp("ns"))}))
    assert_array_equal(block, [[3600, 1, 3, 1], [86_400 * 40, 0, 1, 2]])


def test_large_integers_stay_apart():
    assert (np.diff(fitted(2**60 + np.arange(5)[:, None])[:, 0]) > 0).all()


def test_partitioned_folder(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1.5, 2.5], "k": ["a", "b"]}), tmp_path, partition_cols=["k"])
    assert_array_equal(fitted(tmp_path), [[1.5, 0], [2.5, 1]])


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CSV.replace(",", "\t").encode(),
        CSV.replace(",", ";").replace(".", ",").encode(),
        CSV.replace("1\n", "1,\n").replace("0\n", "0,\n").encode(),
        CSV.replace("y\n", "y,\n").encode(),
        ("Sales\n\n" + CSV + ",,\n\n").encode(),
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_training(tmp_path / "a.csv", "y").schema.columns[1].levels == ("Nice", "Orléans")
    assert_array_equal(fitted(tmp_path / "a.csv", "y"), [[1.5, 1], [2.25, 0], [3.5, 0]])


def test_csv_types_come_from_every_row(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,\n" * 200_000 + "1.5,2\n")
    assert_array_equal(fitted(tmp_path / "a.csv")[-1], [1.5, 2])


def test_csv_text_at_fit_stays_text(tmp_path):
    schema = read_training(pa.table({"code": ["007", "x"], "n": [1, 2]}), None).schema
    (tmp_path / "a.csv").write_text("code,n\n007,5\n")
    assert_array_equal(predicted(schema, tmp_path / "a.csv"), [[0, 5]])


def test_csv_stray_word_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,1\n2,2\noops,3\n")
    with pytest.raises(ValueError, match=r"'a'.*'oops'"):
        fitted(tmp_path / "a.csv")


def test_csv_in_utf8_is_never_read_as_cp1252(tmp_path):
    rows = "".join(f"Abbotsford,\u221237.{row}\n" for row in range(60))
    (tmp_path / "a.csv").write_text("suburb,latitude\n" + rows, encoding="utf-8")
    with pytest.raises(ValueError, match=r"'latitude'.*'\u221237\.0'"):
        fitted(tmp_path / "a.csv")


def written(folder, text):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return folder / "a.csv"


@pytest.mark.parametrize(
    "dates",
    [
        ("31/01/2024", "1/2/2024"),
        ("1/31/2024", "2/1/2024"),
        ("31.01.2024 0:00", "01.02.2024 0:00"),
        ("2024/01/31", "2024/02/01"),
        ("2024-01-31 00:00:00 UTC", "2024-02-01 00:00:00.000000 UTC"),
        ("31-Jan-24", "1-Feb-24"),
        ("31.01.24", "01.02.24"),
        ("31 Jan 2024", "1 Feb 2024"),
        ("1/31/24 12:00 AM", "2/1/24 12:00 AM"),
    ],
)
def test_csv_dates_in_any_clear_format(tmp_path, dates):
    expected = fitted(written(tmp_path, "n,day\n1,2024-01-31\n2,2024-02-01\n"))
    assert_array_equal(fitted(written(tmp_path, "n,day\n1,{}\n2,{}\n".format(*dates))), expected)


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"])
def test_csv_grouped_digits(tmp_path, cell):
    assert_array_equal(fitted(written(tmp_path, f"a;b\n{cell};1\n7;2\n")), [[1234.5, 1], [7, 2]])


@pytest.mark.parametrize(
    ("text", "message", "options", "first_column"),
    [
        (
            "a,b\n01/02/1970,1\n02/02/1970,2\n",
            "order of day",
            {"date_format": "%m/%d/%Y"},
            [86_400, 2_764_800],
        ),
        ("a,b\n1970-01-01,1\n1970-01-02,2\nsoon,3\n", "'soon'", {"missing": "soon"}, [0, 86_400, np.nan]),
        ("a;b\n1.234;1,5\n7;2\n", "point may mark", {"thousands": "."}, [1234, 7]),
        ("a;b\n1,234;1.5\n7;2\n", "comma may mark", {"thousands": ","}, [1234, 7]),
        ("a,b\nx,1\ny,2\nTotal,3\n,\n\n", "'Total'", {"skip_footer": 1}, [0, 1]),
        ("b,,\nc,1,2\na,3,4\n", "title or data", {"skip_rows": 0, "header": False}, [1, 2, 0]),
        ("# From Nice, May\na,b\ny,u\nx,v\n", "comment.*skip_rows", {"skip_rows": 1}, [1, 0]),
        ("# of kin,b\nnone,u\nmany,v\n", "comment.*skip_rows", {"skip_rows": 0}, [1, 0]),
        ("a b\n5 6\n7 8\n", "delimiter=' '", {"delimiter": " "}, [5, 7]),
        ('"a" "b c"\n5 "x y"\n7 "z"\n', "delimiter=' '", {"delimiter": " "}, [5, 7]),
        ("full name\nBo Li\nAl Wu\n", "delimiter=','", {"delimiter": ","}, [1, 0]),
        (
            "a,b\n1,1\n2,1\n3,1\nnone,1\ntbd,1\n",
            "'none'",
            {"missing": ["none", "tbd"]},
            [1, 2, 3, np.nan, np.nan],
        ),
        ("a,b\n" + "0,1\n1,1\n" * 5 + "x,1\ny,1\n", "'x'", {"text": ["a"]}, [0, 1] * 5 + [2, 3]),
        ("Year,2024\na,b\n1,2\n3,4\n", "skip_rows", {"skip_rows": 1}, [1, 3]),
        ("a,b\nx,1\ny,2\nTotal,3", "skip_footer=0", {"skip_footer": 0}, [1, 2, 0]),
        ("a,b\n4,1\n5,2\n6,3\n\nSource: a survey\n", "skip_footer", {"skip_footer": 1}, [4, 5, 6]),
    ],
)
def test_csv_doubts_name_the_option_that_settles_them(tmp_path, text, message, options, first_column):
    path = written(tmp_path, text)
    with pytest.raises(ValueError, match=message):
        fitted(path)
    assert_array_equal(fitted(Table(path, **options))[:, 0], first_column)


def test_csv_footer_is_found_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("fastforest.data.sources.csv.reader._BLOCK_BYTES", 1)
    rows = "".join(f"{row},1\r\n" for row in range(5000))
    (tmp_path / "a.csv").write_text(f"a,b\r\n{rows}Total,5000\r\nEnd\r\n", encoding="utf-16", newline="")
    assert_array_equal(fitted(Table(tmp_path / "a.csv", skip_footer=2))[:, 0], np.arange(5000))


def test_csv_level_called_total_is_data(tmp_path):
    assert len(fitted(written(tmp_path, "brand,price\nTotal,1\nShell,2\nTotal,3\n"))) == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a","b"\n"1",5,6\n"2",7,8\n', [[5, 6], [7, 8]]),
        ("Sales,\na,b\n5,6\n7,8\n", [[5, 6], [7, 8]]),
        ("a,b\n5,x\n7,y\u2028z\n", [[5, 0], [7, 1]]),
        ("# From Nice, May\n# Checked, twice\na,b\n5,6\n7,8\n", [[5, 6], [7, 8]]),
        ("# a,b\nNA,6\n7,8\n", [[np.nan, 6], [7, 8]]),
        ("#,b\ny,u\nx,v\n", [[1, 0], [0, 1]]),
        ("town\nLe Mans\nLa Paz\n", [[1], [0]]),
        ("a,b\n1,5\n2,5\nx,5\ny,5\n", [[0, 5], [1, 5], [2, 5], [3, 5]]),
        ("sep=;\na;b\n5;6\n7;8\n", [[5, 6], [7, 8]]),
        ("1970-01-01,red\n1970-01-01,blue\n", [[0, 1], [0, 0]]),
        ("a,b\n0:01:05,9:30\n13:00:00,10:00\n", [[65, 34_200], [46_800, 36_000]]),
        ('a,b\n5,x\n7,"y\n8,z"\n', [[5, 0], [7, 1]]),
    ],
)
def test_csv_layouts_keep_every_row_and_value(tmp_path, text, expected):
    assert_array_equal(fitted(written(tmp_path, text)), expected)


def test_csv_open_quote_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'big' is never closed, so the 2 lines"):
        fitted(written(tmp_path, 'a,b\n1,x\n3,"big\n5,y\nz\n'))


@pytest.mark.parametrize("shape", ["{},50 €", "{},5 %", "$-{}.50", "CHF|{}.5e-3"])
def test_csv_numbers_never_become_a_category_each(tmp_path, shape):
    cells = [cell for number in range(9) for cell in shape.format(number).split("|")]
    with pytest.raises(ValueError, match=f"'b' holds numbers, but '{re.escape(cells[0])}'"):
        fitted(written(tmp_path, "a;b\n" + "".join(f"1;{cell}\n" for cell in cells)))


def test_unknown_encoding_is_named():
    with pytest.raises(ValueError, match=r"encoding must be .* not 'ansii'"):
        Table("a.csv", encoding="ansii")


@pytest.mark.parametrize("n_copies", [1, 20])
def test_levels_match_between_frames_and_csv(tmp_path, n_copies):
    frame = pd.DataFrame({"n": [1, 2, 3, 4] * n_copies, "t": [" u", " v", "NA", None] * n_copies})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    for fit_on, predict_on in (frame, path), (path, frame):
        assert_array_equal(predicted(read_training(fit_on, None).schema, predict_on), fitted(fit_on))


def test_keeping_a_feature_of_a_csv_without_header_changes_no_feature(tmp_path):
    path = written(tmp_path, "5,6,7\n8,9,4\n")
    [(_, block)] = read_training(path, "x2").schema.encode_batches(path, keep=["x0"])
    assert_array_equal(block, [[5, 6], [8, 9]])


def test_header_of_numbers_is_not_predicted_as_a_row(tmp_path):
    schema = read_training(pa.table({"450": [1, 2], "455": [3, 4]}), None).schema
    path = written(tmp_path, "455,450\n3,1\n")
    with pytest.raises(ValueError, match="header=True"):
        predicted(schema, path)
    assert_array_equal(predicted(schema, Table(path, header=True)), [[1, 3]])


@pytest.mark.parametrize(
    ("last_rows", "options", "expected"),
    [
        ("2,0.25\nNA,\n", {}, [[2, 0.25], [np.nan, np.nan]]),
        (",NA\n,\n", {}, [[np.nan, np.nan]]),
        ("2.5, 7 \n", {}, [[2.5, 7]]),
        ('3," ? "\n', {}, [[3, np.nan]]),
        ('"1,000,000","2,000.5"\n', {}, [[10**6, 2000.5]]),
        ("2, -999\n", {"missing": "-999"}, [[2, np.nan]]),
    ],
)
def test_csv_rows_far_below_plain_numbers(tmp_path, last_rows, options, expected):
    path = written(tmp_path, "a,b\n" + "1,0.5\n" * 300 + last_rows)
    assert_array_equal(fitted(Table(path, **options)), [[1, 0.5]] * 300 + expected)


@pytest.mark.parametrize("holds", [True, False])
def test_csv_word_far_below_plain_numbers_is_named(tmp_path, monkeypatch, holds):
    monkeypatch.setattr("fastforest.data.sources.files.HOLD_BYTES", 2**20 * holds)
    (tmp_path / "a.csv").write_text("a,b\n" + "1,0.5\n2,1.5\n" * 150)
    (tmp_path / "b.csv").write_text("b,a\n0.5,1\nsoon,2\n")
    with pytest.raises(ValueError, match="'b' holds numbers, but 'soon'"):
        fitted(tmp_path)


@pytest.mark.parametrize("cell", ["0x1F", "0X1f"])
@pytest.mark.parametrize("n_above", [3, 300, 2**19 - 2])  # the last puts "0" and "x" in different blocks
def test_csv_hexadecimal_is_no_number_wherever_it_stands(tmp_path, cell, n_above):
    path = written(tmp_path, "id\n" + "".join(f"{row % 10}\n" for row in range(n_above)) + f"{cell}\n")
    with pytest.raises(ValueError, match=f"'id' holds numbers, but '{cell}'"):
        fitted(path)


def test_csv_footer_of_means_leaves_integers_exact(tmp_path):
    path = written(tmp_path, f"id,b\n{2**53},1\n{2**53 + 1},2\n0.5,1.5\n")
    assert len(set(fitted(Table(path, skip_footer=1))[:, 0])) == 2


@pytest.mark.parametrize("n_rows", [1, 16, 17, 8193])
@pytest.mark.parametrize("n_copies", [1, 8])
def test_every_shape_of_table_encodes_alike(n_rows, n_copies):
    columns = [
        (pa.array([2**24 + 1, None, -3], pa.int32()), [2**24 + 1, np.nan, -3]),
        (pa.array([255, 0, None], pa.uint8()), [255, 0, np.nan]),
        (pa.array([None, 0.5, np.inf]).cast(pa.float16()), [np.nan, 0.5, np.inf]),
        (pa.array([0.1, np.nan, None]), [0.1, np.nan, np.nan]),
        (pa.array([True, None, False]), [1, np.nan, 0]),
        (pa.array([5, 6, None], pa.duration("s")), [5, 6, np.nan]),
        (pa.array(["é", "z", None]).dictionary_encode(), [1, 0, np.nan]),
    ] * n_copies
    table = pa.table({str(index): array for index, (array, _) in enumerate(columns)})
    rows = np.arange(n_rows + 1) % 3
    chunked = pa.Table.from_batches(table.take(rows).to_batches(1000)).slice(1)
    expected = np.transpose([numbers for _, numbers in columns])[rows[1:]]
    assert_array_equal(predicted(read_training(table, None).schema, chunked), expected)


def test_single_rows_of_changing_types_and_order():
    schema = read_training(TABLE, None).schema
    recast = TABLE.cast(pa.schema({"n": pa.float32(), "b": pa.int8(), "t": pa.string_view()}))
    for table in TABLE, recast, TABLE.select(["b", "t", "n"]), TABLE:
        assert_array_equal(
            np.vstack([predicted(schema, table.slice(row, 1)) for row in range(3)]), ENCODED[:3]
        )
    with pytest.raises(ValueError, match="'n' held numbers at fit, but holds text"):
        predicted(schema, TABLE[:1].set_column(0, "n", [["one"]]))
