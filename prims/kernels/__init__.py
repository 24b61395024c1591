"""The NumPy kernels of the prims. They take checked operands, and run with warnings off."""
