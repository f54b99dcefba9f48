"""Right-censored times: the trees' value is a risk, the cumulative hazard summed over the event times."""

import warnings
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import ClassVar, Self

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastforest.data.sources.source import quoted
from fastforest.data.targets import TIMES_AS_NUMBERS, count_rows
from fastforest.engine.criteria import Target
from fastforest.engine.criteria.log_rank import survival_target, time_keys
from fastforest.engine.trees.survival import concordance
from fastforest.model.tasks.task import Evaluation, Supervised, Truth


def events_and_times(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two columns of a target as booleans and floats, refusing what is no survival data."""
    if y.shape[1:] != (2,):
        raise ValueError(
            f"y must have two columns, the event and then the time, but has {y[0].size}. "
            "Name them, as in fit(table, ['event', 'time']), or pass a structured array."
        )
    if isinstance(y[0, 1], np.datetime64 | np.timedelta64 | date | timedelta):
        raise ValueError(f"y has dates or durations. {TIMES_AS_NUMBERS}")
    if not (is_flag := (y[:, 0] == 0) | (y[:, 0] == 1)).all():
        raise ValueError(
            "The event, which is y's first column, must be 1 or True where it happened and 0 or False where "
            f"the row is censored, but has values such as {quoted(y[~is_flag, 0][:3].tolist())}."
        )
    try:
        times = y[:, 1].astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The time, which is y's second column, must be a number: {error}") from None
    if n_rows := np.count_nonzero(~((times >= 0) & (times < np.inf))):
        raise ValueError(f"The time is negative or not finite in {count_rows(n_rows)}.")
    return y[:, 0] == 1, times


def _score(keys: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the concordance, with a warning if there is none."""
    if np.isnan(score := concordance(keys, risks, weights)):
        warnings.warn(
            "The concordance is NaN: no row is known to have outlived another. "
            "It needs a row with an event, and a row that was watched for longer.",
            UndefinedMetricWarning,
            stacklevel=4,
        )
    return score


def _concordance(task: Supervised, truth: Truth, values: np.ndarray) -> float:
    return _score(truth.encoded[:, 0], values[:, 0], truth.weights)


@dataclass(frozen=True, eq=False)
class Survival(Supervised):
    """Predicts how soon an event comes. The target's two columns are encoded as one key.

    Attributes
    ----------
    event_times : ndarray
        The distinct times of the training rows' events, in order.
    """

    event_times: np.ndarray = field(default_factory=lambda: np.empty(0))

    estimator_type, score_name, out_of_bag_name = "regressor", "concordance", "oob_prediction_"
    error_name = "share of pairs out of order"
    quick_scores: ClassVar = {None: _concordance}

    @classmethod
    def learn(cls, y: np.ndarray, names: list[str] | None) -> tuple[Self, Target]:
        """Return the task, and each row's key."""
        event_times, keys = time_keys(*events_and_times(y))
        return cls(names, 2, event_times), survival_target(keys)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return keys among the rows' own event times, since only their order is scored."""
        return time_keys(*events_and_times(y))[1][:, None]

    def scored_targets(self, y: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """Return the events and times."""
        return y

    def limits(self, times: np.ndarray) -> np.ndarray:
        """Return, for each time, the least key of an event that has happened by then."""
        return 2.0 * (len(self.event_times) + 1 - self.event_times.searchsorted(times, "right"))

    @staticmethod
    def metric(y: np.ndarray, predictions: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
        """Return Harrell's concordance."""
        return _score(time_keys(*events_and_times(y))[1], predictions, sample_weight)

    def encoded_metric(self, encoded: np.ndarray, predictions: np.ndarray) -> float:
        """Return Harrell's concordance."""
        return _score(encoded, predictions)

    def suits(self, n_values: int) -> bool:
        """Tell whether there is one risk, and event times in order."""
        times = self.event_times
        has_times = times.dtype == np.float64 and times.ndim == 1 and bool((np.diff(times) > 0).all())
        return super().suits(n_values) and (self.n_outputs, n_values) == (2, 1) and has_times

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the risk."""
        return values[:, 0]

    def error(self, truth: Truth, values: np.ndarray) -> float:
        """Return the share of pairs that the risks put in the wrong order; NaN if no order is known."""
        return 1 - concordance(truth.encoded[:, 0], values[:, 0], truth.weights)

    def evaluate(self, y: np.ndarray, predictions: np.ndarray) -> Evaluation:
        """Return the concordance."""
        score = self.metric(y, predictions)
        table = [("", "concordance"), ("model", score), ("one risk for all", 0.5)]
        return Evaluation({"concordance": score, "baseline": {"concordance": 0.5}}, [[*table]])

    @property
    def text_kinds(self) -> list[str]:
        """The event may be written as true or false."""
        return ["any", "number"]

    @property
    def output_names(self) -> None:
        """There is one answer."""

    @property
    def answer_titles(self) -> list[str]:
        """The answer is the risk."""
        return ["risk"]
