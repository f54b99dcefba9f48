"""Kernels, and the threads that run them.

A kernel is a serial function ``work(job, task, worker)``. `job` is a named tuple whose arrays arrive
as pointers, `task` numbers a tree or a block of rows, and `worker` selects scratch space. Workers take
tasks from an atomic counter until none is left. They are the iterations of one `prange` loop where
that is safe, and Python threads elsewhere; both call the same machine code through its address, so a
kernel is compiled once.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastforest.engine.runtime.compiling import compile_body, compile_entry, step
from fastforest.engine.runtime.host import prange_is_safe
from fastforest.engine.runtime.pointers import Pointer, as_pointers

# A launch is an int64 array: these fields, then a copy of the job.
_NEXT_TASK, _NEXT_WORKER, _N_TASKS, _FAILED, _JOB = range(5)
_LAUNCH_SIZE = 512
_WORKER_TYPE = ir.FunctionType(ir.VoidType(), [cgutils.intp_t.as_pointer()])
_WORKER_FROM_ADDRESS = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

Item = TypeVar("Item")
Result = TypeVar("Result")


@intrinsic
def _take(_: Any, launch: Any, field: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), cgutils.intp_t(1), "monotonic")

    return types.intp(launch, types.intp), emit


@intrinsic
def _call_worker(_: Any, worker: Any, launch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = builder.inttoptr(args[0], _WORKER_TYPE.as_pointer())
        builder.call(function, [builder.inttoptr(args[1], _WORKER_TYPE.args[0])])

    return types.void(types.intp, types.intp), emit


@intrinsic
def _prepare(_: Any, drain: Any, job: Any, launch: Any) -> Any:
    """Copy the job into the launch; return the address of a C function that runs `drain` on it."""
    call = types.none(job, types.CPointer(types.intp))
    drain.dispatcher.compile(call.args)
    compiled = drain.dispatcher.overloads[call.args]

    def job_address(context: Any, builder: Any, fields: Any) -> Any:
        kind = context.get_value_type(job)
        assert context.get_abi_sizeof(kind) <= 8 * (_LAUNCH_SIZE - _JOB)
        return builder.bitcast(cgutils.gep(builder, fields, _JOB), kind.as_pointer())

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        worker = ir.Function(builder.module, _WORKER_TYPE, builder.module.get_unique_name("worker"))
        worker.linkage = "internal"
        inside, fields = ir.IRBuilder(worker.append_basic_block()), worker.args[0]
        arguments = [inside.load(job_address(context, inside, fields), align=8), fields]
        status, _ = context.call_internal_no_propagate(inside, compiled.fndesc, call, arguments)
        with inside.if_then(status.is_error):
            inside.store(cgutils.intp_t(1), cgutils.gep(inside, fields, _FAILED))
        inside.ret_void()
        data = context.make_array(launch)(context, builder, args[2]).data
        builder.store(args[1], job_address(context, builder, data), align=8)
        return builder.ptrtoint(worker, cgutils.intp_t)

    return types.intp(drain, job, launch), emit


class Kernel:
    """Decorate ``work(job, task, worker)``, so that Python can run it over a range of tasks."""

    def __init__(self, work: Callable[[Any, int, int], None]) -> None:
        self.__doc__ = work.__doc__
        self._name = work.__name__
        do_task = step(work)

        def take_tasks(job: Any, launch: Pointer) -> None:
            worker, task = _take(launch, _NEXT_WORKER), _take(launch, _NEXT_TASK)
            while task < launch[_N_TASKS]:
                do_task(job, task, worker)
                task = _take(launch, _NEXT_TASK)

        drain = compile_body(take_tasks, work)

        def start(job: Any, launch: np.ndarray, n_tasks: int, n_workers: int) -> int:
            launch[_N_TASKS] = n_tasks
            worker = _prepare(drain, as_pointers(job), launch)
            if n_workers <= 1:
                _call_worker(worker, launch.ctypes.data)
            return worker

        self._start = compile_entry(start, work)

    def __call__(self, job: Any, n_tasks: int, n_workers: int = 1) -> None:
        """Run tasks 0 to ``n_tasks - 1`` on up to `n_workers` threads, and wait for them."""
        n_workers = min(n_workers, n_tasks)
        launch = np.zeros(_LAUNCH_SIZE, np.int64)
        worker = self._start(job, launch, n_tasks, n_workers)
        if n_workers > 1:
            _fan_out(worker, launch, n_workers)
        self._check(launch)

    def bind(self, job: Any, n_tasks: int = 1, n_workers: int = 1) -> Callable[[], None]:
        """Return a function that runs a job's tasks, in a microsecond more than they take on one thread."""
        launch, n_workers = np.zeros(_LAUNCH_SIZE, np.int64), min(n_workers, n_tasks)
        entry, address, fields = self._start(job, launch, 0, 1), launch.ctypes.data, launch.data
        worker, fields[_N_TASKS] = _WORKER_FROM_ADDRESS(entry), n_tasks

        def run(keep_alive: Any = job) -> None:
            fields[_NEXT_TASK] = fields[_NEXT_WORKER] = 0
            if n_workers > 1:
                _fan_out(entry, launch, n_workers)
            else:
                worker(address)
            self._check(fields)

        return run

    def _check(self, launch: Any) -> None:
        if launch[_FAILED]:
            raise IndexError(f"The kernel {self._name} failed a bounds check.")


