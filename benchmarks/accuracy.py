"""Compare held-out loss with scikit-learn's: ``python -m benchmarks.accuracy [names]``.

The split is fixed and the forest's seed varies. A cell is the mean loss over the seeds ± their standard
deviation. Our loss passes if it is lower than scikit-learn's, within 1% of it, or higher by no more than the
larger of the two standard deviations. The exit status is 1 if any loss fails.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmarks import libraries, workloads
from benchmarks.libraries import OURS, SKLEARN
from benchmarks.report import figure, print_header, print_row
from benchmarks.workloads import Data, Split, Workload

CACHE_VARIABLE = "FASTFOREST_PEER_CACHE"
TOLERANCE = 0.01
FAILED = "WORSE"


def held_out_loss(forest: Any, split: Split) -> float:
    """Fit a forest on the training rows and score it on the others."""
    forest.fit(split.X_train, split.y_train)
    return libraries.loss(forest, libraries.predict(forest, split.X_test), split.y_test)


def peer_losses(forests: Iterator[Any], split: Split, cache: Path | None) -> Iterator[float]:
    """Score scikit-learn's forests, reusing results for the same version, parameters and data."""
    if cache is None:
        yield from (held_out_loss(forest, split) for forest in forests)
        return
    cache.mkdir(parents=True, exist_ok=True)
    fingerprint = joblib.hash((libraries.peer_version(SKLEARN), vars(split)))
    for forest in forests:
        entry = cache / joblib.hash((fingerprint, json.dumps(forest.get_params(), sort_keys=True)))
        if not entry.exists():
            entry.write_text(repr(held_out_loss(forest, split)))
        yield float(entry.read_text())


def verdict(ours: np.ndarray, peer: np.ndarray) -> str:
    """Judge our losses, one for each seed, against the peer's."""
    excess = ours.mean() - peer.mean()
    if excess < 0:
        return "better"
    if excess <= TOLERANCE * peer.mean():
        return "within 1%"
    return "within spread" if excess <= max(ours.std(ddof=1), peer.std(ddof=1)) else FAILED


def _mean_and_spread(losses: np.ndarray) -> str:
    return f"{figure(losses.mean(), 4)} ± {figure(losses.std(ddof=1), 2)}"


def _cells(workload: Workload, data: Data, depth: int | None, options: argparse.Namespace) -> Iterator[str]:
    def forests(library: str) -> Iterator[Any]:
        for seed in range(options.seeds):
            yield libraries.make_forest(library, workload, max_depth=depth, random_state=seed)

    peer = np.fromiter(peer_losses(forests(SKLEARN), data.matrix, options.cache), float)
    yield _mean_and_spread(peer)
    for form in options.forms:
        ours = np.array([held_out_loss(forest, getattr(data, form)) for forest in forests(OURS)])
        yield _mean_and_spread(ours)
        yield f"{ours.mean() / peer.mean() - 1:+.1%}" if peer.any() else ""
        yield verdict(ours, peer)


def depth_or_none(text: str) -> int | None:
    """Read a value of ``max_depth`` from the command line."""
    return None if text.lower() == "none" else int(text)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    workloads.add_names_argument(parser, default="tables")
    parser.add_argument("--depths", nargs="+", type=depth_or_none, default=[None, 3, 8], metavar="DEPTH")
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds (default: 5)")
    parser.add_argument(
        "--forms",
        nargs="*",
        choices=["matrix", "table"],
        default=["matrix", "table"],
        help="our input: the like-for-like matrix, the Arrow table, or neither to fill the cache only",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        default=os.environ.get(CACHE_VARIABLE),
        help=f"a folder that keeps scikit-learn's losses (default: ${CACHE_VARIABLE})",
    )
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("a spread needs at least 2 seeds")
    return options


def main() -> int:
    """Print the table and return the exit status."""
    options = _parse_options()
    our_titles = [title for form in options.forms for title in (f"Ours, {form}", "Change", "Verdict")]
    print_header(["Workload", "Trees", "Depth", "scikit-learn", *our_titles])
    n_rows = n_failed = 0
    for name, workload, data in workloads.load_each(options.names):
        for depth in options.depths:
            cells = list(_cells(workload, data, depth, options))
            print_row([name, str(workload.n_trees), str(depth), *cells])
            n_rows += 1
            n_failed += cells.count(FAILED)
    print(f"\n{n_failed} of {n_rows * len(options.forms)} losses are worse than scikit-learn's.")
    return int(n_failed > 0 or n_rows == 0)


if __name__ == "__main__":
    sys.exit(main())
