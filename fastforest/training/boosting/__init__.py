"""Fit bags of boosted trees that stop themselves. `fitting` drives the others."""
