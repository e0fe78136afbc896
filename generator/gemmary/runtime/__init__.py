"""Checks a call, chooses a kernel and launches it."""
