"""What a forest predicts. Nothing outside a task needs to ask which kind it is.

The trees give each row *values*: the mean of its leaves' numbers. A task turns those into *predictions*,
such as labels, and into *answers*, which are numbers that can be averaged and explained, such as
probabilities. Some tasks reach their answers through a *link*, before which the numbers are *additive*.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastforest.engine.criteria import Target

Metric = Callable[..., float]
"""Scores predictions against the truth, as scikit-learn's metrics do."""


class Truth(NamedTuple):
    """What predictions are scored against.

    Attributes
    ----------
    y : ndarray of shape (n_rows, n_outputs)
        The user's own labels or numbers.
    encoded : ndarray of shape (n_rows, n_outputs)
        The same as `Supervised.encode` gives them.
    weights : ndarray or None
    """

    y: np.ndarray
    encoded: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Truth":
        """Return some of the rows."""
        return Truth(self.y[rows], self.encoded[rows], None if self.weights is None else self.weights[rows])

    def mean(self, numbers: np.ndarray) -> np.ndarray:
        """Return the weighted mean over the rows."""
        return np.average(numbers, axis=0, weights=self.weights)


class Step(NamedTuple):
    """One operation of a link, by its name in ONNX, and the constants that it takes."""

    operator: str
    operands: tuple[float | np.ndarray, ...] = ()


Link = Sequence[Step]


class Evaluation(NamedTuple):
    """Scores as plain values, and as tables whose first row is a heading."""

    facts: dict[str, object]
    tables: list[list[Sequence[object]]]


class Task(ABC):
    """Turns the trees' values into predictions. Each task is a frozen dataclass of plain data.

    Attributes
    ----------
    classes : list of ndarray
        Each output's sorted labels, if it has any.
    target_names : list of str or None
        The names of the target's columns.
    estimates_target : bool
        Whether each answer estimates a numeric target, and so has residuals and quantiles.
    """

    classes: Sequence[np.ndarray] = ()
    target_names: list[str] | None = None
    estimates_target: ClassVar[bool] = False

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The number of classes in each output."""
        return tuple(map(len, self.classes))

    @abstractmethod
    def suits(self, n_values: int) -> bool:
        """Tell whether the task, which may come from a damaged file, is sound and takes so many values."""

    @abstractmethod
    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return each row's prediction, with a column for each output if there are several."""

    def check_size(self, n_rows: int, advice: str) -> None:  # noqa: B027
        """Refuse to hold the values of so many rows at once, if that suggests a mistake."""

    def columns(self, values: np.ndarray, probabilities: bool = False) -> dict[str, np.ndarray]:
        """Return the named columns that a table of predictions has."""
        predictions = self.predict(values).reshape(len(values), -1).T
        return dict(zip(self.titles("prediction", len(predictions)), predictions, strict=True))

    def predict_at(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Return the second of two classes where its probability reaches `threshold`, and else the first."""
        raise ValueError("A threshold needs a classifier with one target and two classes.")

    def titles(self, title: str, n_outputs: int) -> list[str]:
        """Return the name that a column of answers has for each output."""
        return [title] if n_outputs == 1 else [f"{title}_{n}" for n in self.target_names or range(n_outputs)]


@dataclass(frozen=True, eq=False)
class Supervised(Task):
    """A task that learns a target.

    Attributes
    ----------
    estimator_type : str
        What scikit-learn's tags call such an estimator.
    score_name, error_name : str
        The names of `metric`, the default score, and of `error`.
    out_of_bag_name : str
        The estimator's attribute that holds `out_of_bag`.
    quick_scores : dict
        Stand-ins for scikit-learn's scorers, by name, with None for the default. scikit-learn spends
        longer on checking its input than a small forest takes to predict.
    """

    target_names: list[str] | None = None
    n_outputs: int = 1

    estimator_type: ClassVar[str]
    score_name: ClassVar[str]
    error_name: ClassVar[str] = "error"
    out_of_bag_name: ClassVar[str]
    quick_scores: ClassVar[Mapping[str | None, Callable[..., float]]]

    @classmethod
    @abstractmethod
    def learn(cls, y: np.ndarray, names: list[str] | None) -> tuple[Self, Target]:
        """Return the task for training targets, which have a column for each output, and their encoding."""

    @abstractmethod
    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return other targets as `learn` would have encoded them."""

    @staticmethod
    @abstractmethod
    def metric(y: np.ndarray, predictions: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
        """Score predictions: the higher, the better."""

    def encoded_metric(self, encoded: np.ndarray, predictions: np.ndarray) -> float:
        """Return `metric` for targets and predictions in the form of `encode`."""
        return self.metric(encoded, predictions)

    @abstractmethod
    def error(self, truth: Truth, values: np.ndarray) -> float:
        """Return the usual measure of error."""

    @abstractmethod
    def evaluate(self, y: np.ndarray, predictions: np.ndarray) -> Evaluation:
        """Score one output beside the best constant prediction."""

    def misses(self, truth: Truth, values: np.ndarray) -> np.ndarray | None:
        """Return how far off each row is in each output, if the task has intervals or sets."""
        return None

    @property
    def text_kinds(self) -> list[str]:
        """How each of the target's columns is to be parsed in a CSV file."""
        return ["number"] * self.n_outputs

    def scored_targets(self, y: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """Return the targets in the form that a scorer is given."""
        return y if self.classes else encoded

    def encoded_predictions(self, values: np.ndarray) -> np.ndarray:
        """Return predictions in the form of `encode`."""
        return values

    def additive(self, values: np.ndarray, whole: float = 1.0) -> np.ndarray:
        """Return the answers before any link, on the last axis. `whole` is 0 for differences of values."""
        return values

    def link(self, output: int) -> Link:
        """Return the steps that turn an output's `additive` numbers into its answers."""
        return ()

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Return the answers, on the last axis."""
        return self.additive(values)

    @property
    def unlinked(self) -> "Supervised":
        """The task of a single tree, whose values no link follows."""
        return self

    def probabilities(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the probabilities of each output's classes."""
        shares = self.answers(values)
        return [shares] if self.n_outputs == 1 else np.split(shares, np.cumsum(self.n_classes[:-1]), axis=1)

    @property
    def output_names(self) -> list[str] | None:
        """The name of each answer; None if there is only one."""
        return None if self.n_outputs == 1 else self.target_names or [f"y{n}" for n in range(self.n_outputs)]

    @property
    def answer_titles(self) -> list[str]:
        """What to call each answer in a picture."""
        return self.output_names or self.target_names or ["prediction"]

    @property
    def additive_titles(self) -> list[str]:
        """What to call each of the `additive` numbers in a picture."""
        return self.answer_titles

    def out_of_bag(self, values: np.ndarray) -> np.ndarray:
        """Return the training rows' out-of-bag values in the form that the estimator shows."""
        return self.predict(values)

    def suits(self, n_values: int) -> bool:
        """Tell whether the outputs agree with their names."""
        names = self.target_names
        has_names = names is None or (len(names) == self.n_outputs and all(type(n) is str for n in names))
        return type(self.n_outputs) is int and self.n_outputs > 0 and has_names


def one_or_many(columns: np.ndarray) -> np.ndarray:
    """Return a single output as a vector, and several as they are."""
    return columns[:, 0] if columns.shape[1] == 1 else columns
