"""A program that uses the library as hosts do, and prints what it saw as JSON."""

import gc
import json
import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import psutil
import pyarrow as pa
import sklearn.metrics
import threadpoolctl

X = np.random.default_rng(0).normal(size=(3000, 6))
y = X[:, 0] * X[:, 1]


def fit(seed=0, n_jobs=2, n_estimators=6, **options):
    from fastforest import RandomForestRegressor

    return RandomForestRegressor(n_estimators, n_jobs=n_jobs, random_state=seed, **options).fit(X, y)


def answer(seed=0, n_jobs=2):
    return fit(seed, n_jobs).predict(X).tolist()


@numba.njit(parallel=True, cache=True)
def host_loop(n):
    total = 0
    for i in numba.prange(n):
        total += i
    return total


def _send(pipe, function):
    pipe.send(function())


def in_child(method, function):
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=_send, args=(theirs, function))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(200) else "hung"
    except EOFError:
        return "died"
    finally:
        child.kill()
        child.join()


def helpers_started(function):
    """Return how many Python threads a call starts."""
    started = []
    threading.setprofile(lambda *_: (started.append(1), sys.setprofile(None)))
    function()
    threading.setprofile(None)
    return len(started)


def settings():
    return {
        "start method": multiprocessing.get_start_method(allow_none=True),
        "environment": dict(os.environ),
        "pools": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "numba": repr([numba.config.THREADING_LAYER, numba.config.NUMBA_NUM_THREADS]),
        "arrow": [pa.cpu_count(), pa.io_thread_count()],
        "numpy": [np.geterr(), np.random.get_state()[2]],  # noqa: NPY002
        "sklearn": sklearn.get_config(),
        "warnings": repr(warnings.filters),
        "signals": repr([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]),
        "logging": repr([logging.root.level, logging.root.handlers]),
        "threads": threading.active_count(),
    }


def import_after_prange_and_fork():
    host_loop(10)
    return in_child("fork", answer)


def tiny_jobs_start_numbas_threads():
    from fastforest import RandomForestRegressor

    RandomForestRegressor(10, n_jobs=2, random_state=0).fit(X[:30], y[:30]).predict(X[:5])
    try:
        return bool(numba.threading_layer())
    except ValueError:
        return False


def eight_threads(serial):
    shared = fit()

    def work(seed):
        if seed == 0:
            host_loop(10**6)
        return answer(seed % 2) == serial[seed % 2] and shared.predict(X).tolist() == serial[0]

    with ThreadPoolExecutor(8) as pool:
        return [list(pool.map(work, range(8))) for _ in range(3)]


def fork_while_a_kernel_loads():
    from numba.core.compiler_lock import global_compiler_lock

    def hold_compiler():
        with global_compiler_lock:
            is_held.set()
            threading.Event().wait(0.1)

    is_held = threading.Event()
    threading.Thread(target=hold_compiler).start()
    is_held.wait()
    return in_child("fork", lambda: numba.njit(lambda: 7)())


def interrupted(call):
    """Tell whether Ctrl-C stops a call that would take many minutes."""
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        return True
    return False


def interrupts(serial):
    model, many_trees = fit(), fit(n_estimators=5000, max_samples=40)
    model.set_params(n_estimators=10**6, max_depth=3)
    return {
        "fit": interrupted(lambda: model.fit(np.tile(X, (30, 1)), np.tile(y, 30))),
        "predict": interrupted(lambda: many_trees.predict(np.tile(X, (1000, 1)))),
        "model is kept": model.predict(X).tolist() == serial[0],
    }


def growth():
    def use(n_fits):
        for _ in range(n_fits):
            model = fit(n_estimators=2, max_depth=4)
            for _ in range(49):
                model.predict(X[:1])
            model.predict(X)
        gc.collect()
        sys._clear_type_cache()
        process = psutil.Process()
        return np.array([process.memory_info().rss, sys.getallocatedblocks(), process.num_fds()])

    before = use(20)
    return dict(zip(("bytes", "objects", "files"), (use(200) - before).tolist(), strict=True))


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    late = in_child("fork", import_after_prange_and_fork)
    multiprocessing.set_start_method(None, force=True)
    from numba.np.ufunc import omppool  # noqa: F401

    threadpoolctl.threadpool_limits(3, "openmp")
    seen = {"before": settings(), "tiny jobs start threads": tiny_jobs_start_numbas_threads()}
    serial = [answer(seed, n_jobs=1) for seed in range(2)]
    model = fit(verbose=1)
    seen |= {"after": settings(), "layer": numba.threading_layer()}
    seen["helpers"] = helpers_started(lambda: model.predict(X))
    seen["host's prange in a child"] = in_child("fork", lambda: host_loop(10))
    numba.set_num_threads(1)
    seen["children"] = {
        "parent": answer() == serial[0],
        "late import": late == serial[0],
        **{method: in_child(method, answer) == serial[0] for method in ("fork", "spawn")},
    }
    seen["host's thread count"] = numba.get_num_threads()
    numba.set_num_threads(2)
    seen["helpers in a child"] = in_child("fork", lambda: helpers_started(lambda: model.predict(X)))
    seen["fork while loading"] = fork_while_a_kernel_loads()
    seen |= {"eight threads": eight_threads(serial), "interrupts": interrupts(serial), "growth": growth()}

    def after_the_main_thread():
        from fastforest.engine.runtime.threads import map_in_threads

        threading.main_thread().join()
        print(json.dumps(seen | {"after main": [answer() == serial[0], map_in_threads(abs, [-1, -2], 2)]}))

    threading.Thread(target=after_the_main_thread).start()


if __name__ == "__main__":
    main()
