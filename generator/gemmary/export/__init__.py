"""Turns a bundle into something that runs without gemmary: a wheel, or a C library."""
