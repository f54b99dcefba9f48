import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from fastforest import RandomForestClassifier, RandomForestRegressor, Table

TABLE = pa.table(
    {"x": np.arange(600.0), "shop": ["a", "b", "c"] * 200, "y": [0, 1] * 300, "z": [1, 2, 3] * 200}
)


def test_summary_tells_of_pooled_levels_and_dropped_rows():
    codes = np.arange(198_002) % 66_000
    table = pa.table({"id": codes.astype(str), "y": [None, None, *codes[2:] % 2], "same": ["a"] * len(codes)})
    summary = RandomForestRegressor(1, drop_missing_target=True).fit(table, "y").summary()
    assert "198,000, after dropping 2 without a target" in summary
    assert "Unsplit:    'same'" in summary
    assert "the 1,001 rarest of 66,000 levels of 'id'" in summary


def test_summary_tells_what_was_left_out(tmp_path):
    rows = "".join(f"{row},{row % 7},{row % 3}\n" for row in range(30))
    (tmp_path / "a.csv").write_text("Sales by shop\n\nid,x,y\n" + rows)
    (tmp_path / "notes.json").write_text("{}")
    summary = RandomForestRegressor(1).fit(Table(tmp_path, drop=["id"]), "y").summary()
    left_out = [line for line in summary.splitlines() if line.startswith("Left out:")]
    assert len(left_out) == 3
    assert all(word in line for word, line in zip(("a.csv", "notes.json", "'id'"), left_out, strict=True))


def test_an_unfitted_model_has_neither():
    with pytest.raises(NotFittedError):
        RandomForestRegressor().summary()
    with pytest.raises(NotFittedError):
        RandomForestRegressor().predict_batches(TABLE)


def test_batches_read_a_stream_no_further_than_they_need(monkeypatch):
    def stream():
        for batch in TABLE.to_batches(100):
            taken.append(len(batch))
            yield batch

    model, taken = RandomForestRegressor(3).fit(TABLE, "y"), []
    monkeypatch.setattr("fastforest.data.encoding.schema.block_rows", lambda n_features: 200)
    batches = model.predict_batches(pa.RecordBatchReader.from_batches(TABLE.schema, stream()), keep="x")
    first = next(batches)
    assert sum(taken) == 200
    table = pa.Table.from_batches([first, *batches])
    assert table["x"] == TABLE["x"]
    assert_array_equal(table["prediction"], model.predict(TABLE))


def test_batches_name_each_output_and_class(monkeypatch):
    monkeypatch.setattr("fastforest.model.batches.VALUES_PER_BLOCK", 500)
    model = RandomForestClassifier(3).fit(TABLE, ["y", "z"])
    batches = list(model.predict_batches(TABLE, keep=["x"], probabilities=True))
    table = pa.Table.from_batches(batches)
    assert max(map(len, batches)) == 100
    assert table["x"] == TABLE["x"]
    assert_array_equal(table["prediction_z"], model.predict(TABLE)[:, 1])
    assert_array_equal(table["probability_y_1"], model.predict_proba(TABLE)[0][:, 1])


def test_batches_of_an_array():
    X = np.arange(40.0).reshape(20, 2)
    model = RandomForestRegressor(3).fit(X, X[:, 0])
    assert_array_equal(next(model.predict_batches(X))["prediction"], model.predict(X))


def test_a_kept_column_is_never_replaced():
    table = TABLE.rename_columns({"z": "prediction"})
    with pytest.raises(ValueError, match="Cannot keep 'prediction'"):
        next(RandomForestRegressor(3).fit(table, "y").predict_batches(table, keep=["prediction"]))
