"""Divide rows into tasks for a kernel."""


def divide_rows(first: int, stop: int, most_rows: int, n_workers: int) -> range:
    """Return the first row of each task: equal tasks of up to `most_rows`, as many for each worker."""
    n_tasks = n_workers * -(-(stop - first) // (most_rows * n_workers))
    return range(first, stop, -(-(stop - first) // n_tasks))
