"""Numba kernels for small multilayer perceptrons and their losses."""
