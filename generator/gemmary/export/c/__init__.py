"""Prints a bundle's launches as C."""
