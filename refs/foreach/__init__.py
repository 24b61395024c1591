"""Operators on lists of tensors."""

from refs.core.namespaces import export

export(__name__)
