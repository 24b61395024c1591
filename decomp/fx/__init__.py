"""Back into PyTorch: graphs as FX modules, as decompositions, and as a back end of its compiler."""

from decomp.fx import module

__all__ = ["module"]
