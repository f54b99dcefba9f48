"""Files and pickles in format version 1 must open whole in every later release. Never write them again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from version_1.cases import CASES, QUESTIONS, parameters_of, plain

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


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def from_file(name, tmp_path):
    return load(FOLDER / f"{name}.forest")


def from_pickle(name, tmp_path):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def stored_again(name, tmp_path):
    from_file(name, tmp_path).save(tmp_path / "again.forest", keep_rows=True)
    return pickle.loads(pickle.dumps(load(tmp_path / "again.forest")))


def assert_agrees(found, expected, where):
    """Compare answers in JSON's types. Parameters and result columns may have been added since."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_agrees(found[key], item, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, item in enumerate(expected):
            assert_agrees(found[index], item, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-11, nan_ok=True), where
    else:
        assert found == expected, where


# Forests this small leave rows in every bag, and classes without a vote.
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:divide by zero")
@pytest.mark.parametrize("opened", [from_file, from_pickle, stored_again])
@pytest.mark.parametrize("name", CASES)
def test_a_version_1_model_answers_as_it_did(name, opened, tmp_path, subtests):
    model, case = opened(name, tmp_path), CASES[name]
    assert type(model) is type(case.estimator)
    for question, expected in recorded(name).items():
        with subtests.test(question):
            assert_agrees(plain(QUESTIONS[question](model, case)), expected, question)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_an_unfitted_pickle_keeps_its_parameters_and_can_be_fitted(name):
    model, case = from_pickle("unfitted", None)[name], CASES[name]
    assert parameters_of(model) == parameters_of(case.estimator)
    assert model.fit(*case.rows(), **case.fit).n_features_in_ == recorded(name)["n_features_in_"]
