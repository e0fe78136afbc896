"""Packs a bundle, with a private copy of the runtime, as a wheel."""
