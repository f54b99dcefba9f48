"""Forests with nothing to tune: they race a few candidates out of bag, and keep the best."""

import time
from collections.abc import Mapping
from math import inf
from numbers import Integral, Real
from operator import itemgetter
from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastforest.data.aliases import Data, Facts, PerRow
from fastforest.estimators.base import FittedAttribute
from fastforest.estimators.boosted import BoostedForest, BoostedForestClassifier, BoostedForestRegressor
from fastforest.estimators.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.estimators.search import Chooser
from fastforest.estimators.supervised import SupervisedForest
from fastforest.model.scoring import Scoring, check_scoring
from fastforest.sklearn_private import Interval
from fastforest.training.options import InputOptions
from fastforest.training.parameters import Description, check_values, parameter, with_parameters
from fastforest.training.tuning.race import Race

_Portfolio = dict[str, tuple[type[SupervisedForest], Facts]]
_BOOSTED: dict[str, Facts] = {"boosted": {}, "boosted, random cuts": {"random_cuts": True}}
_PASSED_ON = "n_jobs", "categorical_features", "time_parts", "monotonic_cst", "drop_missing_target"
_DOC = """Races forests that predict {} by their out-of-bag scores, and keeps the best.

    {{parameters}}

    Attributes
    ----------
    best_estimator_ : forest
        The winner, an ordinary estimator fitted on all the data. `predict` and `score` use it.
    best_score_ : float
        Its out-of-bag score in the race.
    leaderboard_ : dict of columns
        A row for each candidate, the best first: its "name", "score", "n_trees" and "seconds" in the race,
        and whether it was "dropped" early.
    """


@with_parameters
class AutoForest(InputOptions, Chooser):
    """What the automatic classifier and regressor share."""

    time_limit: float | None = parameter(
        default=None,
        described=Description(
            "float",
            [Interval(Real, 0, None, closed="neither"), None],
            "The seconds that the whole fit may take. The result then depends on the machine's speed.",
        ),
    )
    scoring: Scoring = parameter(
        default=None,
        described=Description(
            "str or scorer",
            [object],
            "A scorer of scikit-learn, or its name. With None, the race is by Brier score or root mean "
            "squared error, and `score` is accuracy or R².",
        ),
    )
    group_duplicates: bool | str = "auto"
    monotonic_cst: ArrayLike | Mapping[str, int] | None = None
    drop_missing_target: bool = False

    _plain: ClassVar[type[SupervisedForest]]
    _boosted: ClassVar[type[BoostedForest]]
    _default_scoring: ClassVar[str]
    _forests: ClassVar[_Portfolio]
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    leaderboard_ = FittedAttribute(itemgetter("leaderboard_"))
    feature_importances_ = FittedAttribute(lambda fit: fit["best_estimator_"].feature_importances_)

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, groups: PerRow = None) -> Self:
        """Race the candidates, and fit the best.

        Parameters
        ----------
        X, y
            As in a forest's `fit`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights for fitting and for scoring.
        groups : array-like of shape (n_rows,) or str, optional
            Rows of one group stay in or out of bag together, so that scores are those on new groups.

        Returns
        -------
        self
        """
        check_values(self)
        check_scoring(self.scoring)
        deadline = time.perf_counter() + (self.time_limit or inf)
        shared: Facts = {name: getattr(self, name) for name in _PASSED_ON}
        shared["random_state"] = self._seed()
        training, duplicates = self._rank(self._plain(**shared), (X, y, sample_weight, groups))
        training.labelled.task.check_size(training.labelled.dataset.n_rows, "fit a forest directly")
        race = Race(training, duplicates, self.scoring or self._default_scoring, deadline)
        race.run_heats({name: kind(**shared, **own) for name, (kind, own) in self._forests.items()})
        shared["group_duplicates"] = self.group_duplicates
        race.run_boosted({name: self._boosted(**shared, **own) for name, own in _BOOSTED.items()})
        race.run_final()
        best, fit, board = race.finish()
        vars(best)["fit_"] = fit
        self.fit_ = dict(best_estimator_=best, best_score_=float(board["score"][0]), leaderboard_=board)
        return self

    def _seed(self) -> int:
        """Return one seed for all candidates, so that the forests leave out the same rows."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _template(self) -> SupervisedForest:
        return self._plain()

    def _best(self) -> SupervisedForest:
        """Return the winner, on as many threads as `n_jobs` now asks for."""
        best = super()._best()
        if best.n_jobs == self.n_jobs:
            return best
        view = object.__new__(type(best))  # `copy` would encode and check the whole model
        view.__dict__ = vars(best) | {"n_jobs": self.n_jobs}
        return view

    def _n_candidates(self, fit: Facts) -> int:
        return len(fit["leaderboard_"]["name"])


@with_parameters
class AutoForestClassifier(AutoForest):  # noqa: D101
    __doc__ = _DOC.format("classes")

    _plain, _boosted = RandomForestClassifier, BoostedForestClassifier
    _default_scoring = "neg_brier_score"
    _forests: ClassVar = {
        "random forest": (RandomForestClassifier, {}),
        "extra trees": (ExtraTreesClassifier, {"bootstrap": True}),
        "random forest, large leaves": (RandomForestClassifier, {"min_samples_leaf": 5}),
    }


@with_parameters
class AutoForestRegressor(AutoForest):  # noqa: D101
    __doc__ = _DOC.format("numbers")

    _plain, _boosted = RandomForestRegressor, BoostedForestRegressor
    _default_scoring = "neg_root_mean_squared_error"
    _forests: ClassVar = {
        "random forest": (RandomForestRegressor, {}),
        "random forest, few features": (RandomForestRegressor, {"max_features": 0.35}),
        "extra trees, large leaves": (ExtraTreesRegressor, {"bootstrap": True, "min_samples_leaf": 3}),
    }
