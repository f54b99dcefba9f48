"""Tasks with a *link*: a few steps that turn the mean of the trees' values into the answers.

The steps are data, so that an export can take the same ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fastforest.model.tasks.classification import Classification
from fastforest.model.tasks.regression import Regression
from fastforest.model.tasks.task import Link, Step


def _softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.divide(powers, powers.sum(axis=-1, keepdims=True), out=powers)


_OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Mul": np.multiply,
    "Exp": np.exp,
    "Log": np.log,
    "Sigmoid": expit,
    "Softmax": _softmax,
}


def apply_link(link: Link, numbers: np.ndarray) -> np.ndarray:
    """Take each step of a link."""
    for operator, operands in link:
        numbers = _OPERATORS[operator](numbers, *operands)
    return numbers


@dataclass(frozen=True, eq=False)
class _LinkedClasses(Classification):
    """Classes whose probabilities come through a link for each output."""

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Return the probability of each class, output after output."""
        numbers = self.additive(values)
        if self.n_outputs == 1:
            return apply_link(self.link(0), numbers)
        parts = np.split(numbers, np.cumsum(self.n_classes[:-1]), axis=-1)
        return np.concatenate([apply_link(self.link(output), part) for output, part in enumerate(parts)], -1)


@dataclass(frozen=True, eq=False)
class LogOdds(_LinkedClasses):
    """The values are scores: the log odds of the second of two classes, or else one score for each class."""

    def additive(self, values: np.ndarray, whole: float = 1.0) -> np.ndarray:
        """Return each class's score. The log odds of two classes are opposites."""
        return super().additive(values, whole=0.0)

    def link(self, output: int) -> Link:
        """Return the sigmoid for two classes, and else the softmax."""
        return [Step("Sigmoid" if self.n_classes == (2,) else "Softmax")]

    @property
    def additive_titles(self) -> list[str]:
        """The score of each class."""
        return [f"{'log odds' if self.n_classes == (2,) else 'score'}({name})" for name in self.output_names]

    @property
    def unlinked(self) -> Regression:
        """A single tree predicts scores."""
        return Regression(self.additive_titles[-self._n_values :], self._n_values)


@dataclass(frozen=True, eq=False)
class Calibrated(_LinkedClasses):
    """The values are shares, and a probability is proportional to ``(share + offset) ** power * exp(bias)``.

    Attributes
    ----------
    powers, offsets : list of float
        One for each output.
    biases : list of ndarray
        For each output, one for each class.
    """

    powers: Sequence[float] = ()
    offsets: Sequence[float] = ()
    biases: Sequence[np.ndarray] = ()

    def suits(self, n_values: int) -> bool:
        """Tell whether each output has a rising curve, and each class a bias."""
        return (
            super().suits(n_values)
            and len(self.powers) == len(self.offsets) == self.n_outputs
            and all(type(number) is float and 0 < number < np.inf for number in (*self.powers, *self.offsets))
            and [one.shape for one in self.biases] == [(count,) for count in self.n_classes]
            and all(one.dtype == np.float64 and np.isfinite(one).all() for one in self.biases)
        )

    def link(self, output: int) -> Link:
        """Return the correction of one output's shares."""
        return [
            Step("Add", (self.offsets[output],)),
            Step("Log"),
            Step("Mul", (self.powers[output],)),
            Step("Add", (self.biases[output],)),
            Step("Softmax"),
        ]

    @property
    def additive_titles(self) -> list[str]:
        """The share of each class."""
        return [f"uncalibrated {title}" for title in self.answer_titles]

    @property
    def unlinked(self) -> Classification:
        """A single tree predicts shares."""
        return Classification(self.target_names, self.n_outputs, self.classes)


@dataclass(frozen=True, eq=False)
class LogMean(Regression):
    """The values are the logarithms of the predictions."""

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Return the predictions."""
        return apply_link(self.link(0), values)

    def link(self, output: int) -> Link:
        """Return the exponential, which all outputs share."""
        return [Step("Exp")]

    @property
    def additive_titles(self) -> list[str]:
        """The logarithm of each target."""
        return [f"log({title})" for title in self.answer_titles]

    @property
    def unlinked(self) -> Regression:
        """A single tree predicts logarithms."""
        return Regression(self.additive_titles, self.n_outputs)
