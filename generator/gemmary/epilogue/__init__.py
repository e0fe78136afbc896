"""The expression language: one tree, printed as CUDA, NumPy and MathML."""
