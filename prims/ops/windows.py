"""The two prims of sliding windows, on which convolution and pooling are built."""

from prims.core import Spec, Value
from prims.dtypes import ALL
from prims.kernels import shapes as kernels
from prims.kernels.structure import widened
from prims.layout import Layout
from prims.ops.rules import linear, replaced, require_dims
from prims.prim import Prim, require
from prims.symbolic import expect
from prims.traits import Rounding


def _window_count(length: int, size: int, step: int, dilation: int) -> int:
    span = dilation * (size - 1) + 1
    require(step > 0 and dilation > 0 and size >= 0, "size, step and dilation must be positive.")
    if not expect(span <= length):
        raise RuntimeError(f"a window that spans {span} does not fit in {length}.")
    return (length - span) // step + 1


def _unfold_spec(x: Value, *, dim: int, size: int, step: int, dilation: int = 1) -> Spec:
    require_dims(x, dim)
    count = _window_count(x.shape[dim], size, step, dilation)
    return Spec((*replaced(x.shape, dim, count), size), x.dtype)


def _unfold_layout(x: Spec, at: Layout, dim: int, size: int, step: int, dilation: int) -> Layout:
    stride = at.strides[dim]
    return Layout((*replaced(at.strides, dim, stride * step), stride * dilation), at.offset)


def _fold_spec(x: Value, *, dim: int, length: int, step: int, dilation: int = 1) -> Spec:
    require_dims(x, dim, x.ndim - 1)
    count = _window_count(length, x.shape[-1], step, dilation)
    require(expect(count == x.shape[dim]), f"a length of {length} has {count} windows.")
    return Spec(replaced(x.shape[:-1], dim, length), x.dtype)


unfold: Prim = linear(
    "unfold",
    "A view of the windows that slide along `dim`, with each window along a new last dimension.",
    _unfold_spec,
    kernels.unfold,
    lambda ct, index, x, dim, size, **spacing: fold(ct, dim, x.shape[dim], **spacing),
    layout=_unfold_layout,
    rounding=Rounding.NEVER,
)
fold: Prim = linear(
    "fold",
    "The transpose of unfold: each window is added back at its place in a `dim` of `length`.",
    _fold_spec,
    widened(kernels.fold),
    lambda ct, index, x, dim, length, **spacing: unfold(ct, dim, x.shape[-1], **spacing),
    dtypes=ALL,
)
