"""The commands, for the forests that read more than one column as their target."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from fastforest import CausalForest, RandomSurvivalForest
from fastforest.cli.main import main

rng = np.random.default_rng(0)
SIZES = rng.random(400).round(3)
TABLE = pa.table({"size": SIZES, "flag": rng.random(400) < 0.7, "days": rng.poisson(5 + 50 * SIZES)})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(TABLE, "rows.csv")

    def run(command):
        status, (output, errors) = main([*command.split(), "--json"]), capsys.readouterr()
        return errors if status else json.loads(output)

    return run


def test_survival_equals_python(run):
    model, y = (
        RandomSurvivalForest(oob_score=True, random_state=0).fit(TABLE, ["flag", "days"]),
        ["flag", "days"],
    )
    facts = run("fit rows.csv --task survival --target flag --target days -o m --random-state 0")
    assert facts["oob_score"] == model.oob_score_
    scores = run("evaluate m rows.csv")
    assert scores["concordance"] == model.score(TABLE, y)
    assert scores["integrated_brier_score"] == model.integrated_brier_score(TABLE, y)
    assert scores["baseline"]["integrated_brier_score"] > 2 * scores["integrated_brier_score"]


def test_effects_equal_python(run):
    model = CausalForest(random_state=0).fit(TABLE, "days", treatment="flag")
    facts = run("fit rows.csv --target days --treatment flag -o m --random-state 0")
    assert facts["oob_score"] == model.average_effect().estimate
    run("predict m rows.csv -o effects.csv --level 0.9")
    np.testing.assert_allclose(csv.read_csv("effects.csv")["lower"], model.predict_interval(TABLE, 0.9)[:, 0])


def test_a_propensity_may_be_a_number(run):
    model = CausalForest(random_state=0).fit(TABLE, "days", treatment="flag", propensity=0.7)
    facts = run("fit rows.csv --target days --treatment flag --propensity 0.7 -o m --random-state 0")
    assert facts["oob_score"] == model.average_effect().estimate


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task causal", "needs --treatment"),
        ("--treatment flag --propensity 0", "strictly between"),
        ("--treatment flag --propensity chance", "'chance'"),
        ("--task survival", "two columns"),
        ("--task regression --treatment flag", "--treatment does not apply"),
        ("--treatment flag --estimator extra-trees", "does not apply to the task causal"),
    ],
)
def test_flags_that_do_not_fit_are_refused(run, flags, message):
    assert message in run(f"fit rows.csv --target days -o m {flags}")
