"""The backward ops of losses and distances.

As in ATen, `reduction` is a number: 0 for 'none', 1 for 'mean' and 2 for 'sum'.
"""

import functools
import math
from collections.abc import Callable, Sequence

from refs.backward.rule import gradient, require_floats, require_shape
from refs.core import Tensor, cast, ref, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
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

_NONE, _MEAN, _SUM = _CODES = tuple(range(len(REDUCTIONS)))
_reducing = ref(modes={"reduction": _CODES})


def _termwise(
    loss: Callable[..., Tensor], grad: Tensor, input: Tensor, target: Tensor, reduction: int
) -> Tensor:
    """The gradient of a loss with one term for each element. All three tensors broadcast."""
    require_floats(input)
    count = math.prod(input.shape) if reduction == _MEAN else 1
    grad, input, target = broadcast_tensors(grad, input, target)
    return gradient(lambda x: loss(x, cast(target, x.dtype), reduction="none") / count, grad, input)


@_reducing
def mse_loss_backward(grad_output: Tensor, input: Tensor, target: Tensor, reduction: int) -> Tensor:
    """`grad_output * 2 * (input - target)`, over the number of elements for the mean.

    >>> mse_loss_backward(tensor(1.0), tensor([3.0, 5.0]), tensor([1.0, 1.0]), 1)
    tensor([2., 4.])
    """
    return _termwise(F.mse_loss, grad_output, input, target, reduction)


@_reducing
def smooth_l1_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    """`grad_output * clamp((input - target) / beta, -1, 1)`, over the count for the mean.

    >>> smooth_l1_loss_backward(tensor(4.0), tensor([1.0, -5.0]), tensor([0.0, 0.0]), 2, 2.0)
    tensor([ 2., -4.])
    """
    loss = functools.partial(F.smooth_l1_loss, beta=beta)
    return _termwise(loss, grad_output, input, target, reduction)


@_reducing
def huber_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int, delta: float
) -> Tensor:
    """`grad_output * clamp(input - target, -delta, delta)`, over the count for the mean.

    >>> huber_loss_backward(tensor(4.0), tensor([1.0, -5.0]), tensor([0.0, 0.0]), 2, 2.0)
    tensor([ 4., -8.])
    """
    loss = functools.partial(F.huber_loss, delta=delta)
    return _termwise(loss, grad_output, input, target, reduction)


@_reducing
def soft_margin_loss_backward(
    grad_output: Tensor, input: Tensor, target: Tensor, reduction: int
) -> Tensor:
    """`-grad_output * target * sigmoid(-target * input)`, over the count for the mean.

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
    """The gradient of `multi_margin_loss`. A class that just meets the margin has no slope.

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
    """The gradient of `multilabel_margin_loss`. `is_target` follows from `target`, and is not read.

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
    """`grad_output * weight * (x - target) / max(x * (1 - x), 1e-12)`, over the count for the mean.

    The floor makes it less steep than the loss is within 1e-12 of either end.

    >>> binary_cross_entropy_backward(tensor(1.0), tensor([0.5]), tensor([1.0]))
    tensor([-2.])
    """
    require_floats(input, target, grad_output)
    require_shape("target", target, input.shape)
    x, count = widened(input), math.prod(input.shape) if reduction == _MEAN else 1
    slope = (x - target) / (x * (1 - x)).clamp(min=1e-12)
    slope = slope if weight is None else slope * weight.expand(x.shape)
    return cast(slope * grad_output.expand(x.shape) / count, input.dtype)


def _nll_loss_backward(name: str) -> RefFunction[..., Tensor]:
    def backward(
        grad_output: Tensor,
        input: Tensor,
        target: Tensor,
        weight: Tensor | None,
        reduction: int,
        ignore_index: int,
        total_weight: Tensor,
    ) -> Tensor:
        """`-grad_output * weight[target]` at each target's class along dim 1, and 0 elsewhere.

        Only the shape of `input` matters. A target of `ignore_index` gets zeros. For the mean it
        is divided by `total_weight`, the sum of the targets' weights.

        >>> x, two = zeros(2, 2), tensor(2.0)
        >>> nll_loss_backward(tensor(4.0), x, tensor([1, -100]), None, 1, -100, two)
        tensor([[ 0., -2.],
                [ 0.,  0.]])
        """
        require_floats(input, weight, total_weight)
        weights = None if weight is None else widened(weight).detach()

        def loss(x: Tensor) -> Tensor:
            terms = F.nll_loss(x, target, weights, ignore_index=ignore_index, reduction="none")
            total = terms if reduction == _NONE else terms.sum()
            return total / total_weight.reshape(()) if reduction == _MEAN else total

        is_one = reduction != _NONE or input.ndim == 1
        return gradient(loss, grad_output.reshape(()) if is_one else grad_output, input)

    return ref(modes={"reduction": _CODES}, nondifferentiable=["weight"])(named(name, backward))


nll_loss_backward = _nll_loss_backward("nll_loss_backward")
nll_loss2d_backward = _nll_loss_backward("nll_loss2d_backward")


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
    """`grad * (exp(log_probs) - q)` within each input's length, and 0 after it.

    `q[t, n, c]` is the share of example `n`'s alignments, by probability, that have class `c` at
    step `t`. An impossible target gives NaN, or 0 with `zero_infinity`. The forward op's results
    are not read.

    >>> steps = tensor([[[0.75, 0.25]]]).log()
    >>> loss, log_alpha = -steps[0, :, 1], F.pad(steps, (0, 1), value=-inf)
    >>> _ctc_loss_backward(ones(1), steps, tensor([[1]]), [1], [1], loss, log_alpha, 0)
    tensor([[[ 0.7500, -0.7500]]])
    """
    options = targets, input_lengths, target_lengths, blank, "none", zero_infinity
    return gradient(lambda x: F.ctc_loss(x, *options), grad, log_probs)


@ref()
def _cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, p: float, cdist: Tensor) -> Tensor:
    """The gradient of `cdist(x1, x2, p)` in `x1`, which is first broadcast to the whole batch.

    A distance of 0 has a slope of 0. The result `cdist` gives only its shape.

    >>> _cdist_backward(tensor([[5.0]]), tensor([[3.0, 4.0]]), zeros(1, 2), 2.0, tensor([[5.0]]))
    tensor([[3., 4.]])
    """
    require_floats(x1, x2)
    rows = x1.expand(*cdist.shape[:-2], *x1.shape[-2:])
    return gradient(lambda x: distances(x, widened(x2), p), grad, rows)


@ref()
def _pdist_backward(grad: Tensor, input: Tensor, p: float, pdist: Tensor) -> Tensor:
    """The gradient of `pdist(input, p)`. A distance of 0 has a slope of 0; `pdist` is not needed.

    >>> _pdist_backward(tensor([2.0]), tensor([[1.0], [4.0]]), 2.0, tensor([3.0]))
    tensor([[-2.],
            [ 2.]])
    """
    return gradient(lambda x: F.pdist(x, p), grad, input)
