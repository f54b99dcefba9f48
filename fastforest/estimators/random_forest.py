"""Forests of randomised trees: random forests and extra trees."""

from typing import ClassVar

from fastforest.estimators.classification import CLASSIFICATION_CONSTRAINTS, ForestClassifier
from fastforest.estimators.parameters import FOREST_CONSTRAINTS
from fastforest.estimators.regression import REGRESSION_CONSTRAINTS, ForestRegressor
from fastforest.estimators.signatures import (
    ClassForestParameters,
    RegressionForestParameters,
    with_parameters,
)


@with_parameters
class RandomForestClassifier(ClassForestParameters, ForestClassifier):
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
class RandomForestRegressor(RegressionForestParameters, ForestRegressor):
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
class ExtraTreesClassifier(ClassForestParameters, ForestClassifier):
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
class ExtraTreesRegressor(RegressionForestParameters, ForestRegressor):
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
