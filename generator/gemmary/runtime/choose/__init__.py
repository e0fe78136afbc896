"""Chooses a kernel, which way round it takes the problem, and how it cuts K."""
