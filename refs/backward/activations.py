"""The backward ops of activations and of dropout. All but the last few are pointwise."""

import math
from collections.abc import Callable

from refs.backward.rule import gradient, gradients, require_floats, times_slope
from refs.core import (
    DEFAULT,
    FLOATING,
    INEXACT,
    INTEGER,
    NEVER,
    OP_MATH,
    Result,
    Tensor,
    pointwise,
    ref,
    refuse_if,
)
from refs.elementwise import exp, where
from refs.nn import functional as F
from refs.shapes import broadcast_tensors

__all__ = [
    "_prelu_kernel_backward", "elu_backward", "gelu_backward", "glu_backward",
    "hardshrink_backward", "hardsigmoid_backward", "hardswish_backward", "hardtanh_backward",
    "leaky_relu_backward", "log_sigmoid_backward", "logit_backward", "mish_backward",
    "native_dropout_backward", "rrelu_with_noise_backward", "sigmoid_backward", "silu_backward",
    "softplus_backward", "softshrink_backward", "tanh_backward", "threshold_backward",
]  # fmt: skip


def _of_gate(forward: Callable[[Tensor], Tensor], grad: Tensor, x: Tensor) -> Tensor:
    """PyTorch's slope of `x * gate(x)` multiplies an infinite `x` by 0."""
    return where(x.isinf(), math.nan, times_slope(forward, grad, x))


@pointwise(OP_MATH, dtypes=FLOATING, out=False, modes=F.gelu.op.traits.modes)
def gelu_backward(grad_output: Tensor, input: Tensor, *, approximate: str = "none") -> Tensor:
    """`grad_output` times the slope of `gelu`, which is `ndtr(x) + x * exp(-x^2 / 2) / sqrt(2 pi)`.

    With `approximate='tanh'` it is the slope of that form. An infinite `x` gives NaN.

    >>> gelu_backward(tensor([4.0, 4.0]), tensor([0.0, 20.0]))
    tensor([2., 4.])
    """
    return _of_gate(lambda x: F.gelu(x, approximate), grad_output, input)


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def silu_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """`grad_output * s * (1 + x * (1 - s))` with `s = sigmoid(x)`. An infinite `x` gives NaN.

    >>> silu_backward(tensor([4.0]), tensor([0.0]))
    tensor([2.])
    """
    return _of_gate(F.silu, grad_output, input)


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def mish_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """`grad_output * (t + x * sigmoid(x) * (1 - t^2))` with `t = tanh(log(1 + exp(x)))`.

    An infinite `x` gives NaN.

    >>> mish_backward(tensor([5.0]), tensor([0.0]))
    tensor([3.])
    """
    return _of_gate(F.mish, grad_output, input)


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def softplus_backward(grad_output: Tensor, input: Tensor, beta: float, threshold: float) -> Tensor:
    """`grad_output` where `beta * x > threshold`, else `grad_output * sigmoid(beta * x)`.

    >>> softplus_backward(tensor([4.0, 4.0]), tensor([0.0, 2.0]), 1.0, 1.0)
    tensor([2., 4.])
    """
    # The forward op divides by `beta`, which may be 0 here.
    z = input * beta
    return where(z > threshold, grad_output, grad_output * z.sigmoid())


def _require_known_side(slope: float, is_result: bool) -> None:
    message = "the sign of a result does not tell that of the input if the slope is negative."
    refuse_if(is_result and slope < 0, f"{message} Pass the input.")


@pointwise(
    OP_MATH,
    dtypes=FLOATING,
    out=False,
    check=lambda alpha, is_result: _require_known_side(alpha, is_result),
)
def elu_backward(
    grad_output: Tensor,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: Tensor,
) -> Tensor:
    """`grad_output` times the slope of `elu`, `selu` or `celu`, from its input or from its result.

    The forward op is `scale * x` where `x > 0`, else `scale * alpha * (exp(input_scale * x) - 1)`.

    >>> elu_backward(tensor([1.0, 1.0]), 3.0, 2.0, 1.0, False, tensor([0.0, 1.0]))
    tensor([6., 2.])
    """
    x, low = self_or_result, alpha * scale
    below = x + low if is_result else low * exp(where(x > 0, 0, x) * input_scale)
    return grad_output * where(x > 0, scale, input_scale * below)


