import gzip
import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mixed_table import mixed_table
from numpy.testing import assert_array_equal

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.data.sources import file_formats
from fastforest.data.sources.opening import open_source

X, Y = mixed_table()
RECORDS = pa.Table.from_pandas(X).to_pylist()


@pytest.fixture(scope="module")
def model():
    return RandomForestRegressor(5, random_state=0).fit(X, Y)


def test_every_form_of_rows_predicts_as_the_frame_does(model):
    expected = model.predict(X)
    without_gaps = [{key: cell for key, cell in row.items() if cell is not None} for row in RECORDS]
    for rows in RECORDS, without_gaps, X.to_dict("records"), X.to_dict("list"), dict(X.items()):
        assert_array_equal(model.predict(rows), expected)
    for place in range(40):
        for row in RECORDS[place] | {"tags": ["a"]}, X.iloc[place], X.iloc[place].to_dict():
            assert_array_equal(model.predict(row), expected[[place]])


@pytest.mark.parametrize(
    ("cells", "is_quick"),
    [
        ({"size": 2, "flag": True, "shop": " B ", "when": "2024-03-02T17:45:10"}, True),
        ({"size": None, "shop": "new", "when": "2024-02-29"}, True),
        ({"shop": None, "when": None}, True),
        ({"when": datetime(2024, 3, 3, 23, 59, 59)}, True),
        ({"when": date(2024, 3, 3)}, False),
        ({"size": "1.5"}, False),
    ],
)
def test_the_quick_way_encodes_as_the_general_way(model, cells, is_quick):
    row, schema = RECORDS[0] | cells, model.schema_
    assert (schema.encode_record(row) is not None) == is_quick
    if is_quick:
        assert_array_equal(schema.encode_record(row), next(schema.encode([row])))
    assert_array_equal(model.predict(row), model.predict([row]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"Size": 1.0, "shop": "a", "when": None, "flag": 1}, "Did you mean 'Size'"),
        (RECORDS[0] | {"size": "big"}, "held numbers at fit"),
        (RECORDS[0] | {"shop": 3}, "held text at fit"),
        (RECORDS[0] | {"when": datetime(2024, 1, 1, tzinfo=UTC)}, "time zone"),
        ({"size": [1, 2], "shop": ["a"]}, "one length"),
        ([RECORDS[0], [1, 2]], "all must be"),
        (pd.Series([1.0, 2, 3, 4]), "Expected a 2D array"),
    ],
)
def test_bad_rows_are_refused(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json", "rows.ndjson.gz"])
def test_json_lines_serve_for_fitting_and_predicting(model, tmp_path, monkeypatch, name):
    monkeypatch.setattr(file_formats, "_JSON_BYTES", 1000)
    rows = [row | {"y": y} for row, y in zip(RECORDS, Y, strict=True)]
    text = "\n".join(json.dumps({k: v for k, v in row.items() if v is not None}, default=str) for row in rows)
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(text.encode()))
    assert_array_equal(model.predict(tmp_path / name), model.predict(X))
    fitted = RandomForestRegressor(5).fit(tmp_path / name, "y")
    assert sorted(column.kind for column in fitted.schema_.columns) == [
        "category",
        "number",
        "number",
        "timestamp",
    ]


def test_json_types_come_from_every_line(tmp_path, monkeypatch):
    monkeypatch.setattr(file_formats, "_JSON_BYTES", 16)
    model, path = RandomForestRegressor(3).fit({"a": [0, 1, 2.0]}, [0, 1, 2]), tmp_path / "a.jsonl"
    path.write_text('{"a": null}\n\n{"a": 1}\r\n{"a": 1.75}\n')
    assert_array_equal(model.predict(path), model.predict({"a": [None, 1, 1.75]}))
    for text in '{"a": 1}\n{"a": "one"}\n', '{"a": 1}\n{"a":', '[{"a": 1}]':
        path.write_text(text)
        with pytest.raises(ValueError, match="Cannot read"):
            model.predict(path)


def test_a_threshold_moves_the_second_class():
    model = RandomForestClassifier(10, random_state=0).fit(X, np.where(Y > 2, "yes", "no"))
    expected = np.where(model.predict_proba(X)[:, 1] >= 0.2, "yes", "no")
    assert_array_equal(model.predict(X, threshold=0.2), expected)
    assert_array_equal(next(model.predict_batches(X, threshold=0.2))["prediction"], expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(X, threshold=20)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, np.digitize(Y, [1, 2])).predict(X, threshold=0.2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("rows.jsonl", b'{"a": 1}\n\n{"a": NaN}\n', "line 3 has NaN.*write null"),
        ("rows.jsonl", b'{"a": 1}\n{"a": 2,}', "line 2 is not a JSON object"),
        ("rows.jsonl", b'// rows\n{"a": 1}\n', "line 1 is not a JSON object: '// rows'"),
        ("rows.jsonl", '{"a": 1}\n'.encode("utf-16"), "line 1 is not UTF-8"),
        ("rows.json", b'[{"a": 1}, {"a": 2}]', "line 1 starts a JSON array"),
        ("rows.json", b'[\n {\n  "a": 1\n }\n]\n', "line 1 starts a JSON array"),
    ],
)
def test_faulty_json_lines_name_the_line_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        open_source(tmp_path / name)
