import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from data.helpers import SMALL
from fastforest.data import targets
from fastforest.data.sources.source import TableSource


@pytest.mark.parametrize("contain", [list, pa.array, pd.Series, pl.Series])
@pytest.mark.parametrize("cells", [["a", None, "b"], [4, None, 5]])
def test_missing_labels_are_found_in_any_container(contain, cells):
    vector = targets.read_vector(contain(cells), "y")
    kept = targets.rows_with_target(vector, drop=True)
    assert kept.tolist() == [True, False, True]
    assert targets.kept_target(vector, kept).tolist() == cells[::2]


def test_text_as_long_as_the_table_is_labels_and_not_names():
    given = {"y": ["a", "b"], "groups": ["a", "b", "c"], "sample_weight": "b"}
    assert targets.columns_by_role(given, TableSource(SMALL)) == {"y": ["a", "b"], "sample_weight": ["b"]}


def test_an_infinite_target_is_counted():
    with pytest.raises(ValueError, match="infinity in 1 row"):
        targets.kept_target(targets.read_vector([1, np.inf], "y"), None)