@pointwise(
    OP_MATH,
    dtypes=FLOATING,
    out=False,
    check=lambda negative_slope, self_is_result: _require_known_side(
        negative_slope, self_is_result
    ),
)
def leaky_relu_backward(
    grad_output: Tensor, input: Tensor, negative_slope: float, self_is_result: bool
) -> Tensor:
    """`grad_output` where `x > 0`, else `grad_output * negative_slope`.

    `input` may be the forward op's result instead, unless the slope is negative.

    >>> leaky_relu_backward(tensor([4.0, 4.0]), tensor([0.0, 1.0]), 0.25, False)
    tensor([1., 4.])
    """
    return times_slope(lambda x: F.leaky_relu(x, negative_slope), grad_output, input)


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def hardsigmoid_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """`grad_output / 6` where `-3 < x < 3`, else 0.

    >>> hardsigmoid_backward(tensor([12.0, 12.0]), tensor([0.0, 3.0]))
    tensor([2., 0.])
    """
    return where(input.isnan(), 0, times_slope(F.hardsigmoid, grad_output, input))


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def hardswish_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """0 where `x <= -3`, `grad_output * (x / 3 + 1 / 2)` where `x < 3`, else `grad_output`.

    >>> hardswish_backward(tensor([4.0, 4.0, 4.0]), tensor([-3.0, 0.0, 3.0]))
    tensor([0., 2., 4.])
    """
    # The product rule would multiply an infinity by 0 on the flat pieces.
    return where(input <= -3, 0, where(input < 3, grad_output * ((input + 1.5) / 3), grad_output))


@pointwise(DEFAULT, dtypes=INTEGER | FLOATING, out=False, fills=["threshold"], rounding=NEVER)
def threshold_backward(grad_output: Tensor, input: Tensor, threshold: float) -> Tensor:
    """0 where `x <= threshold`, else `grad_output`. With a threshold of 0 it serves `relu`.

    >>> threshold_backward(tensor([4.0, 4.0]), tensor([0.0, 1.0]), 0)
    tensor([0., 4.])
    """
    return where(input <= threshold, 0, grad_output)


@pointwise(OP_MATH, dtypes=FLOATING, out=False, rounding=NEVER)
def hardtanh_backward(grad_output: Tensor, input: Tensor, min_val: float, max_val: float) -> Tensor:
    """0 where `x <= min_val` or `x >= max_val`, else `grad_output`.

    >>> hardtanh_backward(tensor([4.0, 4.0]), tensor([0.0, 1.0]), -1, 1)
    tensor([4., 0.])
    """
    return where((input <= min_val) | (input >= max_val), 0, grad_output)


@pointwise(OP_MATH, dtypes=FLOATING, out=False, rounding=NEVER)
def hardshrink_backward(grad_out: Tensor, input: Tensor, lambd: float) -> Tensor:
    """0 where `|x| <= lambd`, else `grad_out`.

    >>> hardshrink_backward(tensor([4.0, 4.0]), tensor([0.5, 1.0]), 0.5)
    tensor([0., 4.])
    """
    return times_slope(lambda x: F.hardshrink(x, lambd), grad_out, input)


@pointwise(OP_MATH, dtypes=FLOATING, out=False, rounding=NEVER)
def softshrink_backward(grad_output: Tensor, input: Tensor, lambd: float) -> Tensor:
    """0 where `|x| <= lambd`, else `grad_output`.

    >>> softshrink_backward(tensor([4.0, 4.0]), tensor([0.5, 1.0]), 0.5)
    tensor([0., 4.])
    """
    return hardshrink_backward(grad_output, input, lambd)


@pointwise(OP_MATH, dtypes=INEXACT, out=False)
def sigmoid_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """`grad_output * conj(y * (1 - y))`, where `y` is the `output` of `sigmoid`.

    >>> sigmoid_backward(tensor([4.0]), tensor([0.5]))
    tensor([1.])
    """
    return grad_output * ((1 - output) * output).conj_physical()


