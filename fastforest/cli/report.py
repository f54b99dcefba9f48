"""``fastforest report``."""

import argparse

from fastforest.cli.options import add_data, add_model, check_output, estimator_of, table_of
from fastforest.cli.reports import Report
from fastforest.data.sources.opening import open_source
from fastforest.model.tasks import Supervised


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model, the data, the page to write, and the target's name."""
    add_model(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the HTML file to write")
    parser.add_argument(
        "--target",
        action="append",
        metavar="COLUMN",
        help="by default the one seen at fit, if the data has it",
    )
    add_data(parser)


def run(arguments: argparse.Namespace) -> Report:
    """Write one HTML page on how a model does on a table, and why."""
    check_output(arguments.output, [arguments.model, *arguments.data])
    estimator, table = estimator_of(arguments), table_of(arguments)
    source, task = open_source(table), estimator.model_.task
    names = arguments.target or (task.target_names if isinstance(task, Supervised) else None) or []
    if arguments.target:
        source.require(names, "the target")
    names = names if set(names) <= set(source.names) else []
    estimator.report(table, names[0] if len(names) == 1 else names or None).save(arguments.output)
    remark = "" if names else ", without scores as there is no target to score on"
    return Report({"output": arguments.output, "targets": names}, f"Wrote {arguments.output}{remark}")
