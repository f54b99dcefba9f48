"""What all asv benchmarks share: sizes, libraries, data and timing policy."""

import os
import sys
from functools import cache

from asv_runner.benchmarks.mark import SkipNotImplemented

from benchmarks import libraries
from benchmarks.workloads import WORKLOADS, Data, MissingDataError

MAX_ROWS = {"small": 2_000, "large": sys.maxsize}
SIZES = os.environ.get("FASTFOREST_BENCH_SIZES", "small,large").split(",")
LIBRARIES = [libraries.OURS, libraries.SKLEARN]

# Imported up front, so that peak memory starts from the same base for both and forked cases start at once.
for library in LIBRARIES:
    libraries.module(library)


class Timed:
    """Settings for calls that take from a millisecond to minutes."""

    rounds = 1
    number = 1
    # asv reports the median, so of three samples one may compile a kernel that the warm-up did not reach.
    repeat = (3, 10, 10.0)
    warmup_time = 0
    timeout = 900


@cache  # asv calls `setup` again before each sample.
def load(name: str, size: str) -> Data:
    """Load a workload at a size, or skip the benchmark if its file is absent."""
    try:
        return WORKLOADS[name].load(MAX_ROWS[size])
    except MissingDataError as error:
        raise SkipNotImplemented(f"Skipped {name}: {error}") from None
