"""Keep Ctrl-C out of the compiler.

Python raises a signal's exception wherever the main thread happens to be. Inside llvmlite's callbacks and
finalisers it is swallowed, and the machine code that they were passing on is lost. So kernels are compiled
and loaded on another thread, where no signal handler runs, while the main thread waits.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

Result = TypeVar("Result")
_POLL_SECONDS = 0.1  # on Windows, Ctrl-C does not end a wait


class _ShieldedCall(threading.Thread, Generic[Result]):
    def __init__(self, call: Callable[[], Result]) -> None:
        super().__init__(name="fastforest compiler")
        self.call = call
        self.outcome: Future[Result] = Future()
        self.is_abandoned = False

    def run(self) -> None:
        try:
            self.outcome.set_result(self.call())
        except BaseException as error:
            self.outcome.set_exception(error)


def shielded(call: Callable[[], Result]) -> Result:
    """Return ``call()``. Ctrl-C ends the wait at once, and the call at its next `stop_if_abandoned`."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    thread = _ShieldedCall(call)
    try:
        try:
            thread.start()
        except RuntimeError:  # at the limit of threads, or while Python exits
            return call()
        while not thread.outcome.done():
            wait([thread.outcome], _POLL_SECONDS)
    finally:
        thread.is_abandoned = True
    thread.join()
    return thread.outcome.result()


def stop_if_abandoned() -> None:
    """End a shielded call that nothing waits for any more. Call this where stopping leaves no half state."""
    thread = threading.current_thread()
    if isinstance(thread, _ShieldedCall) and thread.is_abandoned:
        raise KeyboardInterrupt
