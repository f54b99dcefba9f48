"""How many threads `n_jobs` stands for."""

import functools
import os
import threading

import joblib
import numba

from fastforest.engine.runtime.host import thread_share


@functools.cache
def _usable_cores(process_id: int) -> int:
    # joblib knows container quotas. Its workers, and Dask's and Ray's, are told their share by variables.
    cores, share = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS), thread_share()
    return max(1, cores if share is None else min(cores, share))


def count_workers(n_jobs: int | None) -> int:
    """Return how many threads `n_jobs` means.

    None is every core that the process may use, or fewer inside ``joblib.parallel_config(n_jobs=...)``.
    """
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    backend, configured = joblib.parallel.get_active_backend()
    if backend.nesting_level and threading.current_thread() is not threading.main_thread():
        return 1  # joblib's other threads have the other cores
    cores, wanted = _usable_cores(os.getpid()), int(n_jobs or configured or -1)
    return min(wanted, cores) if wanted > 0 else max(1, cores + 1 + wanted)
