"""Evaluating the formula of a pointwise op on the arguments of a call."""
