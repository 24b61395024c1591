"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class ProductMethods(TensorCore):
    """Matrix and tensor products."""
