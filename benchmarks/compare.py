"""Print fit time, predict time, loss and model memory side by side: ``python -m benchmarks.compare [names]``.

Every library gets the same float32 matrix, two threads and its default parameters. Fit includes binning and
predict includes input conversion. Run it on an otherwise idle machine.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks import libraries, workloads
from benchmarks.libraries import OURS
from benchmarks.report import figure, print_header, print_row
from benchmarks.timing import best_timing, single_timing
from benchmarks.workloads import Split, Workload

# Each metric with its title and significant digits. Lower is better in all of them.
METRICS = {
    "fit_seconds": ("Fit, s", 3),
    "predict_seconds": ("Predict, s", 3),
    "loss": ("Loss", 4),
    "model_megabytes": ("Model, MB", 3),
}
TIMES = ("fit_seconds", "predict_seconds")

Result = dict[str, dict[str, float]]  # One workload's figures, by library and then by metric.


def measure(library: str, workload: Workload, split: Split) -> dict[str, float]:
    """Measure one library on one workload."""
    warm_up = single_timing(lambda: libraries.warm_up(library, workload, split))
    fit = best_timing(lambda: libraries.make_forest(library, workload).fit(split.X_train, split.y_train))
    predict = best_timing(lambda: libraries.predict(fit.result, split.X_test))
    return {
        "fit_seconds": fit.seconds,
        "predict_seconds": predict.seconds,
        "loss": libraries.loss(fit.result, predict.result, split.y_test),
        "model_megabytes": libraries.model_bytes(library, fit.result) / 1e6,
        "compile_seconds": warm_up.compile_seconds + fit.compile_seconds + predict.compile_seconds,
    }


def ratios(result: Result, metric: str) -> dict[str, float]:
    """Divide each peer's figure by ours, where both exist and neither is zero."""
    ours = result[OURS][metric] if OURS in result else 0
    peers = {library: figures[metric] for library, figures in result.items() if library != OURS}
    return {library: value / ours for library, value in peers.items() if ours and value}


def _cells(result: Result) -> Iterator[str]:
    for metric, (_, digits) in METRICS.items():
        ratio = ratios(result, metric)
        for library, figures in result.items():
            value = figure(figures[metric], digits)
            yield f"{value} ({figure(ratio[library])}x)" if library in ratio else value


def _mean_cells(results: list[Result]) -> Iterator[str]:
    for metric in METRICS:
        all_ratios = [ratios(result, metric) for result in results]
        for library in results[0]:
            values = [ratio[library] for ratio in all_ratios if library in ratio]
            yield f"{figure(geometric_mean(values))}x" if values else ""


def _print_summary(results: dict[str, Result]) -> None:
    print_row(["Geometric mean", "", *_mean_cells(list(results.values()))])
    print("\nIn brackets: the peer's figure over ours, so above 1x is in our favour.")
    print("Loss is the held-out Brier score or RMSE. A peer's model memory is the size of its pickle.\n")
    for metric in TIMES:
        leads = {name: min(ratios(result, metric).values()) for name, result in results.items()}
        worst = min(leads, key=leads.get)
        print(
            f"{metric.removesuffix('_seconds').capitalize()} against the fastest peer on each workload: "
            f"geometric mean {figure(geometric_mean(leads.values()))}x, "
            f"lowest {figure(leads[worst])}x ({worst})."
        )


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    workloads.add_names_argument(parser, default="headline")
    installed = libraries.installed()
    parser.add_argument(
        "--libraries", nargs="+", choices=installed, default=installed, help="default: all that are installed"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    return parser.parse_args()


def main() -> int:
    """Print the table and return the exit status."""
    options = _parse_options()
    chosen = list(dict.fromkeys(options.libraries))
    titles = [f"{title}: {library}" for title, _ in METRICS.values() for library in chosen]
    print_header(["Workload", "Trees", *titles])
    results: dict[str, Result] = {}
    for name, workload, data in workloads.load_each(options.names):
        results[name] = {library: measure(library, workload, data.matrix) for library in chosen}
        print_row([name, str(workload.n_trees), *_cells(results[name])])
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")
    if not results:
        return 1
    if OURS in chosen:
        if len(chosen) > 1:
            _print_summary(results)
        compiling = sum(result[OURS]["compile_seconds"] for result in results.values())
        print(f"\nCompiling kernels or loading them from the cache, not counted above: {compiling:.1f} s.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
