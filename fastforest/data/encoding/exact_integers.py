"""Keep apart integers and nanosecond times that float64 would merge.

A column keeps some *exact values* from training. The *position* of one is the float nearest to it, nudged up
where needed to stay above the position before. A value is encoded as the position of the nearest exact one.
A fitted model keeps only the two integers around each of its cuts, and leaves the values between alone.
"""

import numpy as np

from fastforest.data.limits import MAX_LEVELS
from fastforest.data.values import NANOSECONDS

_SIGN_MASK = np.int64(2**63 - 1)


def is_exact(integers: np.ndarray) -> bool:
    """Tell whether float64 keeps all of these apart."""
    return not (integers.min(initial=0).item() < -(2**53) or integers.max(initial=0).item() > 2**53)


def choose_exact_values(distinct: np.ndarray, is_time: bool) -> tuple[int, ...]:
    """Return exact values for sorted distinct values, or none if their floats are all distinct."""
    floats = _nearest_floats(distinct, is_time)
    if np.all(floats[1:] > floats[:-1]):
        return ()
    if len(distinct) > MAX_LEVELS:
        distinct = distinct[np.arange(MAX_LEVELS) * (len(distinct) - 1) // (MAX_LEVELS - 1)]
    return tuple(distinct.tolist())


class ExactValues:
    """Sorted exact values and their positions."""

    def __init__(self, exact_values: tuple[int, ...], is_time: bool) -> None:
        self.values = np.array(exact_values, np.uint64 if exact_values[-1] >= 2**63 else np.int64)
        self._is_time, steps = is_time, np.arange(len(exact_values))
        order = _flip_negatives(_nearest_floats(self.values, is_time).view(np.int64))
        self.positions = _flip_negatives(np.maximum.accumulate(order - steps) + steps).view(np.float64)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the position of the exact value nearest to each integer or float."""
        exact = self._clipped(values)
        above = np.searchsorted(self.values, exact).clip(1, len(self.values) - 1)
        # Unsigned differences are right even across the whole range of int64.
        known, exact = self.values.view(np.uint64), exact.view(np.uint64)
        nearer_below = exact - known[above - 1] <= known[above] - exact
        return np.where(np.isnan(values), np.nan, self.positions[above - nearer_below])

    def encode_between(self, values: np.ndarray) -> np.ndarray:
        """Return each value's own float, moved where needed to lie between the same exact values."""
        values = np.rint(values) if values.dtype.kind == "f" else values
        exact, bounds = self._clipped(values), np.concatenate([[-np.inf], self.positions, [np.inf]])
        below = np.where(values < self.values[0], 0, self.values.searchsorted(exact, "right"))
        above = np.where(values > self.values[-1], -1, self.values.searchsorted(exact) + 1)
        return _nearest_floats(values, self._is_time).clip(bounds[below], bounds[above])

    def decode(self, positions: np.ndarray) -> np.ndarray:
        """Return the exact value whose position is nearest to each."""
        return self.values[(self.positions[:-1] + np.diff(self.positions) / 2).searchsorted(positions)]

    def value_at(self, position: float) -> int:
        """Return the last exact value at or below a position."""
        return int(self.values[max(int(self.positions.searchsorted(position, "right")) - 1, 0)])

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        low, high = self.values[0], self.values[-1]
        if values.dtype.kind == "f":
            values = np.rint(values)
        inside = (values > low) & (values < high)
        exact = np.where(inside, values, 0).astype(self.values.dtype)
        return np.where(inside, exact, np.where(values >= high, high, low))


def _nearest_floats(exact: np.ndarray, is_time: bool) -> np.ndarray:
    if is_time:
        return exact // NANOSECONDS + exact % NANOSECONDS / NANOSECONDS
    return exact.astype(np.float64)


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers in the same order, one apart for neighbours, and back."""
    return np.where(bits < 0, bits ^ _SIGN_MASK, bits)
