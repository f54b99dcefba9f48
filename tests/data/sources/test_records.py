import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mixed_table import mixed_table
from numpy.testing import assert_array_equal

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.data.sources import json_lines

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
        ([RECORDS[0] | {"size": size} for size in (1, "2", "true", "big")], "such as 'big'"),
        ([RECORDS[0] | {"when": datetime(2024, 1, 1, tzinfo=zone)} for zone in (None, UTC)], "time zone"),
        ([], "no rows: it is an empty list"),
        ({}, "empty dict"),
        ([{}], "no columns at all"),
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
    monkeypatch.setattr(json_lines, "_RUN_BYTES", 1000)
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


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("size", [1.5, "", 2, "-0.5", None, np.nan, "NA", True, np.float32(0.25), 2**70, Decimal("0.1")]),
        ("size", [Fraction(1, 4), np.longdouble(2), None]),
        ("flag", [True, "true", False, "false", "", 1, "0", "0.5", pd.NA]),
        ("shop", ["a", np.nan, None, np.str_("b"), ""]),
        ("when", [date(2024, 3, 3), datetime(2024, 3, 3, 17), "2024-02-29", "", pd.NaT, np.nan]),
    ],
)
@pytest.mark.parametrize("n_copies", [1, 20])
def test_a_list_gives_the_answers_of_its_dicts(model, name, cells, n_copies):
    rows = [RECORDS[0] | {name: cell} for cell in cells] * n_copies
    assert_array_equal(next(model.schema_.encode(rows)), [next(model.schema_.encode(row))[0] for row in rows])
    assert_array_equal(model.predict(rows), [model.predict(row)[0] for row in rows])


def test_text_beside_numbers_is_read_as_at_fit(tmp_path):
    (tmp_path / "fit.csv").write_text("a;y\n1.000,5;1\n2,5;2\n")
    schema = RandomForestRegressor(2).fit(tmp_path / "fit.csv", "y").schema_
    assert next(schema.encode([{"a": "250.000"}, {"a": 1.125}])).tolist() == [[250_000], [1.125]]


def test_a_threshold_moves_the_second_class():
    model = RandomForestClassifier(10, random_state=0).fit(X, np.where(Y > 2, "yes", "no"))
    expected = np.where(model.predict_proba(X)[:, 1] >= 0.2, "yes", "no")
    assert_array_equal(model.predict(X, threshold=0.2), expected)
    assert_array_equal(next(model.predict_batches(X, threshold=0.2))["prediction"], expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(X, threshold=20)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, np.digitize(Y, [1, 2])).predict(X, threshold=0.2)
