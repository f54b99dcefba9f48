"""Grow a chain of trees, each on what the ones before got wrong. `chain` drives the others."""
