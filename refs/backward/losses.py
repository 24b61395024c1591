"""The backward ops of losses and distances."""

import functools
import math
from collections.abc import Callable, Sequence

from refs.backward.rule import gradient, require_floats, require_shape
from refs.core import Tensor, cast, ref, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.elementwise import where
from refs.nn import functional as F
from refs.nn.functional.loss_reduction import REDUCTIONS
from refs.products import cdist as distances
from refs.shapes import broadcast_tensors

__all__ = [
    "_cdist_backward", "_ctc_loss_backward", "_pdist_backward", "binary_cross_entropy_backward",
    "huber_loss_backward", "mse_loss_backward", "multi_margin_loss_backward",
    "multilabel_margin_loss_backward", "nll_loss2d_backward", "nll_loss_backward",
    "smooth_l1_loss_backward", "soft_margin_loss_backward",
]  # fmt: skip

_NUMBERED = """
`reduction` is a number: 0 for 'none', 1 for 'mean' and 2 for 'sum'. `grad_output` is the gradient
of the loss, so it has an element for each term with 'none', and is otherwise 0-d.
"""

_TERMWISE = """
For the mean, the result is divided by the number of elements of `input`. The three tensors
broadcast, and `grad_output` and the result have the floating dtype of `input`.
"""

_OF_CLASSES = """
The result has the shape of `input`, whose values are not read. It is `-grad_output * weight[y]` at
each target's class `y`, and 0 at every other class and for a target of `ignore_index`. For the
mean, it is divided by `total_weight`, the sum of the targets' weights that the forward op saved.
"""

_NORM_SLOPE = """
The slope of a distance `r` in the difference `d` of one coordinate is
`sign(d) * (|d| / r) ** (p - 1)`. It is 0 where `d` is 0, and for a `p` of 0. For an infinite `p`,
the coordinates with the greatest `|d|` share `sign(d)` evenly, and the rest get 0.
"""

_NONE, _MEAN, _SUM = _CODES = tuple(range(len(REDUCTIONS)))
_reducing = ref(modes={"reduction": _CODES}, notes=_NUMBERED)
_elementwise = ref(modes={"reduction": _CODES}, notes=_NUMBERED + _TERMWISE)


def _termwise(
    loss: Callable[..., Tensor], grad: Tensor, input: Tensor, target: Tensor, reduction: int
) -> Tensor:
    """The gradient of a loss with one term for each element. All three tensors broadcast."""
    require_floats(input)
    count = math.prod(input.shape) if reduction == _MEAN else 1
    grad, input, target = broadcast_tensors(grad, input, target)
    return gradient(lambda x: loss(x, cast(target, x.dtype), reduction="none") / count, grad, input)


@_elementwise
def mse_loss_backward(grad_output: Tensor, input: Tensor, target: Tensor, reduction: int) -> Tensor:
    """The gradient of `mse_loss` in its input.

    It is `grad_output * 2 * (input - target)`.

    >>> mse_loss_backward(tensor(1.0), tensor([3.0, 5.0]), tensor([1.0, 1.0]), 1)
    tensor([2., 4.])
    """
    return _termwise(F.mse_loss, grad_output, input, target, reduction)


def _absolute_error(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    """The terms of `l1_loss`, with the slopes of ATen's smooth L1 kernel: -1 at 0, NaN at NaN."""
    error = input - target
    return error * where(error > 0, 1, where(error <= 0, -1, error.detach()))


@_elementwise
def smooth_l1_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    """The gradient of `smooth_l1_loss` in its input.

    It is `grad_output * clamp((input - target) / beta, -1, 1)`. With a `beta` of 0, the clamp is 1
    where `input > target` and -1 where `input <= target`.

    >>> smooth_l1_loss_backward(tensor(4.0), tensor([1.0, -5.0]), tensor([0.0, 0.0]), 2, 2.0)
    tensor([ 2., -4.])
    """
    loss = functools.partial(F.smooth_l1_loss, beta=beta) if beta != 0 else _absolute_error
    return _termwise(loss, grad_output, input, target, reduction)


@_elementwise
def huber_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int, delta: float
) -> Tensor:
    """The gradient of `huber_loss` in its input.

    It is `grad_output * clamp(input - target, -delta, delta)`.

    >>> huber_loss_backward(tensor(4.0), tensor([1.0, -5.0]), tensor([0.0, 0.0]), 2, 2.0)
    tensor([ 4., -8.])
    """
    loss = functools.partial(F.huber_loss, delta=delta)
    return _termwise(loss, grad_output, input, target, reduction)


