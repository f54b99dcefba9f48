import csv
import inspect
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor, Table, load
from fastforest.cli.fit import PARAMETERS
from fastforest.cli.main import main
from fastforest.cli.options import TABLE_OPTIONS


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run commands in a folder that holds train.csv and test.csv, and return (status, output, errors)."""
    rng = np.random.default_rng(0)
    for name, n_rows in (("train.csv", 300), ("test.csv", 100)):
        sizes, noise = rng.normal(size=(2, n_rows)).round(2)
        rows = [
            f"{row:03},{size},{'ab'[row % 2]},{size + error:.2f},{int(size + error > 0) + int(size > 1)}"
            for row, (size, error) in enumerate(zip(sizes, noise, strict=True))
        ]
        (tmp_path / name).write_text("\n".join(["id,size,shop,price,grade", *rows]))
    monkeypatch.chdir(tmp_path)

    def run(command):
        status, (output, errors) = main(command.split()), capsys.readouterr()
        return status, json.loads(output) if "--json" in command and not status else output, errors

    return run


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_fit_equals_python(run):
    _, facts, _ = run(
        "fit train.csv --target price --drop id,grade -o m --random-state 1 --max-features 0.5 "
        "--max-depth none --no-time-parts --json"
    )
    expected = RandomForestRegressor(random_state=1, max_features=0.5, oob_score=True)
    expected.fit(Table("train.csv", drop=["id", "grade"]), "price")
    assert (facts["task"], facts["task_inferred"]) == ("regression", True)
    assert facts["oob_score"] == expected.oob_score_
    np.testing.assert_array_equal(load("m").predict("test.csv"), expected.predict("test.csv"))
    assert run("describe m")[1] == load("m").summary() + "\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--target shop", "Inferred the task classification"),
        ("--target grade", "classification: the target holds 3 different whole numbers"),
        ("--target id", "Inferred the task regression"),
        ("--target grade --task regression", "Out of bag: R²"),
        ('--target grade --class-weight {"0":2,"1":1,"2":1}', "class_weight={0: 2, 1: 1, 2: 1}"),
        ("--target grade --estimator decision-tree", "DecisionTreeClassifier()"),
    ],
)
def test_fit_says_what_it_did(run, options, words):
    assert words in run(f"fit train.csv -o m {options}")[1]


def test_every_parameter_and_option_has_a_flag():
    for name in ("RandomForestClassifier", "ExtraTreesRegressor", "DecisionTreeClassifier"):
        assert set(inspect.signature(getattr(fastforest, name)).parameters) <= {*PARAMETERS, "warm_start"}
    assert {field.name for field in fields(Table)} == {"source", "filesystem", *TABLE_OPTIONS}


def test_predict_writes_probabilities_and_kept_columns(run):
    run("fit train.csv --target grade --columns size,shop -o m")
    for output in ("out.parquet", "out.csv"):
        assert (
            run(f"predict m test.csv train.csv -o {output} --keep id --probabilities --json")[1]["rows"]
            == 400
        )
    table, model = pq.read_table("out.parquet"), load("m")
    assert table.column_names == ["id", "prediction", "probability_0", "probability_1", "probability_2"]
    assert table["id"][100].as_py() == read_rows("out.csv")[101][0] == "000"
    np.testing.assert_array_equal(table["prediction"], model.predict(["test.csv", "train.csv"]))
    np.testing.assert_array_equal(table["probability_2"][:100], model.predict_proba("test.csv")[:, 2])


def test_text_in_a_csv_file_is_no_formula(run):
    notes = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-2.5", "plain", "-", None]
    table = pa.table({"x": range(8), "=note": pa.array(notes).dictionary_encode(), "y": ["=cmd()"] * 8})
    pq.write_table(table, "notes.parquet")
    run("fit notes.parquet --target y --columns x -o m")
    run("predict m notes.parquet -o out.csv --keep =note")
    kept, predicted = zip(*read_rows("out.csv"), strict=True)
    assert kept == ("'=note", "'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "-2.5", "plain", "-", "")
    assert set(predicted[1:]) == {"'=cmd()"}


def test_evaluate_scores_classes(run):
    run("fit train.csv --target grade --columns size,shop -o m")
    facts = run("evaluate m test.csv --json")[1]
    truth, predicted = [int(row[4]) for row in read_rows("test.csv")[1:]], load("m").predict("test.csv")
    assert facts["accuracy"] == metrics.accuracy_score(truth, predicted)
    assert facts["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert [row["f1"] for row in facts["classes"]] == list(metrics.f1_score(truth, predicted, average=None))
    assert facts["baseline"]["accuracy"] == np.bincount(truth).max() / 100
    assert "true \\ predicted" in run("evaluate m test.csv")[1]


def test_evaluate_scores_numbers_and_skips_rows_without_a_target(run):
    run("fit train.csv --target price --columns size,shop -o m")
    truth, predicted = [float(row[3]) for row in read_rows("test.csv")[1:]], load("m").predict("test.csv")
    Path("more.csv").write_text("size,shop,price\n1.5,a,\n")
    facts = run("evaluate m test.csv more.csv --json")[1]
    assert (facts["rows"], facts["skipped_rows"]) == (100, 1)
    assert facts["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, predicted))
    assert facts["baseline"]["rmse"] == pytest.approx(np.std(truth))


def test_labels_reach_the_terminal_as_text(run):
    RandomForestClassifier(3).fit(pa.table({"\x1b[2Jx": [1, 2], "y": ["\x1b[31m", "b"]}), "y").save("m")
    pq.write_table(pa.table({"\x1b[2Jx": [1, 2], "y": ["\x1b[31m", "b"]}), "data.parquet")
    for command in ("describe m", "evaluate m data.parquet"):
        output = run(command)[1]
        assert "\x1b" not in output
        assert r"\x1b[31m" in output


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit train.csv --target prize -o new", "Did you mean 'price'?"),
        ("fit absent.csv --target price -o new", "No such file"),
        ("fit train.csv --target price -o ./train.csv", "also an input"),
        ("fit train.csv --target price -o nowhere/new", "folder does not exist"),
        ("fit train.csv --target price -o new --max-depth deep", "'max_depth'"),
        ("fit train.csv --target price -o new --voting hard", "--voting does not apply"),
        ("fit doubtful.csv --target y -o new", "Set --decimal ',' or --thousands ','."),
        ("predict m test.csv -o test.csv", "also an input"),
        ("predict m test.csv -o new.xlsx", "must end in"),
        ("predict m test.csv -o new.csv --probabilities", "Only a classifier"),
        ("predict m test.csv doubtful.csv -o train.csv", "lacks columns"),
        ("predict train.csv test.csv -o new.csv", "not a fastforest model"),
        ("evaluate m doubtful.csv", "'price'"),
    ],
)
def test_errors_take_one_line_and_change_no_file(run, command, words):
    RandomForestRegressor(3).fit("train.csv", "price").save("m")
    Path("doubtful.csv").write_text('x,y\n"1,234",1.5\n12,2.5\n')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, errors = run(command)
    assert (status, errors.count("\n")) == (1, 1)
    assert words in errors
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_prediction_leaves_nothing(run, monkeypatch):
    def interrupted(*_, **__):
        yield pa.record_batch({"prediction": [1.0]})
        raise KeyboardInterrupt

    RandomForestRegressor(3).fit("train.csv", "price").save("m")
    monkeypatch.setattr(RandomForestRegressor, "predict_batches", interrupted)
    assert run("predict m test.csv -o out.parquet")[0] == 130
    assert sorted(path.name for path in Path().iterdir()) == ["m", "test.csv", "train.csv"]


def test_warmup_runs_as_a_program():
    command, root = (
        [sys.executable, "-m", "fastforest", "warmup", "--json"],
        Path(fastforest.__file__).parents[1],
    )
    assert (
        json.loads(subprocess.run(command, cwd=root, check=True, capture_output=True).stdout)["seconds"] > 0
    )


def test_class_weights_of_many_outputs(run):
    Path("two.csv").write_text("x,a,b\n" + "1,0,5\n2,1,6\n" * 10)
    run('fit two.csv --target a --target b -o m --class-weight [{"0":2,"1":1},{"5":1,"6":3}]')
    assert load("m").class_weight == [{0: 2, 1: 1}, {5: 1, 6: 3}]


def test_categorical_features_are_names_or_else_positions(run):
    Path("codes.csv").write_text("a,b,0,d,y\n" + "1,2,3,4,0\n5,6,7,8,1\n" * 5)
    status, _, errors = run("fit codes.csv --target y -o m --categorical-features 1,0,d")
    assert not status, errors
    assert (load("m").schema_.n_levels > 0).tolist() == [False, True, True, True]
