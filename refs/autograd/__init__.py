"""Differentiation of tensors that require grad, as in `torch.autograd`."""

from refs.autograd import forward_ad as forward_ad
from refs.autograd.differences import *
from refs.autograd.function import *
from refs.autograd.modes import enable_grad as enable_grad
from refs.autograd.modes import inference_mode as inference_mode
from refs.autograd.modes import no_grad as no_grad
from refs.autograd.modes import set_grad_enabled as set_grad_enabled
from refs.autograd.reverse import *
from refs.core.namespaces import export

export(__name__, "forward_ad")
