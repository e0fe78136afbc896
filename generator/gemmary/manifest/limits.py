"""What is too big to be a manifest, which is checked before it is expanded, or to report."""

MOST_BYTES = 2**21
MOST_DEPTH = 32
MOST_VALUES = 150_000
"""With each alias counted as all that it stands for."""
MOST_COMBINATIONS = 50_000
"""Of variants and kernel entries, in all the manifests together."""
MOST_NAMES = {"inputs": 16, "let": 64, "outputs": 24}
"""In one epilogue."""
MOST_REMEDIES = 100
"""Later mistakes get no search for a kernel entry that would work."""
