"""Launches that are kept ready, for jobs so small that describing them would take longer than they do."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Ready(NamedTuple):
    """A kernel that is bound to its job, and the job's arrays that change from call to call."""

    run: Callable[[], None]
    given: np.ndarray
    result: np.ndarray


class Standby:
    """Decorate ``prepare(owner) -> Ready`` to keep its launches for as long as the owner lives.

    A launch must hold the owner's arrays and not the owner. Concurrent callers each get their own.
    """

    def __init__(self, prepare: Callable[[Any], Ready]) -> None:
        self._prepare = prepare
        self._idle: weakref.WeakKeyDictionary[Any, list[Ready]] = weakref.WeakKeyDictionary()

    def __call__(self, owner: Any, given: np.ndarray) -> np.ndarray:
        """Run the owner's kernel on `given`."""
        try:
            idle = self._idle[owner]
            ready = idle.pop()
        except (KeyError, IndexError):
            idle, ready = self._idle.setdefault(owner, []), self._prepare(owner)
        ready.given[:] = given
        ready.run()
        result = ready.result.copy()
        idle.append(ready)
        return result
