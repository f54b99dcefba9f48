"""What a fit needs of memory, what there is, and how many trees' rows can be held at once."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow as pa

from fastforest.engine.criteria import Target

SMALL_BYTES = 2**26
"""A need that is not worth asking the system about."""

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for versions 2 and 1: the file with the limit, and the counters of what cannot be dropped.
_CGROUP_FILES = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])(i?)B?", re.IGNORECASE)
_THRIFTY_BYTES = 800 * 10**6
_THRIFTY_PASSES = 10
_SCRATCH_BYTES_PER_DRAW = 24  # 63% of draws are distinct rows, each with 38 bytes of a thread's space
_FEWER_ROWS = "Unless groups are drawn, lower max_samples, so that only the rows that trees draw are held"


def free_bytes() -> int:
    """Return how much more memory this process can use, on its machine and in its container."""
    # Swap does not count: trees read their rows at random, and not every system can report it.
    free = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError):  # not Linux
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_FILES:
                free += _free_in_cgroups(controller, Path(path.lstrip("/")))
    return max(0, min(free))


def _free_in_cgroups(controller: str, own: Path) -> Iterator[int]:
    """Yield the room under each limit on a group or above it, which all of that group's processes share."""
    limit_file, counters = _CGROUP_FILES[controller]
    for group in own, *own.parents:
        folder = _CGROUP_ROOT / controller / group
        with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
            limit, used = int((folder / limit_file).read_text()), psutil.Process().memory_info().rss
            with contextlib.suppress(OSError):  # some sandboxes keep no counters
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = sum(int(counts.get(name, 0)) for name in counters)
            yield limit - used


def release_buffers() -> None:
    """Give back the hundreds of megabytes that Arrow keeps after reading, before trees need them."""
    pa.default_memory_pool().release_unused()


def parse_size(max_memory: int | str | None) -> int | None:
    """Return `max_memory` in bytes."""
    if not isinstance(max_memory, str):
        return None if max_memory is None else int(max_memory)
    if not (match := _SIZE.fullmatch(max_memory.strip())) or not float(match[1]):
        raise ValueError(f"max_memory must be a number of bytes or a size such as '2GB', not {max_memory!r}.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2].upper())))


def spare_bytes(max_memory: int | str | None, n_bytes: int) -> int:
    """Return the largest ranks that may be held twice, given about how large they are."""
    limit = parse_size(max_memory)
    return limit // 2 if limit else SMALL_BYTES if n_bytes <= SMALL_BYTES else free_bytes() // 4


def format_size(n_bytes: float) -> str:
    """Write a size for a message."""
    power = min(4, (len(str(int(n_bytes))) - 1) // 3)
    return f"{n_bytes / 1000**power:,.1f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def require_memory(n_bytes: float, purpose: str, advice: str, free: int | None = None) -> None:
    """Refuse a need that the free memory cannot meet."""
    if n_bytes <= SMALL_BYTES:
        return
    free = free or free_bytes()
    if n_bytes > free:
        raise MemoryError(
            f"This fit needs about {format_size(n_bytes)} for {purpose}, but {format_size(free)} is free. "
            + advice
        )


def scratch_bytes(max_rows: int, n_workers: int) -> int:
    """Return the least space that threads take to grow trees of so many rows."""
    return n_workers * max_rows * _SCRATCH_BYTES_PER_DRAW


class Needs:
    """The memory that the rows of a fit take.

    Parameters
    ----------
    shape : pair of int
        The numbers of rows and features.
    max_rows : int
        The most distinct rows that a tree can draw.
    target : Target
    n_trees : int
    """

    def __init__(self, shape: tuple[int, int], max_rows: int, target: Target, n_trees: int) -> None:
        self.shape, self.max_rows, self.n_trees = shape, max_rows, n_trees
        self.all_ranks = 2 * shape[0] * shape[1]
        # A drawn row has its ranks, its number, its weights and a copy of its targets.
        self.one_tree = max_rows * (2 * shape[1] + 16 + 8 * target.n_outputs)

    def trees_within(self, limit: int, source: str) -> int:
        """Return how many trees' rows fit in a limit, which `source` names if not even one does."""
        if self.one_tree > limit:
            raise MemoryError(
                f"The ranks of {self.shape[0]:,} rows by {self.shape[1]:,} features take "
                f"{format_size(self.all_ranks)}, and the rows of one tree {format_size(self.one_tree)}, "
                f"but {source} allows {format_size(limit)}. {_FEWER_ROWS}: "
                f"up to {self.max_rows * limit // self.one_tree:,} rows fit. Or raise max_memory."
            )
        return limit // self.one_tree

    def default_limit(self, n_workers: int) -> int:
        """Return the memory for rows by default: little, if that costs few passes and idles no thread."""
        half_free = free_bytes() // 2
        group_size = _THRIFTY_BYTES // self.one_tree
        is_cheap = self.n_trees <= group_size or self.n_trees <= _THRIFTY_PASSES * (
            group_size - group_size % n_workers
        )
        limit = min(_THRIFTY_BYTES, half_free) if is_cheap else half_free
        return limit if self.one_tree <= limit else self.all_ranks

    def require(self, held_bytes: int, n_workers: int, free: int | None = None) -> None:
        """Refuse a fit whose rows and scratch space clearly exceed `free`, or this process's free memory."""
        n_workers = min(n_workers, self.n_trees)
        require_memory(
            held_bytes + scratch_bytes(self.max_rows, n_workers),
            f"{self.shape[0]:,} rows by {self.shape[1]:,} features on {n_workers} thread(s)",
            f"{_FEWER_ROWS}; or use fewer threads (n_jobs), fewer columns or a lower max_memory.",
            free,
        )
