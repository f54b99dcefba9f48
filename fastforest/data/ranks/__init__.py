"""Bins: how floats become ranks."""
