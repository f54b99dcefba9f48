"""Files in format version 1 must open in every later release. Never write these files again."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from fastforest import load

FOLDER = Path(__file__).parent / "version_1"
ROWS = pa.table(
    {
        "size": [-1.0, 0.2, None, 2.5],
        "colour": ["red", "blå", "unseen", None],
        "at": np.array(["2020-01-06T08", "2020-03-14T23", "2020-07-01T12", "NaT"], "M8[s]"),
        "serial": [2**60 + 1, 2**60 + 20, 2**60 + 39, None],
    }
)


@pytest.mark.parametrize(("name", "method"), [("regressor", "predict"), ("classifier", "predict_proba")])
def test_a_version_1_file_predicts_as_it_did(name, method):
    model, expected = load(FOLDER / f"{name}.forest"), json.loads((FOLDER / "answers.json").read_text())
    assert getattr(model, method)(ROWS).tolist() == expected[name]
    assert model.feature_names_in_.tolist() == ROWS.column_names
