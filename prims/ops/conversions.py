"""Pointwise prims that change the dtype of an element, or hand it on unchanged."""

from typing import Any

from prims import dtypes
from prims.core import Rule, Spec, Value, spec_of
from prims.dtypes import COMPLEX, FLOATING, DType
from prims.kernels import pointwise as kernels
from prims.layout import Layout
from prims.ops.rules import constant, linear, partials, pointwise, same
from prims.prim import Prim, require
from prims.traits import Rounding


def cast_like(x: Value, like: Value) -> Any:
    """`x` in the dtype of `like`."""
    return x if x.dtype == like.dtype else convert_element_type(x, dtype=like.dtype)


convert_element_type: Prim = linear(
    "convert_element_type",
    """Each element of `x` as a value of `dtype`. The shape is kept, and any two dtypes convert.

    - To bool: whether `x != 0`. So NaN is true, and so is a complex number with a nonzero part.
    - From bool: 0 or 1.
    - From an integer to an integer: it wraps.
    - From a float to an integer: it is rounded toward zero. If `dtype` cannot hold that, or `x` is
      infinite or NaN, the result is left open, but it is no error.
    - To a float: the nearest value, found in one rounding, with ties to even. What is too large
      becomes infinite. Infinities, NaN and the sign of a zero are kept.
    - To complex: each part converts as a float. A real `x` has the imaginary part 0.
    - From complex to a float or an integer: the real part converts, and the other is dropped.

    A conversion to float8 rounds twice, first to float32. What is too large or infinite becomes 448
    with its sign in `float8_e4m3fn`, infinite in `float8_e5m2`, and NaN in the other three. The two
    `fnuz` dtypes have no -0, and give 0 for it. `float8_e8m0fnu` drops the sign and takes the
    nearest power of two, with ties going up. It gives its least value, `2^-127`, for all that is
    not above that, 0 included, and `2^-126` for all that lies between the two.

    >>> prims.convert_element_type(np.array([-1.7, 2.5]), dtype=np.int8)
    array([-1,  2], dtype=int8)
    >>> prims.convert_element_type(np.array([-1, 300]), dtype=np.uint8)
    array([255,  44], dtype=uint8)
    """,
    lambda x, *, dtype: Spec(x.shape, dtype),
    kernels.convert,
    lambda ct, index, x, dtype: cast_like(ct, x),
    pointwise=True,
    rounding=Rounding.NEVER,
)


def _bitcast_spec(x: Value, *, dtype: DType) -> Spec:
    old, new = x.dtype.itemsize, dtype.itemsize
    if new <= old:
        return Spec((*x.shape, old // new) if new < old else x.shape, dtype)
    fits = x.ndim and x.shape[-1] == new // old
    require(fits, f"{x.dtype} needs a last dimension of {new // old} to become {dtype}.")
    return Spec(x.shape[:-1], dtype)


def _bitcast_jvp(t: Value, y: Value, x: Value, dtype: DType) -> Any:
    """Only a bitcast between complex numbers and their parts keeps values, and so has a slope."""
    same_parts = dtypes.INFO[dtype].real == dtypes.INFO[x.dtype].real
    return bitcast(t, dtype=dtype) if same_parts else None


def _bitcast_layout(x: Spec, layout: Layout, dtype: DType) -> Layout | None:
    old, new = x.dtype.itemsize, dtype.itemsize
    if new <= old:
        strides = tuple(stride * (old // new) for stride in layout.strides)
        return Layout((*strides, 1) if new < old else strides, layout.offset * (old // new))
    if layout.strides[-1] != 1:
        return None
    return Layout(tuple(s * old // new for s in layout.strides[:-1]), layout.offset * old // new)


bitcast: Prim = Prim(
    "bitcast",
    """The bytes of `x`, unchanged, read as elements of `dtype`.

    If the two dtypes have the same width, the shape is kept. If `dtype` is `k` times narrower, each
    element becomes `k` elements along a new last dim. If it is `k` times wider, the last dim of `x`
    must have the size `k`, and is dropped.

    The least significant byte comes first, and the real part of a complex number comes before its
    imaginary part. A bool is one byte, 0 or 1. What any other byte is as a bool is left open.

    >>> prims.bitcast(np.array([1.0], np.float32), dtype=np.uint8)
    array([[  0,   0, 128,  63]], dtype=uint8)
    >>> prims.bitcast(np.array([[1.0, 2.0]]), dtype=np.complex128)
    array([1.+2.j])
    """,
    _bitcast_spec,
    kernels.bitcast,
    jvp=partials(_bitcast_jvp),
    transpose=lambda ct, index, x, dtype: bitcast(ct, dtype=x.dtype),
    layout=_bitcast_layout,
    pointwise=True,
    rounding=Rounding.NEVER,
)
complex: Prim = pointwise(
    "complex",
    """The complex number with the real part `a` and the imaginary part `b`.

    The result has the complex dtype of twice the width. Nothing is computed, so an infinity or a
    NaN in one part does not reach the other.

    >>> prims.complex(np.array([1.0]), np.inf)
    array([1.+infj])
    """,
    kernels.make_complex,
    FLOATING - {dtypes.bfloat16},
    lambda t, y, a, b: complex(t, 0),
    lambda t, y, a, b: complex(0, t),
    result=lambda dtype: dtypes.INFO[dtype].complex,
    transpose=lambda ct, index, a, b: imag(ct) if index else real(ct),
    widen=False,
    rounding=Rounding.NEVER,
)


def real_part(x: Value) -> Any:
    """`real(x)`, or `x` itself if that is not complex."""
    return real(x) if x.dtype in COMPLEX else x


def _part(name: str, doc: str, kernel: Rule, position: int) -> Prim:
    return linear(
        name,
        doc,
        lambda z: Spec(z.shape, dtypes.INFO[z.dtype].real),
        kernel,
        lambda ct, index, z: complex(0, ct) if position else complex(ct, 0),
        dtypes=COMPLEX,
        layout=lambda z, at: Layout(tuple(2 * s for s in at.strides), 2 * at.offset + position),
        rounding=Rounding.NEVER,
        pointwise=True,
    )


real: Prim = _part(
    "real",
    "The real part of each element of `z`, in the real dtype of half the width.",
    kernels.real,
    0,
)
imag: Prim = _part(
    "imag",
    "The imaginary part of each element of `z`, in the real dtype of half the width.",
    kernels.imag,
    1,
)

clone = linear(
    "clone",
    "A copy of `x` in new memory, in row-major order. In a graph it is the identity.",
    lambda x: spec_of(x),
    kernels.clone,
    same,
    pointwise=True,
    rounding=Rounding.NEVER,
)
stop_gradient = Prim(
    "stop_gradient",
    "`x` itself, as a constant to every derivative. In a graph it is the identity.",
    lambda x: spec_of(x),
    kernels.alias,
    jvp=constant,
    pointwise=True,
    rounding=Rounding.NEVER,
)
