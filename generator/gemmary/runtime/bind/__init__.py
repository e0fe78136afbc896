"""Gives launches their addresses and scalars."""
