"""Ctrl-C while a kernel is compiled or loaded."""

import signal
import threading

import numba
import pytest
from llvmlite.binding import ExecutionEngine

from fastforest.engine.runtime.compiling import compile_entry, step


@pytest.fixture(autouse=True)
def _own_cache_and_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    yield
    signal.signal(signal.SIGINT, earlier)


def new_kernel():
    def triple(number):
        return 3 * number

    return compile_entry(triple, triple)


def wait_for_the_compiler():
    for thread in threading.enumerate():
        if thread.name == "fastforest compiler":
            thread.join()


@pytest.mark.parametrize(("is_cached", "n_callbacks"), [(False, 1), (False, 2), (True, 1)])
def test_ctrl_c_in_a_callback_of_llvm_is_raised_and_harms_nothing(monkeypatch, is_cached, n_callbacks):
    if is_cached:
        new_kernel()(1)
    find_module, calls = ExecutionEngine._find_module_ptr, []

    def interrupt(engine, pointer):
        module = find_module(engine, pointer)
        if "entry" in module.name:
            calls.append(module)
            if len(calls) == n_callbacks:
                signal.raise_signal(signal.SIGINT)
        return module

    kernel = new_kernel()
    monkeypatch.setattr(ExecutionEngine, "_find_module_ptr", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kernel(2)
    wait_for_the_compiler()
    assert [kernel(2), new_kernel()(3)] == [6, 9]


def test_an_interrupted_compilation_stops_at_its_next_step_and_can_be_repeated():
    has_returned = threading.Event()

    def gate():
        pass

    @numba.extending.overload(gate)
    def _interrupt_once():
        if not has_returned.is_set():
            signal.raise_signal(signal.SIGINT)
            has_returned.wait(60)
        return lambda: None

    @step
    def halve(number):
        return number // 2

    def run(number):
        gate()
        return halve(number)

    kernel = compile_entry(run, run)
    with pytest.raises(KeyboardInterrupt):
        kernel(8)
    has_returned.set()
    wait_for_the_compiler()
    assert not kernel.signatures
    assert kernel(8) == 4
