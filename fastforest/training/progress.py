"""A progress bar that leaves the host process as it was."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

Report = Callable[[int], object]
"""Is told of each amount of work that is done."""


class _Bar(tqdm):
    """tqdm without its watcher thread, or its process lock, which would fix the host's start method."""

    monitor_interval = 0


_Bar.set_lock(threading.RLock())


@contextmanager
def progress_bar(verbose: int, total: int | None, unit: str) -> Iterator[Report]:
    """Show a bar if `verbose`, and yield the function that advances it."""
    if not verbose:
        yield int
        return
    with _Bar(total=total, unit=unit, desc="Growing") as bar:
        yield bar.update
