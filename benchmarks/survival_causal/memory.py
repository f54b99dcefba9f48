"""The fit whose memory is measured. A new process imports it from here."""

import resource
import sys

from benchmarks.survival_causal import simulations
from fastforest import RandomSurvivalForest


def peak_of_a_million_rows(threads: int) -> float:
    RandomSurvivalForest(min_samples_leaf=20, n_jobs=threads, random_state=0).fit(
        *simulations.survival(10**6)
    )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
