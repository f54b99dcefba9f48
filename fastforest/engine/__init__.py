"""Numba kernels and the node table: arrays in, arrays out."""
