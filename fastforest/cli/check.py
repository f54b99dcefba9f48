"""``fastforest check``."""

import argparse

from fastforest.cli.options import add_data, add_model, estimator_of, table_of
from fastforest.cli.reports import Report, grid
from fastforest.data.sources.source import quoted
from fastforest.data.targets import count_rows
from fastforest.inspection.inputs import check_input

CHANGED = 3
"""The exit status for input that has changed. An error gives 1, and a wrong command 2."""
_SHARES = "importance", "missing_at_fit", "missing", "unseen", "shift"
_MOST_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model, the data, and how much change to let pass."""
    add_model(parser)
    parser.add_argument(
        "--max-score",
        type=float,
        default=0.0,
        metavar="X",
        help="the most change, weighted by importance and from 0 to 1, that still passes (default: 0)",
    )
    add_data(parser)


def run(arguments: argparse.Namespace) -> Report:
    """Compare a table with a model's training rows, and exit with status 3 if it has changed."""
    if not 0 <= arguments.max_score <= 1:
        raise ValueError(f"--max-score must be from 0 to 1, not {arguments.max_score}.")
    check = check_input(estimator_of(arguments), table_of(arguments))
    columns, drifted, passes = check.table.to_pylist(), check.drifted, check.score <= arguments.max_score
    shown = columns[: max(_MOST_SHOWN, len(drifted))]
    cells = [
        (c["column"], *("" if c[key] is None else f"{c[key]:.1%}" for key in _SHARES), c["problem"] or "")
        for c in shown
    ]
    lines = [grid([("column", *(key.replace("_", " ") for key in _SHARES), "problem"), *cells]), ""]
    lines += [f"Unseen in {c['column']!r}: {quoted(c['unseen_levels'])}" for c in shown if c["unseen_levels"]]
    verdict = (
        f"{quoted(drifted)} changed, for a score of {check.score:.3f}" if drifted else "none has changed"
    )
    lines.append(f"Checked {len(columns):,} column(s) in {count_rows(check.n_rows)}: {verdict}.")
    facts = {
        "rows": check.n_rows,
        "passed": passes,
        "score": check.score,
        "drifted": drifted,
        "columns": columns,
    }
    return Report(facts, "\n".join(lines), 0 if passes else CHANGED)
