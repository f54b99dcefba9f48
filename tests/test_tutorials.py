"""The programs in examples/ learn from made-up data, and reach their tutorials' figures on the real data.

The real data is public, but is not shipped.
"""

import re
import runpy
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from tutorial_stand_ins import WRITERS

from benchmarks.tutorials import EXAMPLES, TUTORIALS, run
from benchmarks.workloads import DATA_VARIABLE, MissingDataError

# The least and the most that each printed figure may be.
PUBLISHED = {
    "maternal": {
        "\n3 trees: accuracy": (0.53, 0.66),
        "900 trees: accuracy": (0.73, 0.77),
        "RMSE": (1.72, 1.83),
    },
    "bank": {"Accuracy": (0.91, 0.92), "Precision": (0.63, 0.70), "Recall": (0.42, 0.52)},
    "houses": {"Depth 9: mean_absolute_error": (20_000, 21_200)},
    "mushrooms": {"Full depth: zero_one_loss": (0, 0.015)},
    "iris": {"Held-out accuracy": (0.93, 0.98)},
    "wine": {"trees: RMSE": (0.64, 0.655)},
}
# Each range is far from what a constant prediction scores.
ON_STAND_INS = {
    "maternal": {"\n3 trees: accuracy": (0.55, 1), "900 trees: accuracy": (0.95, 1), "RMSE": (0.5, 1)},
    "bank": {"Accuracy": (0.95, 1), "Precision": (0.95, 1), "Recall": (0.85, 1)},
    "houses": {
        "Full depth: mean_absolute_error": (2000, 12_000),
        "trees: mean_absolute_error": (2000, 12_000),
    },
    "mushrooms": {"Full depth: zero_one_loss": (0, 0.05), "trees: zero_one_loss": (0, 0.05)},
    "iris": {"Out-of-bag accuracy": (0.85, 1), "Held-out accuracy": (0.9, 1)},
    "wine": {"trees: RMSE": (0.2, 0.55), "Only sulphates, alcohol: RMSE": (0.1, 0.45)},
}


@pytest.fixture(autouse=True)
def figures_off_screen():
    matplotlib.use("Agg")
    yield
    plt.close("all")


def assert_figures(printed, ranges):
    for label, (least, most) in ranges.items():
        found = re.search(rf"{label} ([\d.]+)", printed)
        assert found, f"{label!r} is not in: {printed}"
        assert least <= float(found[1]) <= most, label


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial_learns_the_rule_of_its_stand_in(name, tmp_path, monkeypatch):
    (tmp_path / "tutorials").mkdir()
    WRITERS[name](tmp_path / "tutorials" / TUTORIALS[name][1], np.random.default_rng(0))
    monkeypatch.setenv(DATA_VARIABLE, str(tmp_path))
    _, printed = run(name, "fastforest")
    assert_figures(printed, ON_STAND_INS[name])


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial_reaches_its_published_figures(name):
    try:
        _, printed = run(name, "fastforest")
    except MissingDataError as error:
        pytest.skip(str(error))
    assert_figures(printed, PUBLISHED[name])


def test_the_demo_predicts_its_deliveries(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["demo.py", "--rows", "10000", "--trees", "20"])
    runpy.run_path(str(EXAMPLES / "demo.py"), run_name="__main__")
    assert_figures(capsys.readouterr().out, {"Held-out R²:": (0.8, 1)})


def test_every_program_is_tested():
    tested = {"demo.py", *(script for script, _ in TUTORIALS.values())}
    assert {path.name for path in EXAMPLES.glob("*.py")} == tested
