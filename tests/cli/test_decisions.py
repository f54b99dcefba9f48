import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mixed_table import mixed_table
from numpy.testing import assert_allclose
from sklearn import metrics

from fastforest import load
from fastforest.cli.main import main

X, Y = mixed_table(900)
ROWS = X.assign(price=Y, dear=np.where(Y > 2, "yes", "no"))
FIT = "fit train.csv -o m --n-estimators 20 --random-state 0"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS[:500].to_csv("train.csv", index=False)
    ROWS[500:].to_csv("test.csv", index=False)
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_a_classifier_from_scores_to_reasons(run):
    assert "AUC" in run(f"{FIT} --target dear --drop price")[1]
    shares, facts = (
        load("m").predict_proba("test.csv")[:, 1],
        json.loads(run("evaluate m test.csv --json")[1]),
    )
    assert facts["auc"] == pytest.approx(metrics.roc_auc_score(Y[500:] > 2, shares))
    assert facts["log_loss"] == pytest.approx(metrics.log_loss(Y[500:] > 2, shares))
    assert facts["baseline"]["auc"] == 0.5
    assert run("explain m test.csv -o out.csv --reasons 1 --threshold 0.2 --level 0.9")[::2] == (0, "")
    written = pd.read_csv("out.csv")
    assert list(written) == ["prediction", "in_set_no", "in_set_yes", "reason_1", "shap_1"]
    assert np.array_equal(written["prediction"] == "yes", shares >= 0.2)


def test_a_quantile_forest(run):
    run(f"{FIT} --target price --drop dear --estimator quantile-forest")
    assert run("predict m test.csv -o out.csv --level 0.8 --quantiles 0.1,0.9")[0] == 0
    written, model = pd.read_csv("out.csv"), load("m")
    assert_allclose(written[["lower", "upper"]], model.predict_interval("test.csv", 0.8))
    assert_allclose(written[["quantile_0.1", "quantile_0.9"]], model.predict("test.csv", [0.1, 0.9]))
    assert "needs a numeric target" in run(f"{FIT} --target dear --estimator quantile-forest")[2]


def test_check_stops_a_pipeline_and_predict_warns(run):
    run(f"{FIT} --target price --drop dear")
    assert run("check m test.csv")[0] == 0
    ROWS.assign(size=ROWS["size"] / 100).to_json("new.jsonl", orient="records", lines=True, date_format="iso")
    status, output, _ = run("check m new.jsonl --json")
    assert (status, json.loads(output)["drifted"]) == (3, ["size"])
    assert run("check m new.jsonl --max-score 0.9")[0] == 0
    status, _, errors = run("predict m new.jsonl -o out.csv")
    assert (status, errors.count("warning"), "'size'" in errors) == (0, 1, True)


def test_keep_copies_long_numbers_and_names_what_csv_cannot_hold(run):
    run(f"{FIT} --target price --drop dear")
    row = dict.fromkeys(X) | {"id": 2**63 + 1, "tags": {"a": 1}}
    Path("new.jsonl").write_text(json.dumps(row))
    assert run("predict m new.jsonl -o out.csv --keep id")[0] == 0
    assert "\n9223372036854775809," in Path("out.csv").read_text()
    assert "lists or objects in 'tags'" in run("predict m new.jsonl -o out.csv --keep tags")[2]
    assert run("predict m new.jsonl -o out.parquet --keep tags")[0] == 0


def test_report_uses_the_target_if_it_is_there(run):
    run(f"{FIT} --target price --drop dear")
    X.to_csv("new.csv", index=False)
    for name, has_scores in ("test.csv", True), ("new.csv", False):
        assert run(f"report m {name} -o page.html")[0] == 0
        assert ("<h2>Scores" in Path("page.html").read_text("utf-8")) == has_scores
    assert "lacks the target" in run("report m new.csv -o page.html --target price")[2]
