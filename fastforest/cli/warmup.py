"""``fastforest warmup``."""

import argparse
import time

from tqdm import tqdm

from fastforest.cli.reports import Report
from fastforest.engine.runtime.cache import KernelCache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the choice of CPU."""
    parser.add_argument(
        "--native",
        action="store_true",
        help="compile for this CPU even what the install holds in portable form",
    )


def run(arguments: argparse.Namespace) -> Report:
    """Compile the kernels of common settings that the install lacks, so that later runs start at once."""
    from fastforest.cli.common_calls import common_calls  # the other commands need not wait for its imports

    started = time.perf_counter()
    KernelCache.uses_shipped = not arguments.native
    for call in tqdm(list(common_calls()), desc="Compiling", disable=None, leave=False):
        call()
    seconds = time.perf_counter() - started
    return Report({"seconds": seconds}, f"The common kernels are ready ({seconds:.1f} s).")
