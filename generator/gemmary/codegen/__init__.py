"""Kernels to CUDA source."""
