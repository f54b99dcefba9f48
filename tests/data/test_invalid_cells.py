import re

import pytest

from data.helpers import DAYS, fitted, schema_of, written
from fastforest.data.dataset import read_training


def test_csv_stray_word_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,1\n2,2\noops,3\n")
    with pytest.raises(ValueError, match=r"'a'.*'oops'"):
        fitted(tmp_path / "a.csv")


@pytest.mark.parametrize("shape", ["{},50 €", "{},5 %", "$-{}.50", "CHF|{}.5e-3"])
def test_csv_numbers_never_become_a_category_each(tmp_path, shape):
    cells = [cell for number in range(9) for cell in shape.format(number).split("|")]
    with pytest.raises(ValueError, match=f"'b' holds numbers, but '{re.escape(cells[0])}'"):
        fitted(written(tmp_path, "a;b\n" + "".join(f"1;{cell}\n" for cell in cells)))


@pytest.mark.parametrize("top", ["4+", ">3", "5more", "4 or more"])
def test_a_short_scale_is_a_category(saved, top):
    schema = read_training(saved(f"rooms,n\n1,5\n2,5\n3,5\n{top},5\n"), "n").schema
    assert set(schema.columns[0].levels) == {"1", "2", "3", top}


def test_a_word_among_dates_is_named(contain):
    with pytest.raises(ValueError, match="holds dates, but 'soon'"):
        schema_of(contain([*DAYS, "soon"]))
