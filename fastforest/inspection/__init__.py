"""What a fitted forest can tell."""

from fastforest.inspection.curves import OOBCurve, oob_curve
from fastforest.inspection.permutation import permutation_importance
from fastforest.inspection.proximities import outlier_scores, proximity
from fastforest.inspection.shap import Explanation, shap_values

__all__ = [
    "Explanation",
    "OOBCurve",
    "oob_curve",
    "outlier_scores",
    "permutation_importance",
    "proximity",
    "shap_values",
]
