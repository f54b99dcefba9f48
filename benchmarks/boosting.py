"""Boosted and automatic forests beside LightGBM, XGBoost and CatBoost: ``python -m benchmarks.boosting``.

Every fit runs once, and its loss is the held-out Brier score or RMSE. The time to a peer's loss is that of
the quickest boosted forest that is at least as good, among fits whose `time_limit` rises in steps.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor

import fastforest
from benchmarks import boosters, libraries
from benchmarks.boosters import CATBOOST, CATBOOST_SHORT, DEFAULTS, LONG, QUICK, STOPPED, XGBOOST
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import single_timing, wait_until_idle
from benchmarks.workloads import CLASSES, WORKLOADS, Data, Generator, Split, Workload, load_each, matching

TABLES = "california_housing", "bike_hourly", "diamonds", "adult", "amazon_access", "letter"
NAMES = *TABLES, "binary", "regression", "flights_3m"
FOREST, BOOSTED, AUTOMATIC, LIMITED = "random forest", "boosted forest", "automatic forest", "boosted, limit"
LARGE_ROWS = 500_000  # past this, slow peers are cut short, and the default and automatic forests left out
FIRST_SHARE = 1 / 16  # of a peer's time, for the first limit
SHORTEST_LIMIT = 0.02


class Run(NamedTuple):
    """One fit. `oob_loss` is that of a boosted forest's own estimates of its training rows."""

    seconds: float
    loss: float
    predict_seconds: float
    oob_loss: float | None = None


Runs = dict[str, Run]


class Contest:
    """The runs on one workload, each printed as it ends."""

    def __init__(self, name: str, workload: Workload, data: Data, arguments: argparse.Namespace) -> None:
        self.name, self.data, self.arguments = name, data, arguments
        self.is_generated, self.has_classes = isinstance(workload.source, Generator), workload.task == CLASSES
        self.is_large = len(data.train_rows) > LARGE_ROWS
        self.split = data.matrix if self.is_generated else data.table
        constant = DummyClassifier() if self.has_classes else DummyRegressor()
        self._loss = partial(libraries.loss, constant.fit(self.split.y_train, self.split.y_train))
        self.runs: Runs = {}

    def run(self) -> None:
        """Run the peers, and then our forests."""
        for label in self._peers():
            self._add(label, self._cached(label))
        self._warm_up()
        if not self.is_large:
            for label, family in (FOREST, "Random"), (BOOSTED, "Boosted"), (AUTOMATIC, "Auto"):
                self._add(label, self._ours(family))
        for peer in (QUICK, LONG) if self.is_generated else (STOPPED,):
            self._chase(self.runs[peer])

    def _add(self, label: str, run: Run) -> None:
        self.runs[label] = run
        oob = "" if run.oob_loss is None else figure(run.oob_loss, 4)
        print_row(
            [self.name, label, figure(run.seconds), figure(run.loss, 4), oob, figure(run.predict_seconds)]
        )

    def _peers(self) -> list[str]:
        if self.is_generated:
            return [QUICK, LONG, XGBOOST, CATBOOST_SHORT]
        return [STOPPED, XGBOOST] if self.is_large else [DEFAULTS, STOPPED, XGBOOST, CATBOOST]

    def _cached(self, label: str) -> Run:
        """Return a peer's run, from the cache if there is one and it has the run."""
        path, booster = self.arguments.cache, boosters.BOOSTERS[label]
        key = f"{self.name}; {label}; {self.arguments.threads} threads"
        if label == STOPPED and self.is_large:
            booster = boosters.stopped_lightgbm(self.arguments.most_rounds)
            key += f"; {self.arguments.most_rounds} rounds"
        known = json.loads(path.read_text()) if path and path.exists() else {}
        if key not in known:
            known[key] = self._peer(booster)
            if path:
                path.write_text(json.dumps(known, indent=1))
        return Run(*known[key])

    @cached_property
    def _frames(self) -> Split:
        return boosters.frames(self.data)

    def _peer(self, booster: boosters.Booster) -> Run:
        X, y, n_classes = self._frames.X_train, self._frames.y_train, 0
        if self.has_classes:
            classes, y = np.unique(y, return_inverse=True)
            n_classes = len(classes)
        predict, seconds = _timed(lambda: booster(X, y, n_classes, self.arguments.threads))
        return self._scored(seconds, partial(predict, self._frames.X_test))

    def _scored(self, seconds: float, predict: Callable[[], np.ndarray]) -> Run:
        answers, predict_seconds = _timed(predict)
        return Run(seconds, self._loss(answers, self.split.y_test), predict_seconds)

    def _new(self, family: str, **parameters: float) -> BaseEstimator:
        kind = getattr(fastforest, f"{family}Forest{'Classifier' if self.has_classes else 'Regressor'}")
        return kind(n_jobs=self.arguments.threads, random_state=0, **parameters)

    def _warm_up(self) -> None:
        """Load or compile the kernels, which would otherwise use up a time limit."""
        rows, X = np.arange(min(libraries.WARM_UP_ROWS, len(self.split.y_train))), self.split.X_train
        X = X[rows] if self.is_generated else X.take(rows)
        libraries.predict(self._new("Boosted", max_stages=2).fit(X, self.split.y_train[rows]), X)

    def _ours(self, family: str, **parameters: float) -> Run:
        split = self.split
        model, seconds = _timed(lambda: self._new(family, **parameters).fit(split.X_train, split.y_train))
        run = self._scored(seconds, lambda: libraries.predict(model, split.X_test))
        if family != "Boosted":
            return run
        estimates = model.oob_decision_function_ if self.has_classes else model.oob_prediction_
        known = ~np.isnan(estimates.reshape(len(estimates), -1)[:, 0])
        return run._replace(oob_loss=self._loss(estimates[known], split.y_train[known]))

    def _chase(self, peer: Run) -> None:
        """Double the limit, up to the peer's time, until its loss is reached; then go half a step back."""
        limit = max(FIRST_SHARE * peer.seconds, SHORTEST_LIMIT)
        while limit <= peer.seconds and not self._reaches(peer, limit):
            limit *= 2
        if limit <= peer.seconds:
            self._reaches(peer, limit / 2**0.5)

    def _reaches(self, peer: Run, limit: float) -> bool:
        best = quickest(self.runs, peer)
        if best and best.seconds <= limit:
            return True
        run = self._ours("Boosted", time_limit=limit)
        self._add(f"{LIMITED} {limit:.3g} s", run)
        return run.loss <= peer.loss


