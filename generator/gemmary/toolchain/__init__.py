"""CUDA source to binaries, cached by content."""
