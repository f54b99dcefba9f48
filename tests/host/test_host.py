"""The host's settings and libraries: Dask, TBB, debug information and memory counters."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from numba.np.ufunc import parallel

from fastforest.engine.runtime import host
from fastforest.training.memory.limits import free_bytes

AFTER_DASK = """
from distributed import Client
from fastforest.engine.runtime.host import thread_share

if __name__ == "__main__":
    with Client(n_workers=1, dashboard_address=None) as client:
        print(thread_share(), client.submit(thread_share).result())
"""
KERNEL = """
import os
from typing import NamedTuple
import numpy as np
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.threads import Kernel

class Job(NamedTuple):
    out: np.ndarray

@step
def square(number):
    return max(number, 1) * number

@Kernel
def squares(job, task, worker):
    job.out[task] = square(task)

job = Job(np.zeros(4, np.int64))
squares(job, 4, 2)
print(job.out.tolist(), flush=True)
"""
FORK = "os.wait() if os.fork() else os._exit(0)\n"


def run(folder, program, **variables):
    (folder / "program.py").write_text(program)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    variables |= {"PYTHONPATH": str(Path(__file__).parents[2]), "NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, folder / "program.py"]
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forgets a process's first environment.")
@pytest.mark.parametrize(("variables", "shares"), [({}, "None 1\n"), ({"OMP_NUM_THREADS": "1"}, "1 1\n")])
def test_a_local_dask_cluster_limits_its_workers_and_not_its_client(tmp_path, variables, shares):
    pytest.importorskip("distributed")
    assert run(tmp_path, AFTER_DASK, **variables).stdout == shares


def test_kernels_compile_under_numba_debuginfo(tmp_path):
    assert run(tmp_path, KERNEL, NUMBA_DEBUGINFO="1").stdout == "[0, 1, 4, 9]\n"


def test_the_host_forks_without_a_warning_under_tbb(tmp_path):
    pytest.importorskip("numba.np.ufunc.tbbpool", exc_type=ImportError)
    done = run(tmp_path, KERNEL + FORK, NUMBA_THREADING_LAYER="tbb")
    assert (done.stdout, done.stderr) == ("[0, 1, 4, 9]\n", "")


def test_no_layer_is_started_where_numba_would_choose_tbb(monkeypatch):
    monkeypatch.setattr(host.numba.config, "THREADING_LAYER", "default")
    monkeypatch.setattr(parallel, "_is_initialized", False)
    monkeypatch.setattr(parallel, "_check_tbb_version_compatible", lambda: None)
    monkeypatch.setattr(host, "_start_layer", pytest.fail)
    assert not host.prange_is_safe.__wrapped__(os.getpid())


def test_free_memory_needs_no_swap_counters(monkeypatch):
    monkeypatch.setattr(psutil, "swap_memory", pytest.fail)
    assert 0 < free_bytes() <= psutil.virtual_memory().total
