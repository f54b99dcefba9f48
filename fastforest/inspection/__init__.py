"""What a fitted forest can tell."""

from fastforest.inspection.curves import OOBCurve, oob_curve
from fastforest.inspection.dependence import Dependence, partial_dependence
from fastforest.inspection.inputs import InputCheck, check_input
from fastforest.inspection.permutation import permutation_importance
from fastforest.inspection.proximities import outlier_scores, proximity
from fastforest.inspection.shap import Explanation, shap_values
from fastforest.model.decisions.drift import InputWarning

__all__ = [
    "Dependence",
    "Explanation",
    "InputCheck",
    "InputWarning",
    "OOBCurve",
    "check_input",
    "oob_curve",
    "outlier_scores",
    "partial_dependence",
    "permutation_importance",
    "proximity",
    "shap_values",
]
