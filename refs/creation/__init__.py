"""Making tensors, and converting them."""

from refs.core.namespaces import export

export(__name__)
