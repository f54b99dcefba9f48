"""The scripts in examples/ reach their tutorials' figures. The data is public, but is not shipped."""

import re

import pytest

from benchmarks.tutorials import run
from benchmarks.workloads import MissingDataError

FIGURES = {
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


@pytest.mark.parametrize("name", FIGURES)
def test_figures(name, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    try:
        _, printed = run(name, "fastforest")
    except MissingDataError as error:
        pytest.skip(str(error))
    for label, (least, most) in FIGURES[name].items():
        assert least <= float(re.search(rf"{label} ([\d.]+)", printed)[1]) <= most
