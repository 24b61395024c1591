"""Differentiation of tensors that require grad, `torch.autograd`."""

from refs.autograd import forward_ad
from refs.autograd.differences import gradcheck
from refs.autograd.function import Function
from refs.autograd.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from refs.autograd.reverse import backward, grad

__all__ = [
    "Function", "backward", "enable_grad", "forward_ad", "grad", "gradcheck", "inference_mode",
    "no_grad", "set_grad_enabled",
]  # fmt: skip
