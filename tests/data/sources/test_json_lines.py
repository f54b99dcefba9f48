import json
from math import inf, nan

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastforest import RandomForestRegressor, Table
from fastforest.data.sources import json_lines
from fastforest.data.sources.opening import open_source


@pytest.fixture(scope="module")
def model():
    return RandomForestRegressor(3, random_state=0).fit({"a": [0, 1, 2.0] * 5}, [0, 1, 2] * 5)


@pytest.fixture(params=[16, 2**20])
def write(request, tmp_path, monkeypatch):
    """Write rows to a file, which is read a line at a time or all at once."""
    monkeypatch.setattr(json_lines, "_RUN_BYTES", request.param)

    def write(rows, name="rows.jsonl"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    return write


def kept(model, files):
    return pa.Table.from_batches(model.predict_batches(files, keep="id"))["id"].to_pylist()


@pytest.mark.parametrize(
    "ids",
    [
        [1, 2**63 + 1, None, 2**64 - 1],
        [-1, 2**63 + 1],
        [2**64 + 1, 10**60 + 1, 1],
        [None, 1, 1.75, inf],
        ["2024-01-31", "007"],
        [[], None, [1, 2]],
        [{"b": None}, {"b": "2024-01-31"}, {"b": None}],
    ],
)
def test_kept_values_are_unchanged(model, write, ids):
    assert kept(model, write({"a": 1, "id": cell} for cell in ids)) == ids


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ([2**63 + 1, 0.5], "mixes whole numbers and floats"),
        ([2**53 + 1, 0.5], "mixes whole numbers and floats"),
        ([2**64 + 1, 0.5], "mixes whole numbers and floats"),
        (["007", 8], "mixes text and whole numbers"),
        ([True, 2.5], "mixes booleans and floats"),
        ([10**80], "more than 76 digits"),
        ([[1], [2**63 + 1], [1]], "'id' has values that cannot be read as they are"),
    ],
)
def test_values_that_would_change_are_refused(model, write, ids, cause):
    with pytest.raises(ValueError, match=cause):
        kept(model, write({"a": 1, "id": cell} for cell in ids))


@pytest.mark.parametrize("long", [2**63 + 1, 2**64 + 1])
def test_floats_in_another_file_do_not_round_whole_numbers(model, write, long):
    with pytest.raises(ValueError, match="in the types of the other files"):
        kept(model, [write([{"a": 1, "id": long}]), write([{"a": 1, "id": 0.5}], "more.jsonl")])


@pytest.mark.parametrize("cell", [2**63 + 1, "text", True])
def test_nan_is_missing_among_any_type(model, write, cell):
    assert kept(model, write([{"a": nan, "id": nan}, {"a": 1, "id": cell}])) == [None, cell]


def test_a_file_gives_the_answers_of_its_rows_whatever_unused_keys_hold(model, write):
    pairs = zip([2, "", "1", nan, True, 1.75], [1, "x", [1, "x"], {"b": 1}, 10**80, None], strict=True)
    rows = [{"a": a, "unused": unused} for a, unused in pairs]
    assert_array_equal(model.predict(write(rows)), [model.predict(row)[0] for row in rows])


def test_a_fit_refuses_a_key_of_several_types_only_if_it_uses_it(write):
    path = write({"a": 1, "y": 2, "id": cell} for cell in (1, "x"))
    assert RandomForestRegressor(2).fit(Table(path, drop=["id"]), "y").n_features_in_ == 1
    for target in "y", "id":
        with pytest.raises(ValueError, match="'id' mixes whole numbers and text"):
            RandomForestRegressor(2).fit(path, target)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n\n\n{"a": 2}\n{"a":', "line 5 is not a JSON object"),
        (b'{"a": 1}\n{"a": 2,}', "line 2 is not a JSON object"),
        (b'// rows\n{"a": 1}\n', "line 1 is not a JSON object: '// rows'"),
        ('{"a": 1}\n'.encode("utf-16"), "line 1 is not UTF-8"),
        (b'[{"a": 1}, {"a": 2}]', "line 1 starts a JSON array"),
        (b'[\n {\n  "a": 1\n }\n]\n', "line 1 starts a JSON array"),
    ],
)
def test_faulty_lines_are_named_with_the_cause(write, content, cause):
    (path := write([])).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        open_source(path)
