"""Calls that torch or JAX must see, and not only lend arrays to."""
