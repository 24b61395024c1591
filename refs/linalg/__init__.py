"""Norms and products of vectors, as in `torch.linalg`."""

from refs.core.namespaces import export
from refs.linalg.operators import *
from refs.products import matmul as matmul
from refs.products import vectors
from refs.reductions.norms import vector_norm as vector_norm

cross = vectors.cross_along

export(__name__, "cross", "matmul", "vector_norm")
