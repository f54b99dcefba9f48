import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import DAYS, LONG, MIXED, forest, predicted, schema_of, stacked
from fastforest import Table
from fastforest.data.dataset import read_training

SECONDS = np.array(DAYS, "M8[s]").astype(float)


def text_column(schema):
    return next(column for column in schema.columns if not column.is_plain)


def test_iso_dates_are_dates(contain):
    assert text_column(schema_of(contain(DAYS))).kind == "timestamp"
    schema = schema_of(pa.table({"c": np.array(DAYS, "M8[s]"), "n": [1, 2, 3]}))
    assert_array_equal(predicted(schema, contain(DAYS))[:, 0], SECONDS)


def test_iso_dates_stay_text_on_request(contain):
    X = contain(DAYS)
    name = "x0" if isinstance(X, np.ndarray) else "c"
    assert text_column(schema_of(X, categorical_features=[name])).levels == tuple(DAYS)
    assert text_column(schema_of(Table(getattr(X, "source", X), text=[name]))).levels == tuple(DAYS)


def test_other_text_stays_a_category():
    for cells in ["01234", "98765"], ["2011-12", "2012-13"], ["1234-56-78", "1234-56-79"]:
        assert schema_of(pa.table({"c": cells})).columns[0].levels == tuple(cells)


def test_rows_of_zero_weight_give_no_levels():
    data = read_training(LONG.drop_columns("y"), None, [1, 0, 1] * 300)
    assert data.schema.columns[1].levels == ("b", "c")


def test_rare_levels_are_pooled():
    data = read_training(np.r_[np.arange(70_000).repeat(2), 69_999][:, None], None, categorical_features=[0])
    assert (data.schema.n_levels[0], data.schema.columns[0].n_pooled) == (65_000, 5001)
    assert_array_equal(
        stacked(data.schema.encode([[69_999.0], [69_000], [np.nan]])), [[64_998], [64_999], [np.nan]]
    )


def test_levels_of_one_row_are_pooled_where_nearly_all_are_such():
    schema = read_training(pa.table({"id": [*map(str, range(200)), "none", "none"]}), None).schema
    assert (schema.columns[0].levels, schema.columns[0].n_pooled) == (("none",), 200)


def test_an_unsupported_column_is_named():
    with pytest.raises(TypeError, match="'tags'"):
        forest(MIXED.append_column("tags", pa.array([[1]] * 90)))
