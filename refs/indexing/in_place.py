"""Writing through an index in place, at a cost that follows the index and not the target.

Each variant tries a shortcut on a large target. If that refuses the call it has written nothing,
and the op itself is run, so that the error speaks of the arguments that were given.
"""

import contextlib
import functools
from collections.abc import Callable

from prims.dtypes import int64
from refs.core import Number, Tensor, cast, inplace, is_tensor
from refs.core.variants import Wrapper
from refs.creation.filling import element
from refs.indexing.advanced import coordinates, from_start, index_put_, is_large_and_plain

#: A shortcut is faster if the target has at least this many positions for each index.
_SPARSITY = 4


def _with_shortcut(shortcut: Callable[..., Tensor | None], fill: bool = False) -> Wrapper:
    """`inplace`, but first `shortcut(variant, *arguments)`, which gives None to decline."""

    def make(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
        on_the_whole = inplace(op, fill)

        @functools.wraps(on_the_whole)
        def variant(input: Tensor, /, *args: object, **kwargs: object) -> Tensor:
            if is_large_and_plain(input, *args, *kwargs.values()):
                with contextlib.suppress(RuntimeError, IndexError, TypeError):
                    if shortcut(on_the_whole, input, *args, **kwargs) is not None:
                        return input
            return on_the_whole(input, *args, **kwargs)

        return variant

    return make


def _is_sparse(index: Tensor, among: int) -> bool:
    return is_tensor(index) and 0 < _SPARSITY * index.numel() <= among


def _on_slices(
    variant: Callable[..., Tensor],
    input: Tensor,
    dim: int,
    index: Tensor,
    *args: object,
    **kwargs: object,
) -> Tensor | None:
    if not _is_sparse(index, input.size(dim)):
        return None
    named, places = index.unique(return_inverse=True)
    slices = variant(
        input.index_select(dim, named), dim, cast(places, index.dtype), *args, **kwargs
    )
    return index_put_(input, [*[None] * (dim % input.ndim), named], slices)


def _fill_slices(
    _: object, input: Tensor, dim: int, index: Tensor, value: Tensor | Number
) -> Tensor | None:
    if not _is_sparse(index, input.size(dim)) or index.ndim > 1 or index.dtype != int64:
        return None
    value = element("index_fill", value, input.dtype)
    return index_put_(input, [*[None] * (dim % input.ndim), index], value)


def _put_elements(
    _: object, input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False
) -> Tensor | None:
    if not _is_sparse(index, input.numel()) or index.dtype != int64 or not is_tensor(source):
        return None
    places = coordinates(from_start("put", index.flatten(), input.numel()), input.shape)
    return index_put_(input, places, source.reshape(index.numel()), accumulate)


#: For an op that changes only the slices that its `index` names along `dim`.
inplace_along = _with_shortcut(_on_slices)
inplace_fill_along = _with_shortcut(_fill_slices, fill=True)
inplace_put = _with_shortcut(_put_elements)
