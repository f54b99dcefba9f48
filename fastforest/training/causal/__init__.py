"""Fit a causal forest: centre the outcome and the treatment, and grow honest trees on what is left."""
