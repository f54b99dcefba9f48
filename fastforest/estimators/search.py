"""Choose a forest's parameters by their out-of-bag scores."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from fastforest.data.aliases import Data, Facts, Json, PerRow
from fastforest.estimators.base import Estimator, FittedAttribute
from fastforest.estimators.supervised import SupervisedForest
from fastforest.model.labelled_rows import read_with_target, truth_of
from fastforest.model.scoring import Scoring, check_scoring, score_values
from fastforest.training.boosting.options import BoostedOptions
from fastforest.training.class_weights import rows_with_weight
from fastforest.training.duplicate_rows import find_duplicates
from fastforest.training.fitting import Training, fit_forest, rank
from fastforest.training.labelled import label, read_rows
from fastforest.training.options import Options
from fastforest.training.parameters import Description, check_values, parameter, with_parameters
from fastforest.training.settings import forest_seed
from fastforest.training.tuning.grid import Results, best_of, checked_forest, find_families, relabelled

_FitData = tuple[Data, PerRow, PerRow, PerRow]

if TYPE_CHECKING:
    from fastforest.report.page import Report


def _estimator_has(method: str) -> Callable[["Chooser"], bool]:
    return lambda chooser: hasattr(chooser._template(), method)


def _reading(forest: Options) -> str:
    """Return a key for the parameters that decide how the data is read."""
    categories = np.array(forest.categorical_features, object).tolist()
    return repr((categories, bool(forest.time_parts), bool(forest.drop_missing_target)))


class _Ranked(NamedTuple):
    reading: str
    training: Training
    duplicates: np.ndarray | None


class Chooser(Estimator[Facts]):
    """An estimator that chooses a forest out of bag, and then answers with it."""

    scoring: Scoring
    group_duplicates: bool | str

    best_score_ = FittedAttribute(itemgetter("best_score_"))
    best_estimator_ = FittedAttribute(itemgetter("best_estimator_"))
    classes_ = FittedAttribute(lambda fit: fit["best_estimator_"].classes_)
    n_features_in_ = FittedAttribute(lambda fit: fit["best_estimator_"].n_features_in_)
    feature_names_in_ = FittedAttribute(lambda fit: fit["best_estimator_"].feature_names_in_)

    def _template(self) -> SupervisedForest:
        """Return an unfitted forest with the methods and tags of any that may be chosen."""
        raise NotImplementedError

    def _n_candidates(self, fit: Facts) -> int:
        raise NotImplementedError

    def _rank(self, reader: Options, data: _FitData) -> tuple[Training, np.ndarray | None]:
        """Return the data as a forest ranks it, and the duplicates that stay in or out of bag together."""
        training = rank(reader, label(reader, read_rows(reader, *data)))
        weights = training.labelled.dataset.sample_weight
        return training, find_duplicates(training.held_ranks, weights, self.group_duplicates)

    def _best(self) -> SupervisedForest:
        return self._fitted()["best_estimator_"]

    def _suits(self, fit: object) -> bool:
        best = fit.get("best_estimator_") if isinstance(fit, dict) else None
        return isinstance(best, SupervisedForest) and best.__sklearn_is_fitted__()

    def predict(self, X: Data, **options: object) -> np.ndarray:
        """Call `predict` of the best estimator, with any `options` that it takes."""
        return self._best().predict(X, **options)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> np.ndarray | list[np.ndarray]:
        """Call `predict_proba` of the best estimator."""
        return self._best().predict_proba(X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Data) -> np.ndarray | list[np.ndarray]:
        """Call `predict_log_proba` of the best estimator."""
        return self._best().predict_log_proba(X)

    @available_if(_estimator_has("predict_interval"))
    def predict_interval(self, X: Data, level: float = 0.9) -> np.ndarray:
        """Call `predict_interval` of the best estimator."""
        return self._best().predict_interval(X, level)

    @available_if(_estimator_has("predict_set"))
    def predict_set(self, X: Data, level: float = 0.9) -> np.ndarray | list[np.ndarray]:
        """Call `predict_set` of the best estimator."""
        return self._best().predict_set(X, level)

    def predict_batches(self, X: Data, **options: Json) -> Iterator[pa.RecordBatch]:
        """Call `predict_batches` of the best estimator, with any `options` that it takes."""
        return self._best().predict_batches(X, **options)

    def report(self, X: Data, y: PerRow = None) -> "Report":
        """Call `report` of the best estimator."""
        return self._best().report(X, y)

    def summary(self) -> str:
        """Describe the choice in a line, and then its best estimator."""
        fit = self._fitted()
        heading = (
            f"The best of {self._n_candidates(fit):,} candidates, which scored {fit['best_score_']:.4f}:"
        )
        return f"{heading}\n{fit['best_estimator_'].summary()}"

    def score(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> float:
        """Score the best estimator with `scoring`. `y` and `sample_weight` may name columns of `X`."""
        best = self._best()
        model = best.model_
        ranks, y, weights = read_with_target(model, X, y, sample_weight, best.drop_missing_target)
        return score_values(
            model.task, truth_of(model.task, y, weights), model.values_of_ranks(ranks), self.scoring
        )

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self._template()))


@with_parameters
class OOBSearch(MetaEstimatorMixin, Chooser):
    """Search a grid of parameters, scoring each forest on the rows that its trees left out.

    The data is binned once, and all values of `n_estimators` and `max_depth` are read off one forest.

    {parameters}

    Attributes
    ----------
    best_params_ : dict
        The candidate with the highest score; of equals, the first.
    best_score_ : float
        Its out-of-bag score.
    best_index_ : int
        Its place in `cv_results_`.
    best_estimator_ : forest
        The estimator with those parameters, fitted on all the data. `predict` and `score` use it.
    cv_results_ : dict of arrays
        A row for each candidate, with the columns of ``GridSearchCV``.
    n_forests_ : int
        How many forests were grown to score the candidates.
    event_times_ : ndarray
        Those of the best estimator, if it is a survival forest.
    """

    estimator: SupervisedForest = parameter(
        described=Description(
            "forest", [object], "A fastforest forest with ``bootstrap=True``. It is not changed."
        ),
        kw_only=False,
    )
    param_grid: Facts | list[Facts] = parameter(
        described=Description(
            "dict or list of dicts",
            [dict, list],
            "The values to try for each parameter, as ``GridSearchCV`` takes them.",
        ),
        kw_only=False,
    )
    scoring: Scoring = None
    group_duplicates: bool | str = "auto"

    best_params_ = FittedAttribute(itemgetter("best_params_"))
    best_index_ = FittedAttribute(itemgetter("best_index_"))
    cv_results_ = FittedAttribute(itemgetter("cv_results_"))
    n_forests_ = FittedAttribute(itemgetter("n_forests_"))
    event_times_ = FittedAttribute(lambda fit: fit["best_estimator_"].event_times_)

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, groups: PerRow = None) -> Self:
        """Score every candidate, and fit the best.

        Parameters
        ----------
        X, y
            As in the estimator's `fit`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights for fitting and for scoring.
        groups : array-like of shape (n_rows,) or str, optional
            Rows of one group stay in or out of bag together, so that scores are those on new groups.

        Returns
        -------
        self
        """
        candidates, data = self._candidates(), (X, y, sample_weight, groups)
        families = find_families(self.estimator, candidates)
        results, ranked = Results(candidates, self.scoring, forest_seed(None)), None
        for family in sorted(families, key=lambda family: _reading(family.forest)):
            ranked = self._ranked(family.forest, data, ranked)
            results.add(family, ranked.training, ranked.duplicates)
        table = results.table()
        best = best_of(table["mean_test_score"], ranked.training.labelled.dataset.n_rows)  # type: ignore[union-attr]
        forest: SupervisedForest = checked_forest(self.estimator, candidates[best])  # type: ignore[assignment]
        training = self._ranked(forest, data, ranked).training
        if rows_with_weight(forest.class_weight, training.labelled.dataset.y) is None:
            forest.fit_ = fit_forest(forest, relabelled(forest, training))
        else:  # a class without weight has no say in the bins
            forest.fit(*data)
        self.fit_ = dict(
            cv_results_=table,
            best_index_=best,
            best_params_=candidates[best],
            best_score_=float(table["mean_test_score"][best]),
            best_estimator_=forest,
            n_forests_=len(families),
        )
        return self

    @available_if(_estimator_has("predict_survival_function"))
    def predict_survival_function(self, X: Data, times: ArrayLike) -> np.ndarray:
        """Call `predict_survival_function` of the best estimator."""
        return self._best().predict_survival_function(X, times)

    @available_if(_estimator_has("predict_cumulative_hazard_function"))
    def predict_cumulative_hazard_function(self, X: Data, times: ArrayLike) -> np.ndarray:
        """Call `predict_cumulative_hazard_function` of the best estimator."""
        return self._best().predict_cumulative_hazard_function(X, times)

    @available_if(_estimator_has("predict_median_time"))
    def predict_median_time(self, X: Data) -> np.ndarray:
        """Call `predict_median_time` of the best estimator."""
        return self._best().predict_median_time(X)

    @available_if(_estimator_has("integrated_brier_score"))
    def integrated_brier_score(self, X: Data, y: PerRow, times: ArrayLike | None = None) -> float:
        """Call `integrated_brier_score` of the best estimator."""
        return self._best().integrated_brier_score(X, y, times)

    def _candidates(self) -> list[Facts]:
        check_values(self)
        check_scoring(self.scoring)
        if not isinstance(self.estimator, SupervisedForest) or isinstance(self.estimator, BoostedOptions):
            raise TypeError(
                f"OOBSearch takes a fastforest forest of independent trees, not {type(self.estimator)}. "
                "GridSearchCV takes any estimator."
            )
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid is empty: it has no candidate.")
        return candidates

    def _ranked(self, forest: Options, data: _FitData, last: _Ranked | None) -> _Ranked:
        """Return the data as a forest reads it, which is `last` if that was read in the same way."""
        if last is not None and last.reading == _reading(forest):
            return last
        reader = clone(forest)
        reader.class_weight = None  # every candidate is scored on the same rows
        return _Ranked(_reading(forest), *self._rank(reader, data))

    def _template(self) -> SupervisedForest:
        return self.estimator

    def _n_candidates(self, fit: Facts) -> int:
        return len(fit["cv_results_"]["params"])