def _timed(call: Callable[[], object]) -> tuple:
    """Return a call's result and seconds. A call that spent long on compiling kernels is made again."""
    wait_until_idle()
    timing = single_timing(call)
    if timing.compile_seconds > 0.05 * timing.seconds:
        timing = single_timing(call)
    return timing.result, timing.seconds


def _boosted(runs: Runs) -> list[Run]:
    return [run for label, run in runs.items() if label.startswith((BOOSTED, LIMITED))]


def quickest(runs: Runs, peer: Run) -> Run | None:
    """Return the quickest boosted forest whose loss is no higher than a peer's."""
    return min((run for run in _boosted(runs) if run.loss <= peer.loss), default=None)


def _leads(results: dict[str, Runs], peers: tuple[str, ...], field: str) -> dict[str, float | None]:
    """Return how many times less `field` is at each workload's peer's loss; None if that was not reached."""
    pairs = {
        name: (runs[peer], quickest(runs, runs[peer]))
        for name, runs in results.items()
        for peer in peers
        if peer in runs
    }
    return {
        name: ours and getattr(peer, field) / getattr(ours, field) for name, (peer, ours) in pairs.items()
    }


def _shares(results: dict[str, Runs], other: str, field: str) -> dict[str, float | None]:
    """Return the automatic forest's `field` as a share of another's."""
    return {
        name: getattr(runs[AUTOMATIC], field) / getattr(runs[other], field)
        for name, runs in results.items()
        if AUTOMATIC in runs
    }


def _oob_shares(results: dict[str, Runs]) -> dict[str, float | None]:
    """Return out-of-bag loss as a share of held-out loss, for the default fit or else the longest."""
    chosen = {name: runs.get(BOOSTED) or max(_boosted(runs)) for name, runs in results.items()}
    return {name: run.oob_loss / run.loss for name, run in chosen.items()}


