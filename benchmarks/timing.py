"""Time one call fairly: on idle cores, without compilation, and more than once where that is cheap."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import event

MAX_RUNS = 5
REPEAT_SECONDS = 3.0  # No further run starts once this much time has been measured.
POLL_SECONDS = 0.05
MAX_POLLS = 100


class Timing(NamedTuple):
    """The last result of a call, its best time, and the time that Numba took to compile or load kernels."""

    result: Any
    seconds: float
    compile_seconds: float


def wait_until_idle() -> None:
    """Wait out OpenMP and TBB workers, which spin after a job and would slow the next library."""
    for _ in range(MAX_POLLS):
        before = time.process_time()
        time.sleep(POLL_SECONDS)
        if time.process_time() - before < POLL_SECONDS / 10:
            return
    raise RuntimeError("threads of this process stay busy between jobs; is OMP_WAIT_POLICY set to active?")


def single_timing(call: Callable[[], Any]) -> Timing:
    """Time a single run, compilation included."""
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        started = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - started
    return Timing(result, seconds, sum(compiling))


def best_timing(call: Callable[[], Any]) -> Timing:
    """Take the best of a few runs. A run that compiles a kernel serves as a warm-up and is not counted."""
    wait_until_idle()
    seconds: list[float] = []
    compile_seconds = 0.0
    for _ in range(MAX_RUNS):
        run = None  # Frees the previous result, which can be gigabytes.
        run = single_timing(call)
        compile_seconds += run.compile_seconds
        if not run.compile_seconds:
            seconds.append(run.seconds)
        if sum(seconds) > REPEAT_SECONDS:
            break
    if not seconds:
        raise RuntimeError(f"all {MAX_RUNS} runs compiled a kernel, so there is no time without compilation")
    return Timing(run.result, min(seconds), compile_seconds)
