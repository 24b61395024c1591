"""Reducing runs of elements whose lengths differ."""

import math

import prims
from prims.dtypes import int64
from prims.layout import equal_shapes
from prims.symbolic import expect
from refs.core import FLOATING, Number, Tensor, canonical_dim, cast, ref, require_dtype, widened
from refs.indexing.gathering import INDEX
from refs.shapes import constant_pad_nd

__all__ = ["_segment_reduce", "segment_reduce"]

#: For each reduction, what `scatter_reduce` calls it, and its value for an empty segment.
_REDUCTIONS = {
    "max": ("amax", -math.inf),
    "mean": ("sum", 0),
    "min": ("amin", math.inf),
    "sum": ("sum", 0),
    "prod": ("prod", 1),
}


def _edges(
    data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None, unsafe: bool
) -> Tensor:
    """Where each segment starts along `axis`, and where the last ends."""
    op, given = "segment_reduce", lengths if offsets is None else offsets
    if given is None or not equal_shapes(given.shape[:-1], data.shape[:axis]) or not given.ndim:
        raise RuntimeError(
            f"{op}: pass lengths or offsets, with the sizes {data.shape[:axis]} and one dim more."
        )
    require_dtype(op, given.dtype, INDEX, "lengths or offsets")
    size, edges = data.shape[axis], cast(given, int64)
    if offsets is None:
        edges = constant_pad_nd(edges.cumsum(-1), (1, 0))
        if not unsafe:
            prims.check(edges[..., -1] == size, f"{op}: lengths must sum to {size}.")
    elif not expect(edges.shape[-1] > 0):
        raise RuntimeError(f"{op}: offsets needs one element more than there are segments.")
    for holds in (edges[..., :-1] <= edges[..., 1:], (edges >= 0) & (edges <= size)):
        prims.check(holds, f"{op}: the segments must lie in order within {size} elements.")
    return edges


@ref(modes={"reduce": tuple(_REDUCTIONS)})
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """The 'sum', 'mean', 'prod', 'max' or 'min' of each run of elements along `axis`.

    The runs follow one another and have `lengths`, or lie between consecutive `offsets`. Either has
    the dims of `data` before `axis`, and one more. Unless `unsafe`, the lengths must cover `axis`.
    Each reduction starts from `initial`, which a mean does not count. Without one, an empty run
    gives 0, NaN, 1, -inf or inf. NaN propagates. As in PyTorch, `indices` must be None.

    >>> segment_reduce(tensor([1.0, 2.0, 4.0]), "sum", lengths=tensor([2, 0, 1]))
    tensor([3., 0., 4.])
    """
    require_dtype("segment_reduce", data.dtype, FLOATING)
    if indices is not None:
        raise RuntimeError("segment_reduce: indices are not supported. Pass lengths or offsets.")
    axis = canonical_dim("segment_reduce", axis, data.ndim)
    edges = _edges(data, axis, lengths, offsets, unsafe)
    size, count = data.shape[axis], edges.shape[-1] - 1
    inner = [1] * (data.ndim - axis - 1)
    # The edges up to an element number its run. Those before the first and after the last have
    # runs of their own, which are dropped.
    marks = edges.new_zeros(*edges.shape[:-1], size + 1)
    runs = marks.scatter_add(-1, edges, edges.new_ones(edges.shape))[..., :size].cumsum(-1)
    runs = runs.reshape(*runs.shape, *inner).expand(data.shape)
    combine, empty = _REDUCTIONS[reduce]
    x, shape = widened(data), (*data.shape[:axis], count + 2, *data.shape[axis + 1 :])
    start = x.new_full(shape, empty if initial is None else initial)
    if reduce in ("max", "min") and initial is not None:
        # Taken apart from the data, `initial` gets no share of the gradient at a tie.
        found = start.new_full(shape, empty).scatter_reduce(axis, runs, x, combine)
        reaches = found >= start if reduce == "max" else found <= start
        found = found.where(reaches | found.isnan(), start)
    else:
        found = start.scatter_reduce(axis, runs, x, combine)
    found = found.narrow(axis, 1, count)
    if reduce == "mean":
        counts = edges.diff().reshape(*data.shape[:axis], count, *inner)
        found = found / (counts if initial is None else counts.clamp(min=1))
    return cast(found, data.dtype)


_segment_reduce = segment_reduce
