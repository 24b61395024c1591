"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class SamplingMethods(TensorCore):
    """Random operators."""
