"""The oracle: what an op must give, and how far a candidate is from it."""
