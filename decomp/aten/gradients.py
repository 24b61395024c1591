"""The backward ops of core ATen. That of a linear op is derived from its ref."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import refs
from decomp.aten.declaration import Overloads
from refs.core import Shape, Tensor, widened
from refs.nn import functional

Gradients = tuple[Tensor | None, ...]


def _pulled(function: Callable[[Tensor], Tensor], at: Tensor, cotangent: Tensor) -> Tensor:
    gradient: Tensor = refs.func.vjp(function, at)[1](cotangent)[0]
    return gradient


def _masked(mask: Sequence[bool], *gradients: Tensor) -> Gradients:
    return tuple(x if wanted else None for x, wanted in zip(gradients, mask, strict=True))


def _adaptive_avg_pool2d(grad_output: Tensor, self: Tensor) -> Tensor:
    size = grad_output.shape[-2:]
    return _pulled(lambda x: functional.adaptive_avg_pool2d(x, size), self, grad_output)


def _avg_pool2d(grad_output: Tensor, self: Tensor, **options: object) -> Tensor:
    return _pulled(lambda x: functional.avg_pool2d(x, **options), self, grad_output)


def _max_pool2d(grad_output: Tensor, self: Tensor, indices: Tensor, **_: object) -> Tensor:
    """The indices say all that the windows' geometry would."""
    zeros = self.new_zeros(*self.shape[:-2], math.prod(self.shape[-2:]))
    return zeros.scatter_add(-1, indices.flatten(-2), grad_output.flatten(-2)).view(self.shape)


def _convolution(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Shape | None,
    output_mask: Sequence[bool],
    **options: object,
) -> Gradients:
    return _masked(
        output_mask,
        _pulled(lambda x: refs.convolution(x, weight, None, **options), input, grad_output),
        _pulled(lambda w: refs.convolution(input, w, None, **options), weight, grad_output),
        grad_output.sum((0, *range(2, grad_output.ndim))),
    )


def _embedding(grad_output: Tensor, num_weights: int, **options: Any) -> Tensor:
    table = grad_output.new_zeros(num_weights, grad_output.shape[-1])
    return _pulled(functools.partial(refs.embedding, **options), table, grad_output)


def _normalisation(
    grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, dims: Shape
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of `x`, and the terms that sum to those of the weight and the bias."""
    grad, standard = widened(grad), (widened(x) - mean) * rstd
    scaled = grad if weight is None else grad * weight
    through = scaled - scaled.mean(dims, True) - standard * (scaled * standard).mean(dims, True)
    return (through * rstd).to(x.dtype), grad * standard, grad


def _layer_norm(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: Shape,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: Sequence[bool],
) -> Gradients:
    dims = tuple(range(-len(normalized_shape), 0))
    of_input, *terms = _normalisation(grad_out, input, mean, rstd, weight, dims)
    dtype = next(x.dtype for x in (weight, bias, input) if x is not None)
    sums = (x.sum_to_size(normalized_shape).to(dtype) for x in terms)
    return _masked(output_mask, of_input, *sums)


def _group_norm(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    output_mask: Sequence[bool],
) -> Gradients:
    grad, x = (t.reshape(N, group, C // group, HxW) for t in (grad_out, input))
    mean, rstd = (t.reshape(N, group, 1, 1) for t in (mean, rstd))
    scale = weight if weight is None else weight.reshape(group, C // group, 1)
    of_input, *terms = _normalisation(grad, x, mean, rstd, scale, (2, 3))
    sums = (t.sum((0, 3)).flatten().to((input if weight is None else weight).dtype) for t in terms)
    return _masked(output_mask, of_input.reshape(input.shape), *sums)


TABLE: Overloads = {
    "_adaptive_avg_pool2d_backward": _adaptive_avg_pool2d,
    "avg_pool2d_backward": _avg_pool2d,
    "max_pool2d_with_indices_backward": _max_pool2d,
    "convolution_backward": _convolution,
    "embedding_dense_backward": _embedding,
    "native_layer_norm_backward": _layer_norm,
    "native_group_norm_backward": _group_norm,
}
