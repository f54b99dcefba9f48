"""Kernels that choose bins and turn values into ranks."""
