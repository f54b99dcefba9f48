"""Forests of randomised trees: random forests and extra trees."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastforest.estimators.base import BaseForest
from fastforest.estimators.classification import CLASSIFICATION_CONSTRAINTS, ForestClassifier
from fastforest.estimators.fitted import on_one_fit
from fastforest.estimators.regression import REGRESSION_CONSTRAINTS, ForestRegressor
from fastforest.training.parameters import (
    ClassForestParameters,
    RegressionForestParameters,
    with_parameters,
)
from fastforest.training.settings import FOREST_CONSTRAINTS

_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "random_state",
    "ccp_alpha",
    "monotonic_cst",
    "categorical_features",
)


class Ensemble(BaseForest):
    """A forest as a sequence of trees, each with its rows."""

    estimators_: Any

    @property
    def estimator(self) -> BaseForest:
        """An unfitted tree with the parameters of the forest's trees."""
        from fastforest.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind = DecisionTreeClassifier if isinstance(self, ForestClassifier) else DecisionTreeRegressor
        tree = kind(splitter="random" if self._cuts_at_random else "best")
        # The forest applies class weights when it draws rows, and gives each tree a seed of its own.
        shared = (tree.get_params().keys() & self.get_params().keys()) - {"class_weight", "random_state"}
        return tree.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that scikit-learn's forests hand to their trees."""
        return tuple(name for name in _TREE_PARAMETERS if name in self._get_param_names())

    @property
    def estimator_(self) -> BaseForest:
        """The same as `estimator`, once the forest is fitted."""
        self._check_fitted()
        return self.estimator

    @property
    @on_one_fit
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order and with repeats. They are drawn again on each access."""
        sampler = self._fitted_sampler()
        rows = np.arange(sampler.n_rows, dtype=np.int32)
        return [rows.repeat(sampler.counts(seed)[0].astype(np.intp)) for seed in self.tree_seeds_[:, None]]

    def __len__(self) -> int:
        self._check_fitted()
        return self.forest_.n_trees

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


@with_parameters
class RandomForestClassifier(ClassForestParameters, Ensemble, ForestClassifier):
    """A random forest that predicts classes.

    {parameters}

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them with many outputs
        The sorted labels, and their number.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag probabilities, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    {attributes}
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | CLASSIFICATION_CONSTRAINTS


@with_parameters
class RandomForestRegressor(RegressionForestParameters, Ensemble, ForestRegressor):
    """A random forest that predicts numbers.

    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag predictions, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    {attributes}
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | REGRESSION_CONSTRAINTS


@with_parameters
class ExtraTreesClassifier(ClassForestParameters, Ensemble, ForestClassifier):
    """Extremely randomised trees that predict classes: a node tries one random cut of each candidate.

    {parameters}

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them with many outputs
        The sorted labels, and their number.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag probabilities, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    {attributes}
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | CLASSIFICATION_CONSTRAINTS
    _cuts_at_random = True
    bootstrap: bool = False


@with_parameters
class ExtraTreesRegressor(RegressionForestParameters, Ensemble, ForestRegressor):
    """Extremely randomised trees that predict numbers: a node tries one random cut of each candidate.

    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag predictions, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    {attributes}
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | REGRESSION_CONSTRAINTS
    _cuts_at_random = True
    bootstrap: bool = False