@pointwise(OP_MATH, dtypes=INEXACT, out=False)
def tanh_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """`grad_output * conj(1 - y^2)`, where `y` is the `output` of `tanh`.

    >>> tanh_backward(tensor([4.0]), tensor([0.5]))
    tensor([3.])
    """
    return grad_output * ((1 - output) * (1 + output)).conj_physical()


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def logit_backward(grad_output: Tensor, input: Tensor, eps: float | None = None) -> Tensor:
    """`grad_output / (x * (1 - x))`. It is 0 outside `[eps, 1 - eps]`.

    Without `eps`, or with a negative one, it is NaN outside `[0, 1]`.

    >>> logit_backward(tensor([1.0, 1.0]), tensor([0.5, 0.1]), 0.25)
    tensor([4., 0.])
    """
    slope = grad_output / (input * (1 - input))
    unclamped = where((input < 0) | (input > 1), math.nan, slope)
    if eps is None:
        return unclamped
    return where(eps < 0, unclamped, where((input < eps) | (input > 1 - eps), 0, slope))


@ref()
def log_sigmoid_backward(grad_output: Tensor, input: Tensor, buffer: Tensor) -> Tensor:
    """`grad_output * sigmoid(-x)`. The `buffer`, `exp(-|x|)` or empty, is not needed.

    >>> log_sigmoid_backward(tensor([4.0]), tensor([0.0]), tensor([1.0]))
    tensor([2.])
    """
    return gradient(F.logsigmoid, *broadcast_tensors(grad_output, input))


@ref()
def glu_backward(grad_output: Tensor, input: Tensor, dim: int) -> Tensor:
    """The gradient of `glu`: `g * s` and then `g * a * s * (1 - s)` along `dim`.

    There `a` and `b` are the halves of `input`, `s` is `sigmoid(b)` and `g` is `grad_output`.

    >>> glu_backward(tensor([4.0]), tensor([3.0, 0.0]), 0)
    tensor([2., 3.])
    """
    return gradient(lambda x: F.glu(x, dim), grad_output, input)


@ref()
def _prelu_kernel_backward(
    grad_output: Tensor, input: Tensor, weight: Tensor
) -> tuple[Tensor, ...]:
    """The gradients of `where(x > 0, x, weight * x)` in `x` and in `weight`.

    All three tensors broadcast, and both results have their common shape: nothing is summed.

    >>> _prelu_kernel_backward(tensor([4.0, 4.0]), tensor([-2.0, 2.0]), tensor(0.25))
    (tensor([1., 4.]), tensor([-8.,  0.]))
    """
    require_floats(input)
    operands = broadcast_tensors(grad_output, input, weight)
    return gradients(lambda x, w: where(x > 0, x, w * where(x > 0, 0, x)), *operands)


@ref()
def rrelu_with_noise_backward(
    grad_output: Tensor,
    input: Tensor,
    noise: Tensor,
    lower: float,
    upper: float,
    training: bool,
    self_is_result: bool,
) -> Tensor:
    """In `training`, `grad_output * noise`, where `noise` holds the slope that each element got.

    Otherwise it is `leaky_relu_backward` with a slope of `(lower + upper) / 2`.

    >>> rrelu_with_noise_backward(tensor([4.0]), tensor([-1.0]), tensor([0.25]), 0, 1, True, False)
    tensor([1.])
    """
    if training:
        return grad_output * noise
    return leaky_relu_backward(grad_output, input, (lower + upper) / 2, self_is_result)


@ref(result=Result.STRIDED)
def native_dropout_backward(grad_output: Tensor, mask: Tensor, scale: float) -> Tensor:
    """`grad_output * mask * scale`, where `mask` is true for the elements that dropout kept.

    >>> native_dropout_backward(tensor([3.0, 3.0]), tensor([True, False]), 2.0)
    tensor([6., 0.])
    """
    return grad_output * mask * float(scale)
