import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import DAYS, ENCODED, MIXED, TABLE, fitted, forest, predicted, schema_of, written
from fastforest import Table
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema


def test_prediction_matches_names_and_levels():
    schema = Schema.from_dict(json.loads(json.dumps(read_training(TABLE, None).schema.to_dict())))
    assert_array_equal(predicted(schema, TABLE.select(["t", "n", "b"])), ENCODED)
    rows = pa.table({"n": [1.0, 1.0], "b": [1, 1], "t": pa.array(["c", "d"]).dictionary_encode()})
    assert_array_equal(predicted(schema, rows), [[1, 1, 1], [1, 1, np.nan]])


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


def test_saved_levels_that_are_iso_dates_stay_levels(contain):
    state = {"n_columns": 2, "names": ["c", "n"], "described": [[0, {"kind": "category", "levels": DAYS}]]}
    assert_array_equal(predicted(Schema.from_dict(state), contain(DAYS))[:, 0], [0, 1, 2])


def test_a_target_is_read_like_the_features(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,y\n1,2.000\n")
    schema = schema_of(Table(path, thousands="."), "y")
    [(kept, _)] = schema.encode_batches(path, ["y"], parse={"y": "number"})
    assert kept["y"].to_pylist() == [2000]


def test_no_rows_give_no_batches():
    schema = schema_of(pa.table({"c": DAYS, "n": [1, 2, 3]}))
    for X in pd.DataFrame({"c": [], "n": []}), np.empty((0, 2)):
        assert not list(schema.encode_batches(X))


def test_columns_and_levels_are_matched_by_name():
    model = forest(MIXED)
    expected, row = model.predict(MIXED), MIXED["town"].index("Paris").as_py()
    assert_array_equal(model.predict(MIXED.select(MIXED.column_names[::-1])), expected)

    def alone(index):
        town = pa.DictionaryArray.from_arrays(pa.array([index], pa.int8()), ["Paris", "Lyon", "Nice"])
        return model.predict(MIXED.slice(row, 1).set_column(3, "town", town))[0]

    assert alone(0) == expected[row]
    assert alone(1) == alone(None)
    with pytest.raises(ValueError, match=r"lacks.*'size', 'town'"):
        model.predict(MIXED.drop_columns(["size", "town"]))


def test_column_names_and_first_features():
    schema = schema_of(MIXED.select(["size", "at", "town"]))
    assert (schema.column_names, schema.first_features.tolist()) == (["size", "at", "town"], [0, 1, 5])
    assert Schema(2).column_names == ["x0", "x1"]
