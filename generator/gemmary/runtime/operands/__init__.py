"""Reads a call's arguments, checks them, and states the problem that they pose."""
