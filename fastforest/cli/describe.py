"""``fastforest describe``."""

import argparse

from fastforest.cli.options import add_model, model_of
from fastforest.cli.reports import Report
from fastforest.model.summary import model_facts, summary_text

add_arguments = add_model


def run(arguments: argparse.Namespace) -> Report:
    """Summarise a saved model."""
    facts = model_facts(model_of(arguments))
    return Report(facts, summary_text(facts))
