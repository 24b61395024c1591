"""The passes over a graph, and the one way to run it on NumPy."""
