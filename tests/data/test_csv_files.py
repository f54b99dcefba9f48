"""CSV files give the right rows and values, or name the option that settles a doubt."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastforest import Table
from fastforest.data.dataset import read_training

NUMBERS = np.random.default_rng(3).integers(1, 500, (30, 2))
ROWS = "".join(f"{'pq'[row % 2]},{a},{b}\n" for row, (a, b) in enumerate(NUMBERS))
SUMS = ",".join(map(str, NUMBERS.sum(axis=0)))


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "sales.csv").write_text(text, encoding)
        return tmp_path / "sales.csv"

    return save


def fitted(X):
    return np.vstack(list(read_training(X, None).blocks()))


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (f"k,a,b\n{ROWS},{SUMS}\n", "sum of the rows", {"skip_footer": 1}),
        (f"k,a,b\n{ROWS}All shops,,{NUMBERS[:, 1].sum()}\n", "sum of the rows", {"skip_footer": 1}),
        (f"k,a,b\n{ROWS}Figures are rounded,,\nAsk Ann,,\n", "a note", {"skip_footer": 2}),
        (f"k,a\n{ROWS}", "2 names, but its rows have 3", {"header": ["k", "a", "b"], "skip_rows": 1}),
        (f"k,1999,2004\n{ROWS}", "names or data", {"header": True}),
        (f"kind,450,455\n{ROWS}", "names or data", {"header": True}),
        (f"note\n{ROWS}", "title or data", {"skip_rows": 1}),
        (f"note,,\n{ROWS}", "title or data", {"skip_rows": 1}),
    ],
)
def test_doubtful_rows_are_refused_until_settled(saved, text, cause, options):
    with pytest.raises(ValueError, match=cause):
        fitted(saved(text))
    assert_array_equal(fitted(Table(saved(text), **options))[:, 1:], NUMBERS)


@pytest.mark.parametrize("cells", [[1, 2, 3], [0] * 9, [1, 0, 0, 1], [1, -1, 1, 1, -1, 1], [1, 2, 4, 8, 16]])
def test_small_counts_are_no_total(saved, cells):
    assert_array_equal(fitted(saved("a\n" + "\n".join(map(str, cells))))[:, 0], cells)


def test_a_stray_quote_merges_no_rows(saved):
    path = saved('a\tsize\tb\n1\t"tall\t2\n3\twide\t9\n5\t9"\t6\n')
    with pytest.raises(ValueError, match="quotes=False"):
        fitted(path)
    assert_array_equal(fitted(Table(path, quotes=False))[:, 0], [1, 3, 5])
    assert len(fitted(Table(path, quotes=True))) == 1


def test_padded_rows_are_no_titles(saved):
    assert len(fitted(saved("a,b,,,\n" + "p,q,,,\n" * 4 + "p,r,see,me,\n"))) == 5


def test_skipped_lines_and_columns_are_recorded(saved):
    path = saved(f"Secret\n\nplans\nk,a,b\n{ROWS},,\nEnd\n")
    assert read_training(Table(path, drop=["k"], skip_footer=1), "b").left_out == {
        "lines": ["lines 1-3 of sales.csv", "the last line of sales.csv", "1 blank row of sales.csv"],
        "files": [],
        "columns": ["k"],
    }


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Київ", "cp1251"), ("東京", "shift_jis"), ("Πάτρα", "cp1253"), ("Wrocław", "cp1250")],
)
def test_other_code_pages_are_not_read_as_western(saved, word, encoding):
    path = saved(f"town,n\n{word},1\n", encoding)
    with pytest.raises(ValueError, match="encoding="):
        fitted(path)
    assert read_training(Table(path, encoding=encoding), "n").schema.columns[0].levels == (word,)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (("1999-12", "2000-02"), {}),
        (("Dec-99", "Feb-00"), {}),
        (("December 1999", "February 2000"), {}),
        (("12/1999", "02/2000"), {}),
        (("19991201", "20000201"), {"date_format": "%Y%m%d"}),
    ],
)
def test_months_and_compact_dates(saved, cells, options):
    path = saved("day,n\n{},111111\n{},111112\n".format(*cells))
    dates = pa.table({"day": np.array(["1999-12-01", "2000-02-01"], "M8[D]"), "n": [111111, 111112]})
    assert_array_equal(fitted(Table(path, **options)), fitted(dates))


def test_long_codes_never_merge(saved):
    path = saved("card\n" + "".join(f"{10**21 + row}\n" for row in range(3)))
    with pytest.raises(ValueError, match=r"too long.*text="):
        fitted(path)
    assert read_training(path, None, categorical_features=["card"]).schema.n_levels[0] == 3


def test_na_among_codes_is_not_dropped(saved):
    path = saved("a,country\n5,ZA\n9,NA\n7,BW\n")
    with pytest.raises(ValueError, match="class or a missing"):
        read_training(path, "country", drop_missing_target=True)
    assert list(read_training(Table(path, missing=[""]), "country").y) == ["ZA", "NA", "BW"]


@pytest.mark.parametrize("top", ["4+", ">3", "5more", "4 or more"])
def test_a_short_scale_is_a_category(saved, top):
    schema = read_training(saved(f"rooms,n\n1,5\n2,5\n3,5\n{top},5\n"), "n").schema
    assert set(schema.columns[0].levels) == {"1", "2", "3", top}
