"""What every estimator shares: one reference to its fit, and the attributes that are read from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastforest.data.aliases import Data, Facts, PerRow
from fastforest.data.encoding.schema import Schema
from fastforest.io.model_file import SaveMixin
from fastforest.model.batches import Asked, prediction_batches
from fastforest.model.model import Model, TaskT
from fastforest.model.summary import model_facts, summary_text
from fastforest.model.tasks import Supervised, Task
from fastforest.training.options import InputOptions
from fastforest.training.parameters import defaults_of
from fastforest.training.rows import Fit

if TYPE_CHECKING:
    from fastforest.report.page import Report

State = TypeVar("State")
_ATTRIBUTES = """feature_names_in_ : ndarray of str
    The columns seen at fit, if they had names.
n_features_in_, nbytes_ : int
    The number of columns, and the model's memory in bytes."""


class FittedAttribute:
    """An attribute that `read` takes from the estimator's fit. Where that gives None, it is absent."""

    def __init__(self, read: Callable[..., object]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: "Estimator | None", owner: type) -> object:
        if estimator is None:
            return self
        if (value := self._read(estimator._fitted())) is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return value


def names_of(schema: Schema) -> np.ndarray | None:
    """Return ``feature_names_in_``."""
    return None if schema.names is None else np.array(schema.names, object)


class Estimator(SaveMixin, BaseEstimator, Generic[State]):
    """An estimator whose whole fitted state is one frozen value, ``fit_``.

    A method reads it once, and so sees one fit throughout, even if another thread refits meanwhile.
    """

    fit_: State

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{attributes}", _ATTRIBUTES.replace("\n", "\n    "))

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(defaults_of(cls))  # type: ignore[arg-type]

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    def _fitted(self) -> State:
        try:
            return self.fit_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            ) from None


class TreeEstimator(InputOptions, Estimator[Fit[TaskT]]):
    """An estimator whose fit is a `Model`, and what is known of its training rows."""

    _task_kind: type[Task]
    schema_ = FittedAttribute(lambda fit: fit.model.schema)
    n_features_in_ = FittedAttribute(lambda fit: fit.model.schema.n_columns)
    feature_names_in_ = FittedAttribute(lambda fit: names_of(fit.model.schema))
    nbytes_ = FittedAttribute(lambda fit: fit.model.nbytes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Fit[TaskT]:
        fit = super()._fitted()
        return (
            fit if fit.model.n_jobs == self.n_jobs else Fit(replace(fit.model, n_jobs=self.n_jobs), fit.rows)
        )

    def _suits(self, fit: object) -> bool:
        return isinstance(fit, Fit) and isinstance(fit.model.task, self._task_kind)

    @property
    def model_(self) -> Model[TaskT]:
        """All that prediction needs, as one frozen value."""
        return self._fitted().model

    def summary(self) -> str:
        """Describe the model in a few lines: its data, trees, score and most important columns."""
        return summary_text(facts_of(self))

    def report(self, X: Data, y: PerRow = None) -> "Report":
        """Make one HTML page on the model: scores, importance, dependence, worst segments and input checks.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            At least 20 rows. Large tables are sampled. The training rows are scored out of bag, if that is
            possible.
        y : array-like, str or list of str, optional
            The target, or the name of its column in `X`. Without it, the page has no scores.

        Returns
        -------
        fastforest.report.Report
            A notebook shows it, and its ``save`` writes the page to a file.
        """
        from fastforest.report.page import make_report  # the report is built on the estimators

        return make_report(self, X, y)

    def predict_batches(
        self,
        X: Data,
        *,
        keep: Sequence[str] = (),
        probabilities: bool = False,
        threshold: float | None = None,
        level: float | None = None,
        quantiles: ArrayLike | None = None,
        reasons: int = 0,
    ) -> Iterator[pa.RecordBatch]:
        """Predict on data of any size, in constant memory.

        After the last batch, an `inspection.InputWarning` tells of any gross change in an important column.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.
        keep : list of str, optional
            Columns of `X` to pass through. Those of a CSV file that are no features stay text.
        probabilities : bool, default=False
            Whether a classifier adds a column "probability_<class>" for each class.
        threshold : float, optional
            The probability from which the second of two classes is predicted.
        level : float, optional
            Adds the "lower" and "upper" of `predict_interval`, or an "in_set_<class>" for each class.
        quantiles : float or list of float, optional
            A quantile forest adds a column such as "quantile_0.9" for each.
        reasons : int, default=0
            Adds the names of each row's strongest columns as "reason_1" and so on, and their SHAP values as
            "shap_1". They explain the second of two classes, and the predicted one of more.

        Returns
        -------
        iterator of pyarrow.RecordBatch
            The kept columns and "prediction", in row order. With many outputs, each output's name
            follows "prediction" and "probability".
        """
        from fastforest.inspection.reasons import reason_maker  # inspection is built on the estimators

        model = self.model_
        asked = Asked(probabilities, threshold, level, quantiles, reason_maker(model, reasons))
        return prediction_batches(model, X, keep, asked, watches=True)

    def apply(self, X: Data) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators)
            Node numbers within each tree.
        """
        model = self.model_
        return model.leaves(model.rank(X)).astype(np.intp)


def facts_of(estimator: TreeEstimator) -> Facts:
    """Return what an estimator's `summary` tells, as plain values."""
    defaults = defaults_of(type(estimator))  # type: ignore[arg-type]
    parameters = estimator.get_params(deep=False)
    changed = {name: value for name, value in parameters.items() if repr(value) != repr(defaults[name])}
    return model_facts(estimator.model_, changed)


def chosen_forest(estimator: object) -> object:
    """Return the best estimator of a search or an automatic forest, or else the estimator itself."""
    chooses = hasattr(estimator, "param_grid") or hasattr(type(estimator), "best_estimator_")
    if chooses and not hasattr(estimator, "best_estimator_"):
        raise NotFittedError(f"This {type(estimator).__name__} instance is not fitted yet.")
    return getattr(estimator, "best_estimator_", estimator)


def fit_of(estimator: object, task: type[TaskT], wanted: str) -> Fit[TaskT]:
    """Return the present fit of a forest or a search, whose task must be of a kind that `wanted` names."""
    forest = chosen_forest(estimator)
    if not (isinstance(forest, TreeEstimator) and issubclass(forest._task_kind, task)):
        raise TypeError(f"Expected a fitted fastforest {wanted}, not {type(forest).__name__}.")
    return forest._fitted()


def supervised_fit(estimator: object) -> Fit[Supervised]:
    """Return the present fit of a forest, tree or search that has a target."""
    return fit_of(estimator, Supervised, "classifier or regressor")  # type: ignore[type-abstract]


def model_of(estimator: object) -> Model[Task]:
    """Return the present model of any forest, tree or search."""
    return fit_of(estimator, Task, "forest").model  # type: ignore[type-abstract]
