"""Letting backward accept every in-place write that PyTorch's backward accepts.

Our pullbacks follow from a ref's body, so they may read tensors that PyTorch's formula does not.
Such a ref declares `saves=`: for each argument, what PyTorch saves if that one requires grad, by
the names of parameters, and 'out' for the result or any step on the way to it. Anything else may
then be overwritten before backward, and if nothing is saved, backward may come through again
without `retain_graph`.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from prims.core import Op
from prims.graph import leaves
from prims.memory import storage_of
from prims.transforms.history import GradNode
from prims.transforms.tape import recorded_layers
from prims.values import array_under, as_value
from refs.core.arguments import tensors_in
from refs.core.tensor import Tensor

R = TypeVar("R")


def _nodes(x: object) -> list[GradNode]:
    return [layer.node for tensor in tensors_in(x) for layer in recorded_layers(tensor._current())]


def _relax(result: object, arguments: object, saved: object) -> None:
    """Have the nodes between `arguments` and `result` check the versions only of `saved`."""
    kept = [as_value(x) for x in leaves(saved) if isinstance(x, Tensor | np.ndarray)]
    checked = [storage_of(array) for array in map(array_under, kept) if array is not None]
    seen, pending = set(_nodes(arguments)), _nodes(result)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.parents
            node.is_reusable = not kept
            for value in node.saved or ():
                if value.storage not in checked:
                    value.copy_on_write()


def saving(
    op: Op, function: Callable[..., R], saves: Mapping[str, Sequence[str]] | None
) -> Callable[..., R]:
    """`function`, which takes the arguments of `op`, with a backward that needs only `saves`."""
    if saves is None:
        return function

    @functools.wraps(function)
    def relaxed(*args: object, **kwargs: object) -> R:
        result = function(*args, **kwargs)
        is_plain = isinstance(result, Tensor) and type(result._value) is np.ndarray
        if not is_plain and _nodes(result):
            kwargs.pop("out", None)
            given = op.arguments(args, kwargs) | {"out": result} if saves else {}
            saved = [
                given[name] for x, names in saves.items() if _nodes(given[x]) for name in names
            ]
            _relax(result, (args, kwargs), saved)
        return result

    return relaxed
