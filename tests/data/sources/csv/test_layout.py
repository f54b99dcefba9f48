import numpy as np
import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, written
from fastforest import Table
from fastforest.data.dataset import read_training

CSV = "size,town,y\n1.5,Orléans,1\n2.25,Nice,0\n3.5,Nice,1\n"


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


def test_csv_in_utf8_is_never_read_as_cp1252(tmp_path):
    rows = "".join(f"Abbotsford,\u221237.{row}\n" for row in range(60))
    (tmp_path / "a.csv").write_text("suburb,latitude\n" + rows, encoding="utf-8")
    with pytest.raises(ValueError, match=r"'latitude'.*'\u221237\.0'"):
        fitted(tmp_path / "a.csv")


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


def test_padded_rows_are_no_titles(saved):
    assert len(fitted(saved("a,b,,,\n" + "p,q,,,\n" * 4 + "p,r,see,me,\n"))) == 5


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Київ", "cp1251"), ("東京", "shift_jis"), ("Πάτρα", "cp1253"), ("Wrocław", "cp1250")],
)
def test_other_code_pages_are_not_read_as_western(saved, word, encoding):
    path = saved(f"town,n\n{word},1\n", encoding)
    with pytest.raises(ValueError, match="encoding="):
        fitted(path)
    assert read_training(Table(path, encoding=encoding), "n").schema.columns[0].levels == (word,)


def test_a_doubtful_first_row_is_not_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("oops,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n")
    with pytest.raises(ValueError, match="header="):
        read_training(tmp_path / "a.csv", None)
