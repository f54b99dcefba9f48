"""Survival and causal forests beside comprisk, scikit-survival and EconML."""
