"""Decompositions of operators: a table of them, lowering by it, an oracle, and a compiler."""
