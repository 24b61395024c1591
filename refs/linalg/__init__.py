"""Norms and products of vectors, as in `torch.linalg`."""

from refs.core.namespaces import export

export(__name__)
