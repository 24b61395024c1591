"""The exact value of an op that has no formula, found by running its prims on intervals."""
