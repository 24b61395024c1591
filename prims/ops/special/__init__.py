"""The special functions. Each is one record: its kernel, its slope and its definition in mpmath.

A kernel is SciPy's, replaced on the intervals where that loses over 4 ULP, and computes in float64,
since SciPy's float32 loops lose digits too. SciPy is imported on first use, and mpmath and SymPy
never: whoever needs a definition passes them in.
"""
