"""What a command tells: plain values for scripts, and text for people."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from fastforest.data.aliases import Facts


class Report(NamedTuple):
    """A command's result in both forms, and its exit status."""

    facts: Facts
    text: str
    status: int = 0


def printable(value: object) -> str:
    """Return a value as text in which a terminal finds no control characters."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def as_json(facts: Facts) -> str:
    """Write facts as strict JSON, with null for a number that is not finite."""
    return json.dumps(_plain(facts), default=str)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def grid(rows: Sequence[Sequence[object]]) -> str:
    """Align cells in columns, the first to the left and the others to the right."""
    cells = [[_cell_text(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4g}" if 0 < abs(cell) < 1e-3 or abs(cell) > 1e15 else f"{cell:,.4f}"
    return f"{cell:,}" if isinstance(cell, int) else printable(cell)


def row_progress() -> tqdm:
    """Return a counter of rows, which shows only on a terminal."""
    return tqdm(desc="Predicting", unit=" rows", unit_scale=True, disable=None, leave=False)
