"""The methods of Tensor that run the backward pass or hook into it, and `detach` as a function."""

from collections.abc import Callable, Sequence

from refs.autograd import reverse
from refs.autograd.hooks import RemovableHandle
from refs.core import Tensor, as_tensor, method
from refs.core.history import required_node

__all__ = ["detach", "detach_"]


def detach(input: Tensor) -> Tensor:
    """A tensor that shares the memory of `input`, and through which no gradient flows."""
    return as_tensor(input).detach()


def detach_(input: Tensor) -> Tensor:
    """Drop the history of `input`, which becomes a leaf."""
    return input.detach_()


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Have backward call `hook` with this tensor's gradient, which a result of it replaces."""
    return RemovableHandle(required_node("register_hook", self), hook)


@method
def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Add the gradient of this tensor to the `.grad` of each leaf that it was made from."""
    reverse.backward(self, gradient, retain_graph, create_graph, inputs=inputs)
