"""Pictures of forests. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from fastforest.plot.effects import decision_surface, partial_dependence
from fastforest.plot.judging import calibration, lift, precision_recall, residuals, roc
from fastforest.plot.scores import confusion_matrix, importances, oob_curve, search_results
from fastforest.plot.survival import survival_curves
from fastforest.plot.trees import tree
from fastforest.plot.uplift import uplift_curve
from fastforest.plot.view import embedding
from fastforest.plot.waterfall import shap_waterfall

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_surface",
    "embedding",
    "importances",
    "lift",
    "oob_curve",
    "partial_dependence",
    "precision_recall",
    "residuals",
    "roc",
    "search_results",
    "shap_waterfall",
    "survival_curves",
    "tree",
    "uplift_curve",
]
