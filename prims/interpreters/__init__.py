"""The ways to run an op: as NumPy code, recorded, batched or differentiated."""
