"""The two prims of sliding windows, on which convolution and pooling are built."""

from prims.core import Spec, Value
from prims.dtypes import ALL
from prims.kernels import shapes as kernels
from prims.kernels.structure import widened
from prims.layout import Layout
from prims.ops.rules import beside_dim, linear, replaced, require_dims
from prims.prim import Prim, require
from prims.symbolic import expect
from prims.traits import Rounding

_WINDOWS = """
Along a dim of `length` elements, element `j` of window `i` lies at `i * step + j * dilation`.
`step` and `dilation` are at least 1, and `size` may be 0. A window spans
`span = dilation * (size - 1) + 1` elements, which must not be more than `length`. There are
`count = (length - span) // step + 1` windows. Nothing is padded, so the last elements may lie in no
window. The dtype is kept.
"""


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
    """The windows of `size` elements that slide along `dim` of `x`.

    The result has the shape of `x` with `count` in place of the `length` of `dim`, and with a new
    last dim of `size`, along which each window lies.

    >>> prims.unfold(np.arange(6), dim=0, size=2, step=2, dilation=3)
    array([[0, 3],
           [2, 5]])
    """,
    _unfold_spec,
    kernels.unfold,
    lambda ct, index, x, dim, size, **spacing: fold(ct, dim, x.shape[dim], **spacing),
    layout=_unfold_layout,
    rounding=Rounding.NEVER,
    notes=_WINDOWS,
    tile=lambda along, x, dim, **_: None if along in (dim, x.ndim) else (along,),
)
fold: Prim = linear(
    "fold",
    """The transpose of unfold: each window is added back at its place in a `dim` of `length`.

    The last dim of `x` is the `size` of a window. `dim` is an earlier one, and must have `count`
    elements. The result has the shape of `x` without its last dim, and with `length` at `dim`. Each
    element is the sum of those that lie there, as `reduce` adds them, and 0 if there are none.

    >>> prims.fold(np.array([[1, 2, 3], [10, 20, 30]]), dim=0, length=6, step=2)
    array([ 1,  2, 13, 20, 30,  0])
    """,
    _fold_spec,
    widened(kernels.fold),
    lambda ct, index, x, dim, length, **spacing: unfold(ct, dim, x.shape[-1], **spacing),
    dtypes=ALL,
    notes=_WINDOWS,
    tile=beside_dim,
)
