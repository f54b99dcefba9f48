"""Treatment effects: the trees' values are means from which one slope is solved."""

from dataclasses import dataclass

import numpy as np

from fastforest.model.tasks.task import Task

N_TERMS = 5


def terms(outcomes: np.ndarray, treatments: np.ndarray) -> np.ndarray:
    """Return the numbers of centred rows whose means a leaf holds. A leaf without rows holds zeros."""
    w, y = treatments, outcomes
    return np.column_stack([np.ones(len(y)), w, y, w * y, w * w])


@dataclass(frozen=True, eq=False)
class Effect(Task):
    """Predicts how much one more unit of a treatment changes an outcome.

    Attributes
    ----------
    bag_size : int
        How many consecutive trees share a half of the rows.
    """

    target_names: list[str] | None = None
    bag_size: int = 2

    def suits(self, n_values: int) -> bool:
        """Tell whether there is a value for each term, and trees that share their rows."""
        has_names = all(type(name) is str for name in self.target_names or ())
        return n_values == N_TERMS and has_names and type(self.bag_size) is int and self.bag_size > 1

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the slope of the outcome on the treatment; NaN where a row's leaves hold one treatment."""
        share, w, y, products, squares = values.T
        variation = share * squares - w * w
        is_known = variation > 2.0**-40 * share * squares
        return np.divide(share * products - w * y, variation, out=np.full(len(w), np.nan), where=is_known)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Return the effects as a column."""
        return self.predict(values)[:, None]

    @property
    def output_names(self) -> None:
        """There is one answer."""

    @property
    def answer_titles(self) -> list[str]:
        """The answer is the effect."""
        return ["effect"]

    def errors_by_tree(self, values: np.ndarray) -> np.ndarray:
        """Return how far each tree pulls each row's slope. `values` has an axis for the trees."""
        means = values.mean(axis=1)
        slope = self.predict(means)
        with np.errstate(invalid="ignore", divide="ignore"):
            w, y = means[:, 1] / means[:, 0], means[:, 2] / means[:, 0]
            factors = np.array([w * (y - slope * w), 2 * slope * w - y, -w, np.ones(len(w)), -slope])
            return np.einsum("rtv,vr->rt", values, factors / (means[:, 4] - w * means[:, 1]))
