"""Comparing a pointwise decomposition with its formula over the reals. This loads SymPy."""
