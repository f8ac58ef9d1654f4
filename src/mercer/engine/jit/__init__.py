"""A kernel's formula as machine code, through Numba."""
