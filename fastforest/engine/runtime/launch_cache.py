"""Launches that are kept ready, for jobs so small that describing them would take longer than they do."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class BoundLaunch(NamedTuple):
    """A kernel that is bound to its job, and the job's arrays that change from call to call."""

    run: Callable[[], None]
    given: np.ndarray
    result: np.ndarray


class LaunchCache:
    """Decorate ``prepare(owner) -> BoundLaunch`` to keep its launches for as long as the owner lives.

    A launch must hold the owner's arrays and not the owner. Concurrent callers each get their own.
    """

    def __init__(self, prepare: Callable[[Any], BoundLaunch]) -> None:
        self._prepare = prepare
        self._idle: weakref.WeakKeyDictionary[Any, list[BoundLaunch]] = weakref.WeakKeyDictionary()

    def __call__(self, owner: Any, given: np.ndarray) -> np.ndarray:
        """Run the owner's kernel on `given`."""
        try:
            idle = self._idle[owner]
            launch = idle.pop()
        except (KeyError, IndexError):
            idle, launch = self._idle.setdefault(owner, []), self._prepare(owner)
        launch.given[:] = given
        launch.run()
        result = launch.result.copy()
        idle.append(launch)
        return result
