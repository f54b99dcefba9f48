"""The geometry of the report's charts. The template draws them, and so escapes all of their text."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastforest.model.decisions.judging import Curve

LEFT, RIGHT, TOP, BOTTOM = 52, 326, 8, 184
"""The plotting area, in a picture of 340 by 224."""
_MOST_POINTS, _MARKED_POINTS = 200, 12


class Line(NamedTuple):
    """A line's name, and its points in the picture."""

    label: str
    points: list[tuple[float, float]]

    @property
    def is_marked(self) -> bool:
        """Whether there are few enough points to mark each."""
        return len(self.points) <= _MARKED_POINTS


class Chart(NamedTuple):
    """Lines over two axes. A tick is a place and a label."""

    title: str
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    reference: Line | None
    note: str


class Bar(NamedTuple):
    """A labelled number, and where its bar starts and how long it is, in percent."""

    label: str
    text: str
    start: float
    length: float


class Bars(NamedTuple):
    """Horizontal bars."""

    title: str
    bars: list[Bar]
    note: str = ""


def number_text(value: float, digits: int = 3) -> str:
    """Write a number to a few significant digits."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e12 else f"{rounded + 0.0:.{digits}g}"


def tick_text(value: float) -> str:
    """Write a round number briefly."""
    for unit, suffix in (1e9, "G"), (1e6, "M"), (1e4, "k"):
        if unit <= abs(value) < 1e12:
            return f"{value / (1e3 if suffix == 'k' else unit):.6g}{suffix}"
    return f"{value + 0.0:.6g}"


def _axis(
    numbers: np.ndarray, ends: tuple[int, int], label: Callable[[float], str], n_ticks: int
) -> tuple[Callable[[np.ndarray], np.ndarray], list[tuple[float, str]]]:
    """Return the function that places numbers along an axis, and ticks at round ones."""
    low, high = numbers.min(), numbers.max()
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2

    def place(values: np.ndarray) -> np.ndarray:
        return np.interp(values, (low, high), ends).round(1)

    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / n_ticks))
    step = steps[np.argmax(steps * (1 + 1e-9) >= (high - low) / n_ticks)]
    ticks = step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1)
    return place, list(zip(place(ticks).tolist(), map(label, ticks.tolist()), strict=True))


def line_chart(
    titles: tuple[str, str, str],
    curves: Sequence[tuple[str, Curve]],
    reference: Curve | None = None,
    *,
    y_span: Iterable[float] = (),
    date_text: Callable[[float], str] | None = None,
    note: str = "",
) -> Chart:
    """Lay out named curves and a dashed `reference`. `titles` are those of the chart and of its axes."""
    every = [curve for _, curve in curves] + ([] if reference is None else [reference])
    xs, ys = (np.concatenate(numbers) for numbers in zip(*every, strict=True))
    across, x_ticks = _axis(xs, (LEFT, RIGHT), date_text or tick_text, 4 if date_text else 6)
    up, y_ticks = _axis(np.append(ys, list(y_span)), (BOTTOM, TOP), tick_text, 6)

    def line(label: str, curve: Curve) -> Line:
        kept = np.linspace(0, len(curve.x) - 1, min(len(curve.x), _MOST_POINTS)).round().astype(np.intp)
        return Line(label, list(zip(across(curve.x[kept]).tolist(), up(curve.y[kept]).tolist(), strict=True)))

    lines = [line(*named) for named in curves]
    return Chart(*titles, x_ticks, y_ticks, lines, None if reference is None else line("", reference), note)


def bar_chart(
    title: str,
    labels: Sequence[str],
    numbers: np.ndarray,
    text: Callable[[float], str] = number_text,
    origin: float = 0.0,
    note: str = "",
    least_span: float = 0.0,
) -> Bars:
    """Lay out bars that reach from `origin` to each number, across at least `least_span`."""
    low, high = numbers.min(initial=origin), numbers.max(initial=origin)
    scale = 100 / (max(high - low, least_span) or 1)
    bars = [
        Bar(label, text(x), round((min(x, origin) - low) * scale, 1), round(abs(x - origin) * scale, 1))
        for label, x in zip(labels, numbers.tolist(), strict=True)
    ]
    return Bars(title, bars, note)
