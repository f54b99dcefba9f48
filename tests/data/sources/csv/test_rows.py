import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, written
from fastforest import Table


def test_csv_level_called_total_is_data(tmp_path):
    assert len(fitted(written(tmp_path, "brand,price\nTotal,1\nShell,2\nTotal,3\n"))) == 3


def test_csv_open_quote_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'big' is never closed, so the 2 lines"):
        fitted(written(tmp_path, 'a,b\n1,x\n3,"big\n5,y\nz\n'))


@pytest.mark.parametrize("cells", [[1, 2, 3], [0] * 9, [1, 0, 0, 1], [1, -1, 1, 1, -1, 1], [1, 2, 4, 8, 16]])
def test_small_counts_are_no_total(saved, cells):
    assert_array_equal(fitted(saved("a\n" + "\n".join(map(str, cells))))[:, 0], cells)


def test_a_stray_quote_merges_no_rows(saved):
    path = saved('a\tsize\tb\n1\t"tall\t2\n3\twide\t9\n5\t9"\t6\n')
    with pytest.raises(ValueError, match="quotes=False"):
        fitted(path)
    assert_array_equal(fitted(Table(path, quotes=False))[:, 0], [1, 3, 5])
    assert len(fitted(Table(path, quotes=True))) == 1
