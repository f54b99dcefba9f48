"""``fastforest describe``."""

import argparse

from fastforest.cli.options import add_model, estimator_of
from fastforest.cli.reports import Report
from fastforest.estimators.base import facts_of
from fastforest.model.summary import summary_text

add_arguments = add_model


def run(arguments: argparse.Namespace) -> Report:
    """Summarise a saved model."""
    facts = facts_of(estimator_of(arguments))
    return Report(facts, summary_text(facts))
