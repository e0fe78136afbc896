"""Reads a quantised layer from another library's checkpoint."""

from gemmary.runtime.checkpoints.methods import read_layer

__all__ = ["read_layer"]
