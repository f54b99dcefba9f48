import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, predicted, written
from fastforest import Table
from fastforest.data.dataset import read_training

NUMBERS = np.random.default_rng(3).integers(1, 500, (30, 2))


CSV_ROWS = "".join(f"{'pq'[row % 2]},{a},{b}\n" for row, (a, b) in enumerate(NUMBERS))


SUMS = ",".join(map(str, NUMBERS.sum(axis=0)))


def test_csv_types_come_from_every_row(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,\n" * 200_000 + "1.5,2\n")
    assert_array_equal(fitted(tmp_path / "a.csv")[-1], [1.5, 2])


def test_csv_text_at_fit_stays_text(tmp_path):
    schema = read_training(pa.table({"code": ["007", "x"], "n": [1, 2]}), None).schema
    (tmp_path / "a.csv").write_text("code,n\n007,5\n")
    assert_array_equal(predicted(schema, tmp_path / "a.csv"), [[0, 5]])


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


@pytest.mark.parametrize("most_read_whole", [0, 2**30])
def test_csv_footer_is_found_across_blocks(tmp_path, monkeypatch, most_read_whole):
    monkeypatch.setattr("fastforest.data.sources.csv.reader.BLOCK_BYTES", most_read_whole)
    monkeypatch.setattr("fastforest.data.sources.csv.reader._BLOCK_BYTES", 1)
    rows = "".join(f"{row},1\r\n" for row in range(5000))
    (tmp_path / "a.csv").write_text(f"a,b\r\n{rows}Total,5000\r\nEnd\r\n", encoding="utf-16", newline="")
    assert_array_equal(fitted(Table(tmp_path / "a.csv", skip_footer=2))[:, 0], np.arange(5000))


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
    monkeypatch.setattr("fastforest.data.sources.files.CACHE_BYTES", 2**20 * holds)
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


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (f"k,a,b\n{CSV_ROWS},{SUMS}\n", "sum of the rows", {"skip_footer": 1}),
        (f"k,a,b\n{CSV_ROWS}All shops,,{NUMBERS[:, 1].sum()}\n", "sum of the rows", {"skip_footer": 1}),
        (f"k,a,b\n{CSV_ROWS}Figures are rounded,,\nAsk Ann,,\n", "a note", {"skip_footer": 2}),
        (f"k,a\n{CSV_ROWS}", "2 names, but its rows have 3", {"header": ["k", "a", "b"], "skip_rows": 1}),
        (f"k,1999,2004\n{CSV_ROWS}", "names or data", {"header": True}),
        (f"kind,450,455\n{CSV_ROWS}", "names or data", {"header": True}),
        (f"note\n{CSV_ROWS}", "title or data", {"skip_rows": 1}),
        (f"note,,\n{CSV_ROWS}", "title or data", {"skip_rows": 1}),
    ],
)
def test_doubtful_rows_are_refused_until_settled(saved, text, cause, options):
    with pytest.raises(ValueError, match=cause):
        fitted(saved(text))
    assert_array_equal(fitted(Table(saved(text), **options))[:, 1:], NUMBERS)


def test_skipped_lines_and_columns_are_recorded(saved):
    path = saved(f"Secret\n\nplans\nk,a,b\n{CSV_ROWS},,\nEnd\n")
    assert read_training(Table(path, drop=["k"], skip_footer=1), "b").left_out == {
        "lines": ["lines 1-3 of sales.csv", "the last line of sales.csv", "1 blank row of sales.csv"],
        "files": [],
        "columns": ["k"],
    }


@pytest.mark.parametrize("encoding", [None, "utf-16"])
@pytest.mark.parametrize("n_rows", [3, 20_000])
@pytest.mark.parametrize("damage", [b"\x00\xd8a\x00\n\x00", b"7"], ids=["half a pair", "cut short"])
def test_damaged_utf16_names_the_file_and_the_option(tmp_path, encoding, n_rows, damage):
    (tmp_path / "a.csv").write_bytes(("a,b\n" + "1,2\n" * n_rows + "3,").encode("utf-16") + damage)
    with pytest.raises(ValueError, match=r"Cannot decode .*a\.csv .*encoding="):
        fitted(Table(tmp_path / "a.csv", encoding=encoding))


@pytest.mark.parametrize("header", ["x,x,b,z", "z,b,x,x"])
def test_csv_names_that_repeat_do_not_move_the_wanted_column(tmp_path, header):
    schema = read_training(pa.table({"b": [1, 2]}), None).schema
    row = ",".join("5" if name == "b" else "9" for name in header.split(","))
    (tmp_path / "a.csv").write_text(f"{header}\n{row}\n")
    assert_array_equal(predicted(schema, tmp_path / "a.csv"), [[5]])
