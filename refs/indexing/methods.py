"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class IndexingMethods(TensorCore):
    """Reading and writing by index."""
