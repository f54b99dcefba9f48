"""A progress bar that leaves the host process as it was."""

import threading

from tqdm.auto import tqdm


class ProgressBar(tqdm):
    """tqdm without its watcher thread, or its process lock, which would fix the host's start method."""

    monitor_interval = 0


ProgressBar.set_lock(threading.RLock())
