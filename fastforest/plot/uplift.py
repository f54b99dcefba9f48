"""The uplift curve of a causal forest."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fastforest.estimators.base import fit_of
from fastforest.model.effects import averages
from fastforest.model.tasks import Effect
from fastforest.plot.style import BLUE, GREY, add_legend, axes_or_new
from fastforest.training.causal.fitting import residuals_of


def uplift_curve(model: object, *, ax: Axes | None = None) -> Axes:
    """Draw the gain from treating the rows with the highest effects first, beside that of a random order.

    Parameters
    ----------
    model : fitted CausalForest
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    shares, gains = averages.uplift_curve(residuals_of(fit_of(model, Effect, "causal forest").rows))
    ax = axes_or_new(ax)
    lines = ax.plot(shares, gains, color=BLUE) + ax.plot([0, 1], [0, gains[-1]], "--", color=GREY)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Rows treated", ylabel="Gain in the mean outcome")
    add_legend(ax, lines, ["Highest effects first", "At random"])
    return ax
