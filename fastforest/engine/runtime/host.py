"""Live in another program's process: use Numba's threads only where that is safe, and survive forks."""

import ctypes
import functools
import multiprocessing
import os
import sys
import threading
from pathlib import Path

import numba
import psutil
from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import parallel

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC among Linux's process flags
_OMP_PAUSE_SOFT = 1
_IMPORTING_PROCESS = os.getpid()
_starting = threading.Lock()


@functools.cache
def prange_is_safe(process_id: int) -> bool:
    """Tell whether this process may use `prange`, starting Numba's threads if it may.

    GNU OpenMP kills or hangs a process that was forked from one that had used it, and the workqueue
    layer aborts when two threads, ours or the host's, enter it at once. TBB, once started, lets only the
    thread that started it fork, so it is left to the host.
    """
    if process_id != _IMPORTING_PROCESS or _may_be_forked() or _may_start_tbb():
        return False
    with _starting:
        return _start_layer() == "omp"


def _may_start_tbb() -> bool:
    """Tell whether Numba has yet to choose its threading layer, and could choose TBB."""
    if parallel._is_initialized or str(numba.config.THREADING_LAYER).lower() in ("omp", "workqueue"):
        return False
    try:
        parallel._check_tbb_version_compatible()
    except ImportError:
        return False
    return True


def _may_be_forked() -> bool:
    """Tell whether the process may come from a fork that happened before this module was imported."""
    if sys.platform != "linux":
        return False
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        return True
    return bool(flags & _FORKED_WITHOUT_EXEC)


@functools.cache
def _start_layer() -> str | None:
    """Start Numba's threading layer without a trace in the host's settings, and return its name."""
    # Starting it sets the OpenMP thread count of the thread that does so.
    starter = threading.Thread(target=_launch_threads)
    try:
        starter.start()
        starter.join()
        layer = numba.threading_layer()
    except (RuntimeError, ValueError):  # no thread can be started, or the layer could not be loaded
        return None
    if layer == "omp" and sys.platform == "linux" and not _stop_openmp_at_forks():
        return None
    return layer


def _launch_threads() -> None:
    start_method = multiprocessing.get_start_method(allow_none=True)
    try:
        numba.get_num_threads()
    except ValueError:
        return
    finally:
        # Numba fixes the start method, which would make the host's own choice raise.
        multiprocessing.set_start_method(start_method, force=True)


def _stop_openmp_at_forks() -> bool:
    """Keep OpenMP usable in the host's forked children, as it would be had we never used it.

    A child inherits the forking thread's record of its team but not the team, and would wait for it
    for ever. So the team is dismissed before each fork, and the next parallel loop makes a new one.
    """
    from numba.np.ufunc import omppool

    pause = getattr(ctypes.CDLL(omppool.__file__), "omp_pause_resource_all", None)
    if pause is None:  # older than OpenMP 5
        return False
    launch = ctypes.CFUNCTYPE(None, ctypes.c_int)(omppool.launch_threads)
    forking = threading.local()

    def dismiss_team() -> None:
        forking.is_dismissed = pause(_OMP_PAUSE_SOFT) == 0

    def adopt_layer() -> None:
        # Numba ends any child of the process that launched the layer last.
        if getattr(forking, "is_dismissed", False):
            launch(numba.config.NUMBA_NUM_THREADS)

    os.register_at_fork(before=dismiss_team, after_in_child=adopt_layer)
    return True


def thread_share() -> int | None:
    """Return the limit that OMP_NUM_THREADS sets for this process, if any."""
    variables = psutil.Process().environ() if _has_dask_worker_variables() else os.environ
    share = variables.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(share) if share.isdecimal() else None


def _has_dask_worker_variables() -> bool:
    """Tell whether a local Dask cluster has left its workers' variables in the program that started it.

    The program's own limit is then the one in the environment that it was started with.
    """
    if "distributed" not in sys.modules or multiprocessing.parent_process() is not None:
        return False
    for_workers = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    is_set = all(name in os.environ for name, value in for_workers.items() if value is not None)
    return is_set and os.environ.get("OMP_NUM_THREADS") == str(for_workers.get("OMP_NUM_THREADS"))


# A child forked while another thread loads a kernel would inherit a lock that nothing releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