def _run_workers(worker: int, launch: int, n_workers: int) -> None:
    for _ in prange(n_workers):
        _call_worker(worker, launch)


_run_in_prange = compile_entry(_run_workers, _run_workers, parallel=True, _nrt=True)


def compile_launcher() -> None:
    """Compile the `prange` loop even where this process would not use it, for machines that will."""
    _run_in_prange.compile((types.intp,) * 3)


def _fan_out(worker: int, launch: np.ndarray, n_workers: int) -> None:
    if n_workers > numba.config.NUMBA_NUM_THREADS or not prange_is_safe(os.getpid()):
        _run_in_threads(lambda: _WORKER_FROM_ADDRESS(worker)(launch.ctypes.data), n_workers)
    elif (host_threads := numba.get_num_threads()) == n_workers:
        _run_in_prange(worker, launch.ctypes.data, n_workers)
    else:
        try:
            numba.set_num_threads(n_workers)
            _run_in_prange(worker, launch.ctypes.data, n_workers)
        finally:
            numba.set_num_threads(host_threads)


def _run_in_threads(drain: Callable[[], None], n_workers: int) -> None:
    """Call `drain`, which works until no task is left, in this thread and in helpers at once.

    Executors would not do: they refuse work once the host's main thread has ended.
    """
    is_over = False

    def assist(working: threading.Lock) -> None:
        with working:
            if not is_over:
                drain()

    locks = [threading.Lock() for _ in range(n_workers - 1)]
    try:
        with contextlib.suppress(RuntimeError):  # at the limit of threads, fewer do the same work
            for lock in locks:
                threading.Thread(target=assist, args=(lock,)).start()
        drain()
    finally:
        is_over = True
        _wait_through_interrupts(locks)


def _wait_through_interrupts(locks: list[threading.Lock]) -> None:
    """Wait even after Ctrl-C, because the helpers use memory that the caller frees on an exception."""
    try:
        for lock in locks:
            with lock:
                pass
    except BaseException:
        _wait_through_interrupts(locks)
        raise


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item], n_workers: int) -> list[Result]:
    """Apply a function that releases the GIL, as NumPy's sorts and copies do, to each item."""
    if n_workers <= 1:
        return list(map(function, items))
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)
    errors: list[BaseException] = []

    def drain() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException as error:
                errors.append(error)

    _run_in_threads(drain, min(n_workers, len(results)))
    if errors:
        raise errors[0]
    return results
