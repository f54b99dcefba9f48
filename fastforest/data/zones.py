"""Local time, from Python's zone data. Arrow's needs the system's files, and has no summer after 2037."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

_DAY = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_SECOND, _LAST_SECOND = -719_000 * _DAY, 2_932_894 * _DAY  # inside the years 1 to 9999


def find_zone(name: str) -> tzinfo:
    """Return a zone such as "Europe/Oslo" or "+01:00", or raise ValueError."""
    try:
        return datetime.strptime(name, "%z").tzinfo or UTC if name.startswith(("+", "-")) else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(f"The time zone {name!r} is unknown. If it is new, upgrade tzdata.") from None


def _offset_at(zone: tzinfo, second: int) -> int:
    instant = EPOCH + timedelta(seconds=min(max(second, _FIRST_SECOND), _LAST_SECOND))
    return int((instant.astimezone(zone).utcoffset() or timedelta()).total_seconds())


def utc_offsets(seconds: np.ndarray, name: str) -> np.ndarray:
    """Return by how many seconds a zone's clocks are ahead of UTC at each instant."""
    offset_at = partial(_offset_at, find_zone(name))
    first, last = int(seconds.min()) // _DAY, int(seconds.max()) // _DAY
    days = np.arange(first, last + 1) if last - first < len(seconds) // 8 else np.unique(seconds // _DAY)
    changes: list[int] = []
    offsets = [offset_at(first * _DAY)]
    # No zone changes twice in a day, so a day that ends with a new offset has one change, or follows one.
    for start in (days * _DAY).tolist():
        if (at_end := offset_at(start + _DAY - 1)) != offsets[-1] or offset_at(start) != at_end:
            n_before = bisect_left(range(start, start + _DAY), True, key=lambda s: offset_at(s) == at_end)
            changes += [start, start + n_before]
            offsets += [offset_at(start), at_end]
    return np.array(offsets).take(np.searchsorted(np.array(changes, np.int64), seconds, "right"))
