"""Kernels: their formulas, their algebra, bandwidth rules and small dense blocks."""
