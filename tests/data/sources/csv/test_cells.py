import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, written
from fastforest import Table
from fastforest.data.dataset import read_training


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
