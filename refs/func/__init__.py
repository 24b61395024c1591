"""Transforms of functions, as in `torch.func`."""

from refs.core.namespaces import export

export(__name__)
