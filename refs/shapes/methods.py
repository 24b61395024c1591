"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class ShapeMethods(TensorCore):
    """Views, and operators that rearrange or join tensors."""
