"""Choose a forest's parameters by their out-of-bag scores."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastforest.estimators.base import BaseForest, Training
from fastforest.estimators.labelled import read_labelled
from fastforest.estimators.snapshot import this_fit
from fastforest.io.checks import require
from fastforest.io.model_file import SaveMixin
from fastforest.model.labelled_rows import means_of
from fastforest.model.scoring import check_scoring, score_means
from fastforest.training.settings import forest_seed
from fastforest.training.tuning.duplicate_rows import find_twins
from fastforest.training.tuning.grid import Results, checked_forest, encoded_for, find_families


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(search.estimator, method)


def _reading(forest: Any) -> str:
    """Return a key for the parameters that decide how the data is read."""
    categories = np.array(forest.categorical_features, object).tolist()
    return repr((categories, bool(forest.time_parts), bool(forest.drop_missing_target)))


class _Ranked(NamedTuple):
    reading: str
    training: Training
    twins: np.ndarray | None


class OOBSearch(SaveMixin, MetaEstimatorMixin, BaseEstimator):
    """Search a grid of parameters, scoring each forest on the rows that its trees left out.

    The data is binned once, and all values of `n_estimators` and `max_depth` are read off one forest.

    Parameters
    ----------
    estimator : forest
        A fastforest classifier or regressor with ``bootstrap=True``. It is not changed.
    param_grid : dict or list of dicts
        The values to try for each parameter, as ``GridSearchCV`` takes them.
    scoring : str or scorer, optional
        A scorer of scikit-learn, or its name. The default is accuracy or R².
    group_duplicates : "auto" or bool, default="auto"
        Whether rows with identical features stay in or out of bag together. "auto" is True, unless the
        columns have so few values that most rows repeat by chance, as new rows then will.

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
    """

    _parameter_constraints: ClassVar = {
        "estimator": "no_validation",
        "param_grid": [dict, list],
        "scoring": "no_validation",
        "group_duplicates": ["boolean", StrOptions({"auto"})],
    }

    def __init__(
        self, estimator: Any, param_grid: Any, *, scoring: Any = None, group_duplicates: bool | str = "auto"
    ) -> None:
        self.estimator, self.param_grid = estimator, param_grid
        self.scoring, self.group_duplicates = scoring, group_duplicates

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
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
            results.add(family, ranked.training, ranked.twins)
        table = results.table()
        best = int(table["rank_test_score"].argmin())
        if np.isnan(table["mean_test_score"][best]):
            n_rows = ranked.training.dataset.n_rows  # type: ignore[union-attr]
            raise ValueError(
                f"No candidate has a score: too few rows are out of bag (n_samples={n_rows}). "
                "A search needs several distinct rows or groups."
            )
        forest = checked_forest(self.estimator, candidates[best])
        training = self._ranked(forest, data, ranked).training
        if forest._has_weight(training.dataset.y) is None:
            forest._fit_training(encoded_for(forest, training))
        else:  # a class without weight has no say in the bins
            forest.fit(*data)
        self.__dict__.update(
            cv_results_=table,
            best_index_=best,
            best_params_=candidates[best],
            best_score_=float(table["mean_test_score"][best]),
            best_estimator_=forest,
            n_forests_=len(families),
        )
        return self

    def _candidates(self) -> list[dict[str, Any]]:
        self._validate_params()
        check_scoring(self.scoring)
        if not isinstance(self.estimator, BaseForest):
            raise TypeError(
                f"OOBSearch takes a fastforest classifier or regressor, not {type(self.estimator)}. "
                "GridSearchCV takes any estimator."
            )
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid is empty: it has no candidate.")
        return candidates

    def _ranked(self, forest: Any, data: tuple[Any, ...], last: _Ranked | None) -> _Ranked:
        """Return the data as a forest reads it, which is `last` if that was read in the same way."""
        if last is not None and last.reading == _reading(forest):
            return last
        reader = clone(forest)
        if hasattr(reader, "class_weight"):
            reader.class_weight = None  # every candidate is scored on the same rows
        training, twins = reader._prepare(*data), None
        if self.group_duplicates:
            twins = find_twins(
                training.ranks, training.dataset.sample_weight, self.group_duplicates == "auto"
            )
        return _Ranked(_reading(forest), training, twins)

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_  # type: ignore[attr-defined]

    def _check_loaded(self) -> None:
        require(isinstance(self._best(), BaseForest), "best_estimator_")

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        """Call `predict` of the best estimator, with any `options` that it takes."""
        return self._best().predict(X, **options)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Call `predict_proba` of the best estimator."""
        return self._best().predict_proba(X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Any:
        """Call `predict_log_proba` of the best estimator."""
        return self._best().predict_log_proba(X)

    def predict_batches(
        self, X: Any, *, keep: Sequence[str] = (), probabilities: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Call `predict_batches` of the best estimator."""
        return self._best().predict_batches(X, keep=keep, probabilities=probabilities)

    def summary(self) -> str:
        """Describe the search in a line, and then its best estimator."""
        search = this_fit(self)
        best, n_candidates = search._best(), len(vars(search)["cv_results_"]["params"])
        heading = f"The best of {n_candidates:,} candidates, which scored {vars(search)['best_score_']:.4f}:"
        return f"{heading}\n{best.summary()}"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the best estimator with `scoring`. `y` and `sample_weight` may name columns of `X`."""
        best = this_fit(self._best())
        ranks, truth = read_labelled(best, X, y, sample_weight)
        return score_means(truth, means_of(best, ranks), self.scoring)

    @property
    def classes_(self) -> Any:
        """The labels of a classifier."""
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen at fit."""
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen at fit, if they had any."""
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return deepcopy(get_tags(self.estimator))
