"""``fastforest explain``."""

import argparse

from fastforest.cli import predict
from fastforest.cli.reports import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``predict``, and the number of reasons."""
    predict.add_arguments(parser)
    parser.add_argument("--reasons", type=int, default=3, metavar="N", help="for each row (default: 3)")


def run(arguments: argparse.Namespace) -> Report:
    """Write predictions with each row's strongest columns and their SHAP values."""
    return predict.run(arguments)
