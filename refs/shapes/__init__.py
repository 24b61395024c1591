"""Views, and operators that rearrange or join tensors."""

from refs.core.namespaces import export

export(__name__)
