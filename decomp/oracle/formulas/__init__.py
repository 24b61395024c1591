"""The definition of each pointwise op in SymPy, and its evaluation. Importing this loads SymPy."""
