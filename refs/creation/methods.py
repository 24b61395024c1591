"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class CreationMethods(TensorCore):
    """Making tensors, and converting them."""
