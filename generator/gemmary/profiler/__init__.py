"""Verifies kernels and times them beside cuBLAS."""
