import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mixed_table import mixed_table
from scipy import sparse
from sklearn import metrics

import fastforest as ff

COLUMN, LEVEL = (
    "<script>console.error('column')</script>",
    "\"'></svg><script src=level.js></script><img src=a.png>",
)
CHROMIUM = os.environ.get("FASTFOREST_CHROMIUM") or shutil.which("chromium")
X, Y = mixed_table(900)
X = X.assign(shop=X["shop"].replace("b", LEVEL)).rename(columns={"size": COLUMN})
LABELS = pd.Series(np.where(Y > 2, LEVEL, " low"), name=COLUMN + "!")


@pytest.fixture(scope="module")
def model():
    return ff.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X[:600], LABELS[:600])


@pytest.fixture(scope="module")
def report(model):
    return model.report(X[600:], LABELS[600:])


def sections(report):
    return re.findall("<h2>(.*?)</h2>", report.html)


def test_the_page_has_every_part_and_the_right_scores(model, report):
    assert len(sections(report)) == 7
    auc = metrics.roc_auc_score(LABELS[600:] == LEVEL, model.predict_proba(X[600:])[:, 1])
    assert f"AUC<b>{auc:.3f}</b>" in report.html
    assert f"accuracy<b>{model.score(X[600:], LABELS[600:]):.3f}</b>" in report.html
    assert "when shuffled" in report.html


def test_the_training_rows_are_scored_out_of_bag(model):
    assert f"accuracy<b>{model.oob_score_:.3f}</b>" in model.report(X[:600], LABELS[:600]).html
    assert "too good" in ff.ExtraTreesRegressor(3).fit(X, Y).report(X, Y).html


def test_without_a_target_the_scores_are_left_out(model, report):
    page = model.report(X.assign(flag=np.nan))
    assert set(sections(report)) - set(sections(page)) == {"Scores", "Worst segments"}
    assert "<td>flag</td><td>missing values</td>" in page.html


def test_the_worst_segment_is_found():
    model = ff.RandomForestRegressor(10, random_state=0).fit(X[:600], Y[:600])
    page = model.report(X[600:], (Y + 9 * (X["shop"] == "d"))[600:]).html
    assert re.search("Worst segments.*?<tr><td>(.*?)</td><td>(.*?)</td>", page, re.DOTALL).groups() == (
        "shop",
        "d",
    )


def test_no_single_row_is_shown():
    rows = X.assign(shop=["only one", *X["shop"][1:]], flag=[987.0, *X["flag"][1:]])
    model = ff.RandomForestRegressor(5, random_state=0).fit(rows, Y)
    text = re.sub("<.*?>", " ", model.report(rows.assign(shop=[*rows["shop"][:-1], "only new"]), Y).html)
    assert not re.search(r"only (one|new)|\b987\b", text)
    with pytest.raises(ValueError, match="at least 20 rows"):
        model.report(rows[:19])


def test_every_kind_of_model_and_input():
    matrix, classes = (
        sparse.random_array((900, 30), density=0.05, format="csr", random_state=0),
        np.digitize(Y, [1, 2]),
    )
    cases = [
        (ff.RandomForestClassifier(3), matrix, classes),
        (ff.RandomForestClassifier(3), X, np.column_stack([classes, Y > 2])),
        (ff.RandomForestRegressor(3), X, np.column_stack([Y, -Y])),
        (ff.DecisionTreeRegressor(), X, np.ones(900)),
        (ff.RandomSurvivalForest(3), X, np.column_stack([classes > 0, np.exp(Y)])),
        (ff.IsolationForest(n_estimators=3), X, None),
    ]
    for estimator, rows, y in cases:
        page = estimator.fit(rows, y).report(rows, y)
        assert ("Scores" in sections(page)) == (y is not None)
        assert not re.search(r"\bnan\b", page.html)
    old = ff.load(Path(__file__).parents[1] / "io/version_1/regressor.forest")
    assert "no profile" in old.report(np.full((30, old.n_features_in_), np.nan)).html


def test_names_and_levels_stay_text(report):
    assert not re.search("<script|<img", report.html)
    assert COLUMN in html.unescape(report.html)
    assert (
        html.unescape(re.fullmatch('<iframe .*? srcdoc="([^"<]*)"></iframe>', report._repr_html_())[1])
        == report.html
    )


def open_in_browser(page):
    """Return the document as the browser built it, and the messages of its console."""
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync dump-dom"
    )
    flags = [
        *flags.split(),
        "disable-component-update",
        "enable-logging=stderr",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ]
    flags += [
        f"user-data-dir={page}.profile",
        *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [CHROMIUM, *(f"--{flag}" for flag in flags), page.as_uri()]
    finished = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return finished.stdout, [line for line in finished.stderr.splitlines() if ":CONSOLE" in line]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the path, or FASTFOREST_CHROMIUM")
def test_a_browser_finds_no_error_and_no_request(report, tmp_path):
    report.save(tmp_path / "report.html")
    document, messages = open_in_browser(tmp_path / "report.html")
    assert messages == []
    assert f"<h3>{html.escape(COLUMN, quote=False)}</h3>" in document
    assert document.count("<svg") == report.html.count("<svg") > 4
    # The page's policy turns any request or script into a message, as this shows.
    (tmp_path / "unescaped.html").write_text(report.html.replace("<main>", f"<main>{LEVEL}"), "utf-8")
    messages = "".join(open_in_browser(tmp_path / "unescaped.html")[1])
    assert "a.png" in messages
    assert "level.js" in messages
