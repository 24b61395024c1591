"""Writing through an index in place, at a cost that follows the index and not the target."""

import contextlib
import functools
from collections.abc import Callable

from refs.core import Tensor, cast, inplace, is_tensor
from refs.indexing.advanced import index_put_, is_large_and_plain

#: Finding the slices pays if there are this many along the dim for each index.
_SPARSITY = 4


def inplace_along(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`inplace(op)`, for an op that changes only the slices that its `index` names along `dim`."""
    on_the_whole = inplace(op)

    @functools.wraps(on_the_whole)
    def variant(
        input: Tensor, /, dim: int, index: Tensor, *args: object, **kwargs: object
    ) -> Tensor:
        others = (index, *args, *kwargs.values())
        if is_tensor(index) and is_large_and_plain(input, *others):
            # A bad call is repeated below, so that its error speaks of the shapes that were given.
            with contextlib.suppress(RuntimeError, IndexError, TypeError):
                if 0 < _SPARSITY * index.numel() <= input.size(dim):
                    named, places = index.unique(return_inverse=True)
                    slices = input.index_select(dim, named)
                    on_the_whole(slices, dim, cast(places, index.dtype), *args, **kwargs)
                    return index_put_(input, [*[None] * (dim % input.ndim), named], slices)
        return on_the_whole(input, dim, index, *args, **kwargs)

    return variant
