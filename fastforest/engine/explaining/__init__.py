"""Kernels that credit features with predictions."""
