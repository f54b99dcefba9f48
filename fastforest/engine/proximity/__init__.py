"""Kernels about rows that share leaves."""
