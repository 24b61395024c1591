"""Differentiation of tensors that require grad, as in `torch.autograd`."""

from refs.core.namespaces import export

export(__name__)
