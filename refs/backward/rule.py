"""The rule that makes a backward op of a forward ref: differentiate it, and round once."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from prims.core import CALLER
from prims.layout import equal_shapes
from refs.core import (
    FLOATING,
    INEXACT,
    Shape,
    Tensor,
    cast,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.func import jvp, vjp
from refs.shapes import broadcast_tensors

#: One for each tensor of the forward op, or None where the mask does not ask for it.
Gradients: TypeAlias = tuple[Tensor | None, ...]


def require_shape(name: str, x: Tensor, shape: Shape) -> None:
    """Refuse an argument that the forward op cannot have gone with."""
    if not equal_shapes(x.shape, tuple(shape)):
        raise RuntimeError(f"{CALLER.get()}: {name} must have shape {shape}, got {x.shape}.")


def require_floats(first: Tensor, *others: Tensor | None) -> None:
    """Refuse tensors that are not of one floating dtype."""
    require_dtype(str(CALLER.get()), first.dtype, FLOATING)
    require_same_dtype(str(CALLER.get()), first, *others)


def masked(mask: Sequence[bool], *found: Tensor | None) -> Gradients:
    """`found`, with None for each that `mask` does not ask for."""
    if len(mask) != len(found):
        raise RuntimeError(f"{CALLER.get()}: the mask needs {len(found)} bools, got {mask}.")
    return tuple(x if wanted else None for x, wanted in zip(found, mask, strict=True))


def gradients(forward: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The gradient of `(forward(*inputs) * grad).sum()` in each of `inputs`.

    Nothing reads the value of `forward`, so a graph or a plan keeps only what the gradients need.
    """
    require_dtype(str(CALLER.get()), grad.dtype, INEXACT, "a gradient")
    require_same_dtype(str(CALLER.get()), grad, *inputs)
    result, pullback = vjp(forward, *map(widened, inputs))
    require_shape("the gradient", grad, result.shape)
    # Symbolic sizes that a guard has found equal may still be spelled differently.
    return tuple(cast(x, grad.dtype) for x in pullback(widened(grad).reshape(result.shape)))


def gradient(forward: Callable[[Tensor], Tensor], grad: Tensor, input: Tensor) -> Tensor:
    """`gradients` in one input."""
    return gradients(forward, grad, input)[0]


def transposed(linear: Callable[[Tensor], Tensor], grad: Tensor, shape: Sequence[int]) -> Tensor:
    """`gradient` of a linear op, which needs only the `shape` of its input."""
    return gradient(linear, grad, grad.new_zeros(shape))


def times_slope(forward: Callable[[Tensor], Tensor], grad: Tensor, input: Tensor) -> Tensor:
    """`gradient` in the body of a pointwise ref.

    The Jacobian is real and diagonal, so forward mode gives the same product. It is the better
    here, since it selects one branch of a `where`, while reverse mode adds up both.
    """
    if grad.ndim != input.ndim:
        grad, input = broadcast_tensors(grad, input)
    found: Tensor = jvp(forward, (input,), (grad,))[1]
    return found