@_elementwise
def soft_margin_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int
) -> Tensor:
    """The gradient of `soft_margin_loss` in its input.

    It is `-grad_output * target * sigmoid(-target * input)`.

    >>> soft_margin_loss_backward(tensor(4.0), tensor([0.0, 0.0]), tensor([1.0, -1.0]), 2)
    tensor([-2.,  2.])
    """
    return _termwise(F.soft_margin_loss, grad_output, input, target, reduction)


@_reducing
def multi_margin_loss_backward(
    grad_output: Tensor,
    input: Tensor,
    target: Tensor,
    p: int,
    margin: float,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    """The gradient of `multi_margin_loss` in its input.

    In a row `x` with the target `y`, each other class `c` for which `z = margin - x[y] + x[c]` is
    positive gets `grad_output * weight[y] * p * z ** (p - 1) / C`, and the rest get 0. Class `y`
    gets minus their sum. For the mean, all is divided by the number of rows.

    >>> multi_margin_loss_backward(tensor(2.0), zeros(1, 2), tensor([0]), 1, 1.0)
    tensor([[-1.,  1.]])
    """
    require_floats(input, weight)
    options = p, margin, None if weight is None else widened(weight)
    loss = functools.partial(F.multi_margin_loss, reduction=REDUCTIONS[reduction])
    return gradient(lambda x: loss(x, target, *options), grad_output, input)


@_reducing
def multilabel_margin_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    """The gradient of `multilabel_margin_loss` in its input.

    In a row `x`, each pair of a target class `y` and another class `c` for which `1 - x[y] + x[c]`
    is positive adds `grad_output / C` at `c`, and subtracts it at `y`. For the mean, all is divided
    by the number of rows. `is_target` follows from `target`, and is not read.

    >>> multilabel_margin_loss_backward(tensor(2.0), zeros(2), tensor([0, -1]), 1, tensor([1.0, 0]))
    tensor([-1.,  1.])
    """
    loss = functools.partial(F.multilabel_margin_loss, reduction=REDUCTIONS[reduction])
    return gradient(lambda x: loss(x, target), grad_output, input)


@_reducing
def binary_cross_entropy_backward(
    grad_output: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    """`grad_output * weight * (x - target) / max(x * (1 - x), 1e-12)`, where `x` is `input`.

    This is the gradient of `binary_cross_entropy`, except within 1e-12 of 0 or 1, where it is less
    steep. For the mean, it is divided by the number of elements. `target` has the shape of `input`,
    and `weight` broadcasts to that.

    >>> binary_cross_entropy_backward(tensor(1.0), tensor([0.5]), tensor([1.0]))
    tensor([-2.])
    """
    require_floats(input, target, grad_output)
    require_shape("target", target, input.shape)
    x, count = widened(input), math.prod(input.shape) if reduction == _MEAN else 1
    slope = (x - target) / (x * (1 - x)).clamp(min=1e-12)
    slope = slope if weight is None else slope * weight.expand(x.shape)
    return cast(slope * grad_output.expand(x.shape) / count, input.dtype)


def _nll_loss_backward(name: str, doc: str) -> RefFunction[..., Tensor]:
    def backward(
        grad_output: Tensor,
        input: Tensor,
        target: Tensor,
        weight: Tensor | None,
        reduction: int,
        ignore_index: int,
        total_weight: Tensor,
    ) -> Tensor:
        require_floats(input, weight, total_weight)
        weights = None if weight is None else widened(weight).detach()

        def loss(x: Tensor) -> Tensor:
            terms = F.nll_loss(x, target, weights, ignore_index=ignore_index, reduction="none")
            total = terms if reduction == _NONE else terms.sum()
            return total / total_weight.reshape(()) if reduction == _MEAN else total

        is_one = reduction != _NONE or input.ndim == 1
        return gradient(loss, grad_output.reshape(()) if is_one else grad_output, input)

    notes = _OF_CLASSES + _NUMBERED
    declare = ref(modes={"reduction": _CODES}, nondifferentiable=["weight"], notes=notes)
    return declare(named(name, backward, doc))


nll_loss_backward = _nll_loss_backward(
    "nll_loss_backward",
    """The gradient of `nll_loss` in log-probabilities of `([N,] C)`.

    >>> nll_loss_backward(tensor(4.0), zeros(2, 2), tensor([1, -100]), None, 1, -100, tensor(1.0))
    tensor([[ 0., -4.],
            [ 0.,  0.]])
    """,
)
nll_loss2d_backward = _nll_loss_backward(
    "nll_loss2d_backward",
    """The gradient of `nll_loss` in log-probabilities of `(N, C, H, W)`.

    >>> x, target = zeros(1, 2, 1, 2), tensor([[[1, 0]]])
    >>> nll_loss2d_backward(tensor(4.0), x, target, None, 1, -100, tensor(2.0)).squeeze()
    tensor([[ 0., -2.],
            [-2.,  0.]])
    """,
)


@ref()
def _ctc_loss_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    neg_log_likelihood: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """The gradient of each example's `ctc_loss`: `grad * (exp(log_probs) - q)`, as `(T, N, C)`.

    `grad` is `(N,)`. `q[t, n, c]` is the share of example `n`'s paths, by probability, that have
    class `c` at step `t`. Steps past an input's length get 0. A target that no path spells gives
    NaN, or 0 with `zero_infinity`. The forward op's results, `neg_log_likelihood` and `log_alpha`,
    are not read.

    >>> steps = tensor([[[0.75, 0.25]]]).log()
    >>> loss, log_alpha = -steps[0, :, 1], F.pad(steps, (0, 1), value=-inf)
    >>> _ctc_loss_backward(ones(1), steps, tensor([[1]]), [1], [1], loss, log_alpha, 0)
    tensor([[[ 0.7500, -0.7500]]])
    """
    options = targets, input_lengths, target_lengths, blank, "none", zero_infinity
    return gradient(lambda x: F.ctc_loss(x, *options), grad, log_probs)


@ref(notes=_NORM_SLOPE)
def _cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, p: float, cdist: Tensor) -> Tensor:
    """The gradient of `cdist(x1, x2, p)` in `x1`, which is first broadcast to the whole batch.

    Row `i` is the sum over `j` of `grad[..., i, j]` times the slope of the distance in
    `x1[..., i, :] - x2[..., j, :]`. Only the shape of the forward op's result, `cdist`, is read.

    >>> _cdist_backward(tensor([[5.0]]), tensor([[3.0, 4.0]]), zeros(1, 2), 2.0, tensor([[5.0]]))
    tensor([[3., 4.]])
    """
    require_floats(x1, x2)
    rows = x1.expand(*cdist.shape[:-2], *x1.shape[-2:])
    return gradient(lambda x: distances(x, widened(x2), p), grad, rows)


@ref(notes=_NORM_SLOPE)
def _pdist_backward(grad: Tensor, input: Tensor, p: float, pdist: Tensor) -> Tensor:
    """The gradient of `pdist(input, p)`, in the shape of `input`.

    Each pair `i < j` adds its element of `grad`, times the slope of its distance in
    `input[i] - input[j]`, to row `i`, and subtracts that from row `j`. The forward op's result,
    `pdist`, is not read.

    >>> _pdist_backward(tensor([2.0]), tensor([[1.0], [4.0]]), 2.0, tensor([3.0]))
    tensor([[-2.],
            [ 2.]])
    """
    return gradient(lambda x: F.pdist(x, p), grad, input)