def summary(results: dict[str, Runs]) -> Iterator[list[str]]:
    """Yield each measure, its target, its geometric mean, and its value on each workload."""
    oob = _oob_shares(results)
    measures = [
        ("Times less time to long LightGBM's loss", "10", _leads(results, (LONG,), "seconds")),
        ("Times less time to quick LightGBM's loss", "4", _leads(results, (QUICK,), "seconds")),
        ("Times less time to stopped LightGBM's loss", "2", _leads(results, (STOPPED,), "seconds")),
        (
            "Automatic forest's loss over stopped LightGBM's",
            "0.97, none above 1.01",
            _shares(results, STOPPED, "loss"),
        ),
        ("Its loss over CatBoost's", "Under 1", _shares(results, CATBOOST, "loss")),
        ("Its time over CatBoost's", "0.5", _shares(results, CATBOOST, "seconds")),
        ("Its loss over the default random forest's", "None above 1.005", _shares(results, FOREST, "loss")),
        (
            "Times faster batch predict at LightGBM's loss",
            "5",
            _leads(results, (LONG, STOPPED), "predict_seconds"),
        ),
        ("Boosted forest's out-of-bag over held-out loss", "0.97 to 1.03", oob),
    ]
    for title, target, values in measures:
        known = [value for value in values.values() if value]
        mean = figure(geometric_mean(known), 4) if known else ""
        mean += f" on the {len(known)} of {len(values)} reached" * (len(known) < len(values))
        each = (f"{name} {figure(value, 4) if value else 'not reached'}" for name, value in values.items())
        if values:
            yield [title, target, mean.strip(), ", ".join(each)]
    yield [
        "Their distance, in the plain mean",
        "3%",
        f"{fmean(abs(share - 1) for share in oob.values()):.1%}",
        "",
    ]


_MARKS = {
    "boosted forest with time_limit": ("#1a7f4b", "."),
    BOOSTED: ("#1a7f4b", "o"),
    AUTOMATIC: ("#1a7f4b", "*"),
    DEFAULTS: ("#3070b0", "v"),
    QUICK: ("#3070b0", "<"),
    LONG: ("#3070b0", ">"),
    STOPPED: ("#3070b0", "^"),
    XGBOOST: ("#c04040", "s"),
    CATBOOST: ("#f0a030", "D"),
    CATBOOST_SHORT: ("#f0a030", "d"),
}


def draw(results: dict[str, Runs], image: Path) -> None:
    """Draw loss against seconds, in a panel for each workload."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    n_rows, keys = -(-len(results) // 3), {}
    picture = Figure(figsize=(10, 2.5 * n_rows + 0.8), layout="constrained")
    for place, (name, runs) in enumerate(results.items()):
        ax = picture.add_subplot(n_rows, min(3, len(results)), place + 1)
        limited = sorted(run for label, run in runs.items() if label.startswith(LIMITED))
        series = {label: [run] for label, run in runs.items()} | {next(iter(_MARKS)): limited}
        for label, (colour, marker) in _MARKS.items():
            if points := series.get(label):
                style = {"color": colour, "marker": marker, "linestyle": "-" if marker == "." else ""}
                (keys[label],) = ax.plot(*np.array([run[:2] for run in points]).T, markersize=8, **style)
        loss = "Brier score" if WORKLOADS[name].task == CLASSES else "RMSE"
        ax.set(title=name, xscale="log", xlabel="Seconds to fit", ylabel=loss)
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
        ax.spines[["top", "right"]].set_visible(False)
    labels = [label for label in _MARKS if label in keys]
    picture.legend(
        [keys[label] for label in labels], labels, loc="outside lower center", ncols=4, frameon=False
    )
    image.parent.mkdir(parents=True, exist_ok=True)
    picture.savefig(image, dpi=90)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", type=_named, default=[NAMES], help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' results for later runs")
    parser.add_argument("--image", type=Path, default=Path(__file__).parents[1] / "docs/images/boosting.png")
    parser.add_argument("--most-rounds", type=int, default=300, help="for stopped LightGBM on large tables")
    parser.add_argument("--threads", type=int, default=libraries.N_THREADS)
    return parser.parse_args()


def _named(pattern: str) -> list[str]:
    return [pattern] if pattern in WORKLOADS else matching(pattern)


def main() -> None:
    """Print every run and then the summary, and draw the picture. After Ctrl-C, those cover what is done."""
    arguments, results = _arguments(), {}
    for peer in "lightgbm", "xgboost", "catboost":
        print(peer, import_module(peer).__version__, file=sys.stderr)  # and no fit pays for the import
    print_header(["Workload", "Model", "Fit, s", "Loss", "Out-of-bag loss", "Predict, s"])
    with suppress(KeyboardInterrupt):
        for name, workload, data in load_each(arguments.names):
            contest = Contest(name, workload, data, arguments)
            contest.run()
            results[name] = contest.runs
    if results:
        print()
        print_header(["Measure", "Target", "Geometric mean", "By workload"])
        for row in summary(results):
            print_row(row)
        draw(results, arguments.image)


if __name__ == "__main__":
    main()
