"""The activations that are also methods of Tensor."""

from refs.core.handle import TensorCore
from refs.nn.functional import rectifiers


class ActivationMethods(TensorCore):
    """Pointwise activations."""

    relu = rectifiers.relu
    relu_ = rectifiers.relu_
    prelu = rectifiers.prelu
    hardshrink = rectifiers.hardshrink
