"""Compile the kernels of the common calls for a portable level of CPU, into the package on the search path.

Several processes make all the calls, with one cache. The first to need a kernel claims it; another that
needs it meanwhile puts its call off and goes on with the next.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

import joblib
from numba.core import event

from fastforest.cli.common_calls import common_calls
from fastforest.engine.runtime import shipping
from fastforest.engine.runtime.cache import KernelCache
from fastforest.engine.runtime.threads import compile_launcher

_MOST_PROCESSES = 4  # each compiles for itself the steps that kernels share, and takes up to a gigabyte
_PAUSE_SECONDS = 0.05
_MOST_SECONDS = 1800  # a kernel that was claimed but could not be stored would be awaited for ever


class _Claimed(BaseException):
    """Another process is compiling the kernel. Not an `Exception`, which a call might handle."""


class _Claims(event.Listener):
    """Lets a kernel's compilation begin in one process only."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_start(self, compilation: Any) -> None:
        dispatcher, signature = compilation.data["dispatcher"], compilation.data["args"]
        if not isinstance(dispatcher._cache, KernelCache):
            return
        claim = self._folder / sha256(f"{dispatcher._cache.name}{signature}".encode()).hexdigest()
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            raise _Claimed from None

    def on_end(self, compilation: Any) -> None:
        pass


def make_calls(calls: Iterable[Callable[[], object]], claims: Path) -> None:
    """Make every call, compiling only the kernels that no other process has claimed in that folder."""
    waiting = deque(calls)
    with event.install_listener("numba:compile", _Claims(claims)):
        while waiting:
            try:
                waiting[0]()
                waiting.popleft()
            except _Claimed:
                waiting.rotate(-1)
                time.sleep(_PAUSE_SECONDS)


def _work(share: float, claims: Path) -> None:
    # Neighbouring calls have steps in common, so each process begins in a part of its own.
    calls = deque([*common_calls(), compile_launcher])
    calls.rotate(-int(share * len(calls)))
    make_calls(calls, claims)


def main() -> None:
    """Fill the package's folder of shipped kernels."""
    level = shipping.usable_level()
    if level is None:
        sys.exit("This machine cannot run the code that wheels are built for.")
    n_processes = min(joblib.cpu_count(), _MOST_PROCESSES)
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as claims:
        os.environ.update(
            NUMBA_CACHE_DIR=cache,
            NUMBA_CPU_NAME=level.name,
            NUMBA_CPU_FEATURES=level.features,
            NUMBA_DISABLE_INTEL_SVML="1",  # a library that the user may not have
            OMP_WAIT_POLICY="passive",
        )
        # Never in this process, where Numba is set up already. If one process fails, joblib ends the others.
        work = (joblib.delayed(_work)(number / n_processes, Path(claims)) for number in range(n_processes))
        joblib.Parallel(max(2, n_processes), timeout=_MOST_SECONDS)(work)
        shipping.FOLDER.mkdir()
        for path in Path(cache).rglob("*.nbc"):
            shutil.copy(path, shipping.FOLDER)


if __name__ == "__main__":
    main()
