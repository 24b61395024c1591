"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore


class AutogradMethods(TensorCore):
    """Differentiation of tensors that require grad, as in `torch.autograd`."""
