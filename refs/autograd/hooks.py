"""Hooks, which see a tensor's gradient during backward and may replace it."""

from collections.abc import Callable
from typing import Self

import prims
from prims.core import Value
from prims.layout import equal_shapes
from prims.transforms.history import GradNode
from prims.values import as_value
from refs.core import Tensor
from refs.core.tensor import wrap


class RemovableHandle:
    """Keeps `hook` on `node` until `remove()`, or until the end of a `with` block."""

    def __init__(self, node: GradNode, hook: Callable[[Tensor], Tensor | None]) -> None:
        def run(cotangent: Value) -> Value:
            grad = wrap(prims.clone(cotangent))  # Cotangents share memory, and a hook may write.
            result = hook(grad)
            value = as_value(grad if result is None else result)
            if value.dtype != cotangent.dtype or not equal_shapes(value.shape, cotangent.shape):
                raise RuntimeError(
                    f"a hook turned a gradient of {cotangent.dtype} and shape {cotangent.shape} "
                    f"into one of {value.dtype} and shape {value.shape}. It must keep both."
                )
            return prims.clone(value)  # type: ignore[no-any-return]  # The hook may keep its own.

        self._node, self._run = node, run
        node.hooks += (run,)

    def remove(self) -> None:
        """Stop calling the hook."""
        self._node.hooks = tuple(hook for hook in self._node.hooks if hook is not self._run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
