"""Interval arithmetic on arrays, in hardware floats or in mpmath, that follows IEEE 754's edges."""
