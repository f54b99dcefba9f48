"""Fit the forests that have no target."""
