"""What all pictures share: new axes, colours, and keeping the user's text as text."""

from collections.abc import Iterable

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from fastforest.data.aliases import Facts, Json

LITERAL: Facts = {"parse_math": False, "usetex": False}
"""Text properties under which a name such as "$ per $" is drawn as written."""

BLUE, RED, GREY = "#3274a1", "#c8484c", "#707070"
_LONGEST_LABEL = 40


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """Return `ax`, or the axes of a new figure of the given size in inches."""
    if ax is None:
        from matplotlib import pyplot  # a caller with axes of its own may have no use for a backend

        ax = pyplot.figure(figsize=(width, height), layout="constrained").subplots()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def shorten(text: object, most: int = _LONGEST_LABEL) -> str:
    """Return a label on one line, with its middle left out if it is long."""
    text = " ".join(str(text).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def number_text(value: float, spread: float) -> str:
    """Write a number with enough decimals to place it among others that differ by about `spread`."""
    if not 0 < spread < np.inf or not 1e-6 < max(abs(value), spread) < 1e15:
        return f"{value:.6g}"
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(spread))))}f}"


def class_colours(n_classes: int) -> np.ndarray:
    """Return a row of red, green and blue for each class."""
    if n_classes <= 10:
        return matplotlib.colormaps["tab10"](np.arange(n_classes))[:, :3]
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, n_classes))[:, :3]


def tinted(shares: np.ndarray) -> np.ndarray:
    """Return the colour of each row's largest class, paler where it leads by less."""
    ranked = np.sort(np.pad(shares, ((0, 0), (1, 0))), axis=1)
    strength = 0.08 + 0.42 * (ranked[:, -1:] - ranked[:, -2:-1])
    return 1 - strength * (1 - class_colours(shares.shape[1])[shares.argmax(axis=1)])


def add_legend(ax: Axes, handles: Iterable[Artist], labels: Iterable[object], **options: Json) -> None:
    """Add a legend whose labels and title are the user's text."""
    options.setdefault("fontsize", "small")
    legend = ax.legend(list(handles), list(map(shorten, labels)), **options)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)
