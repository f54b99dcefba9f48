"""Print the table of survival and causal forests beside their peers: ``make survival-causal``.

Every library has its own defaults and the same float32 matrices. The peers need an older Numba, so they run
in an environment of their own. Only the parts whose names end in "speed" need an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.libraries import N_THREADS
from benchmarks.report import figure, print_header, print_row
from benchmarks.scale import in_fresh_process
from benchmarks.survival_causal import memory, simulations
from benchmarks.timing import best_timing, single_timing
from benchmarks.workloads import TRAIN_SHARE, Data, File, MissingDataError, Split
from fastforest import CausalForest, RandomSurvivalForest
from fastforest.model.tasks import Survival
from fastforest.model.tasks.brier import brier_times, integrated_brier_score

TABLES = "gbsg2", "flchain", "support2", "hdfail"
ACCURACY_ROWS = 4_000  # scikit-survival's time grows with rows times distinct times
N_SPLITS, N_TEST_ROWS, N_SIMULATIONS = 5, 5_000, 200
Scores = dict[str, float]
Rows = Iterator[list[str]]


@dataclass
class Peers:
    """Runs peers in their own interpreter, and keeps their scores in `cache` if there is one."""

    python: str
    threads: int
    cache: Path | None

    def scores(self, peer: str, case: str, score: Callable[..., Scores], **arrays: np.ndarray) -> Scores:
        known = json.loads(self.cache.read_text()) if self.cache and self.cache.exists() else {}
        key = f"{peer}, {case}"
        if key not in known or ("seconds" in known[key] and known[key]["threads"] != self.threads):
            with tempfile.TemporaryDirectory() as folder:
                np.savez(path := Path(folder, "arrays.npz"), **arrays)
                limits = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(self.threads))
                command = [self.python, "-m", f"{__package__}.peers", peer, str(self.threads), path]
                subprocess.run(command, check=True, env=os.environ | limits)
                known[key] = score(**np.load(path)) | {"threads": self.threads}
            if self.cache:
                self.cache.write_text(json.dumps(known, indent=1))
        return known[key]


def table_split(name: str, seed: int = 0, max_rows: int = sys.maxsize) -> Split:
    table, times = File(f"tables/survival_{name}.parquet", "time").read(max_rows)
    y, rows = (
        simulations.structured(table["event"].to_numpy(), times),
        np.random.default_rng(seed).permutation(len(times)),
    )
    return Data(table.drop_columns("event"), y, *np.split(rows, [round(TRAIN_SHARE * len(y))])).matrix


def survival_scores(y, risks, curves=None, seconds=None) -> Scores:
    scores = {"concordance": Survival.metric(np.column_stack([y["event"], y["time"]]), risks)}
    if curves is not None:
        scores["brier"] = integrated_brier_score(y["event"], y["time"], brier_times(y["time"]), [curves])
    return scores if seconds is None else scores | {"seconds": float(seconds)}


def speed_row(title: str, ours: Scores, theirs: Scores, loss: str, target: str) -> list[str]:
    cells = [f"{figure(one['seconds'])} s, {loss} {one[loss]:.3f}" for one in (ours, theirs)]
    return [title, *cells, f"{theirs['seconds'] / ours['seconds']:.1f}x", target]


def survival_speed(peers: Peers) -> Rows:
    simulated = Split(*simulations.survival(100_000), *simulations.survival(N_TEST_ROWS, 1))
    for name in ("100,000 simulated rows", *TABLES):
        split = table_split(name) if name in TABLES else simulated
        model, score = (
            RandomSurvivalForest(n_jobs=peers.threads, random_state=0),
            partial(survival_scores, split.y_test),
        )
        seconds = best_timing(partial(model.fit, split.X_train, split.y_train)).seconds
        theirs = peers.scores("comprisk", name, score, X=split.X_train, y=split.y_train, X_test=split.X_test)
        ours, target = score(model.predict(split.X_test), seconds=seconds), "10x" if name in TABLES else "20x"
        yield speed_row(f"Survival fit against comprisk: {name}", ours, theirs, "concordance", target)


def _accuracy_on(peers: Peers, name: str, seed: int) -> list[list[float]]:
    split = table_split(name, seed, ACCURACY_ROWS)
    X, y, X_test, times = split.X_train, split.y_train, split.X_test, brier_times(split.y_test["time"])
    model = RandomSurvivalForest(n_jobs=peers.threads, random_state=seed).fit(X, y)
    score = partial(survival_scores, split.y_test)
    ours = score(model.predict(X_test), model.predict_survival_function(X_test, times))
    theirs = peers.scores(
        "scikit_survival", f"{name}, {len(X)} rows, split {seed}", score, X=X, y=y, X_test=X_test, times=times
    )
    return [[one["concordance"], one["brier"]] for one in (ours, theirs)]


def survival_accuracy(peers: Peers) -> Rows:
    def row(title: str, means: np.ndarray, target: str = "") -> list[str]:
        gaps = f"{means[0, 0] - means[1, 0]:+.4f}, {means[0, 1] / means[1, 1] - 1:+.1%}"
        cells = (f"{concordance:.4f}, {brier:.4f}" for concordance, brier in means)
        return [f"Concordance and Brier score against scikit-survival: {title}", *cells, gaps, target]

    by_table = []
    for name in TABLES:
        by_table.append(np.mean([_accuracy_on(peers, name, seed) for seed in range(N_SPLITS)], axis=0))
        yield row(f"{name}, up to {ACCURACY_ROWS:,} rows", by_table[-1])
    yield row("mean", np.mean(by_table, axis=0), "-0.005, +1%")


def survival_memory(peers: Peers) -> Rows:
    peak = in_fresh_process(memory.peak_of_a_million_rows, peers.threads)
    yield [
        "Peak memory: a million rows, 100 trees, leaves of 20",
        f"{peak / 1e9:.2f} GB",
        "",
        "",
        "Under 3 GB",
    ]


def effect_scores(truth, effects, bounds, seconds) -> Scores:
    low, high = bounds.T
    return {
        "seconds": float(seconds),
        "RMSE": float(np.sqrt(np.mean((effects - truth) ** 2))),
        "coverage": float(np.mean((low <= truth) & (truth <= high))),
        "width": float(np.mean(high - low)),
    }


def _both_on_trial(peers: Peers, name: str, n_rows: int, is_timed: bool) -> tuple[Scores, Scores]:
    (X, y, treatment, _), test = simulations.trial(name, n_rows), simulations.trial(name, N_TEST_ROWS, 1)
    model, score = CausalForest(n_jobs=peers.threads, random_state=0), partial(effect_scores, test.effect)
    fit = partial(model.fit, X, y, treatment=treatment)
    seconds = (best_timing if is_timed else single_timing)(fit).seconds
    theirs = peers.scores(
        "econml", f"{name}, {n_rows} rows", score, X=X, y=y, treatment=treatment, X_test=test.X
    )
    return score(model.predict(test.X), model.predict_interval(test.X), seconds), theirs


def causal_speed(peers: Peers) -> Rows:
    for n_rows, target in (5_000, "8x"), (100_000, "15x"):
        both = _both_on_trial(peers, "confounded", n_rows, is_timed=True)
        yield speed_row(f"Causal fit against EconML: {n_rows:,} rows", *both, "RMSE", target)
    cells = (f"{one['coverage']:.1%}, {one['width']:.2f} wide" for one in both)
    yield ["Coverage of 95% intervals against EconML: 100,000 rows", *cells, "", "90%, and narrower"]


def causal_accuracy(peers: Peers) -> Rows:
    for name in simulations.TRIALS:
        ours, theirs = (one["RMSE"] for one in _both_on_trial(peers, name, 5_000, is_timed=False))
        title = f"RMSE of effects against EconML: {name}, 5,000 rows"
        yield [title, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}", "At most 1"]


def causal_average(peers: Peers) -> Rows:
    truth, n_inside = simulations.trial("confounded", 10**6).effect.mean(), 0
    for seed in range(N_SIMULATIONS):
        X, y, treatment, _ = simulations.trial("confounded", 2_000, seed)
        model = CausalForest(n_jobs=peers.threads, random_state=seed).fit(X, y, treatment=treatment)
        low, high = model.average_effect().interval()
        n_inside += low <= truth <= high
    title = f"Coverage of the average effect: {N_SIMULATIONS} simulations of 2,000 rows"
    yield [title, f"{n_inside / N_SIMULATIONS:.1%}", "", "", "92 to 98%"]


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        survival_speed,
        causal_speed,
        survival_memory,
        causal_accuracy,
        causal_average,
        survival_accuracy,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of {', '.join(PARTS)}")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' interpreter")
    parser.add_argument("--threads", type=int, default=N_THREADS)
    parser.add_argument(
        "--cache", type=Path, metavar="FILE", help="keeps the peers' scores and times, for reuse"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    print_header(["Measure", "fastforest", "Peer", "Comparison", "Target"])
    for name in arguments.parts or PARTS:
        try:
            for row in PARTS[name](Peers(arguments.peers, arguments.threads, arguments.cache)):
                print_row(row)
        except MissingDataError as error:
            print(f"Skipped the rest of {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
