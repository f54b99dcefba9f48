"""What a fitted forest can tell."""

from fastforest.inspection.shap import Explanation, shap_values

__all__ = ["Explanation", "shap_values"]
