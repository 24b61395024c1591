"""Making complex numbers, and taking them apart."""

import math

import prims
from prims.dtypes import INFO, bfloat16
from prims.layout import broadcast_shapes
from prims.ops.shapes import expand
from refs.core import (
    COMPLEX,
    COMPLEX_TO_FLOAT,
    FLOATING,
    INT_TO_FLOAT,
    NEVER,
    Result,
    Tensor,
    cast,
    method,
    pointwise,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.orders import pointwise_order, row_major
from refs.elementwise.comparison import isnan
from refs.elementwise.selection import where
from refs.elementwise.trigonometry import atan2, cos, sin

__all__ = [
    "angle", "complex", "conj", "conj_physical", "imag", "is_conj", "is_neg", "polar", "real",
    "resolve_conj", "resolve_neg",
]  # fmt: skip

_PARTS = """
The operands broadcast. Both are float16, both float32 or both float64, and the result is the
complex dtype with such parts.
"""


@ref(result=Result.VIEW, rounding=NEVER)
def real(input: Tensor) -> Tensor:
    """The real part of a complex tensor, as a view. A real `input` is returned itself.

    >>> real(tensor([1 + 2j]))
    tensor([1.])
    """
    return prims.real(input) if input.dtype in COMPLEX else input


@ref(result=Result.VIEW, rounding=NEVER)
def imag(input: Tensor) -> Tensor:
    """The imaginary part of a complex tensor, as a view. A real `input` is refused.

    >>> imag(tensor([1 + 2j]))
    tensor([2.])
    """
    require_dtype("imag", input.dtype, COMPLEX)
    return prims.imag(input)


def _require_parts(op: str, first: Tensor, second: Tensor) -> None:
    require_dtype(op, first.dtype, FLOATING - {bfloat16})
    require_same_dtype(op, first, second)


@ref(
    result=Result.STRIDED,
    out="exact",
    rounding=NEVER,
    elementwise=True,
    order=lambda out, real, imag: pointwise_order(out, real, imag),
    notes=_PARTS,
)
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """The complex numbers with the parts `real` and `imag`, which are copied exactly.

    >>> complex(tensor([1.0, 2.0]), tensor(3.0))
    tensor([1.+3.j, 2.+3.j])
    """
    _require_parts("complex", real, imag)
    shape = broadcast_shapes("complex", [real.shape, imag.shape])
    result: Tensor = prims.complex(*(expand(x, shape) if x.ndim else x for x in (real, imag)))  # type: ignore[arg-type]
    return result


@ref(
    result=Result.STRIDED,
    out="exact",
    elementwise=True,
    order=lambda out, abs, angle: pointwise_order(out, abs, angle),
    saves={"abs": ["out"], "angle": ["out"]},
    notes=_PARTS,
)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """`complex(abs * cos(angle), abs * sin(angle))`, for an `angle` in radians.

    >>> polar(tensor([1.0, 2.0]), tensor(0.0))
    tensor([1.+0.j, 2.+0.j])
    """
    _require_parts("polar", abs, angle)
    length, turn = widened(abs), widened(angle)
    return cast(complex(length * cos(turn), length * sin(turn)), INFO[abs.dtype].complex)


@pointwise(
    lambda input: COMPLEX_TO_FLOAT if input in COMPLEX else INT_TO_FLOAT,
    method=True,
    order=lambda input, out: row_major(out) if input.dtype in COMPLEX else None,
)
def angle(input: Tensor) -> Tensor:
    """The angle of `input` from the positive real axis, from `-pi` to `pi`.

    For a complex number it is `atan2(imag, real)`. For a real one it is `pi` if that is negative,
    NaN for NaN, and otherwise 0, even for `-0.0`. The result is real and floating.

    >>> angle(tensor([1, 1j, -1]))
    tensor([0.0000, 1.5708, 3.1416])
    """
    if input.dtype in COMPLEX:
        return atan2(imag(input), real(input))
    return where(isnan(input), input, cast(input < 0, input.dtype) * math.pi)


@ref(
    result=Result.VIEW,
    out="exact",
    rounding=NEVER,
    elementwise=True,
    method=True,
    inplace="function",
)
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate, as a copy. A real `input` is returned itself.

    >>> conj_physical(tensor([1 + 2j]))
    tensor([1.-2.j])
    """
    return complex(real(input), -imag(input)) if input.dtype in COMPLEX else input


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def conj(input: Tensor) -> Tensor:
    """`conj_physical`. For a complex `input` that is a copy, where PyTorch makes a view.

    >>> conj(tensor([1 + 2j]))
    tensor([1.-2.j])
    """
    return conj_physical(input)


@method
def is_conj(input: Tensor) -> bool:
    """False: `conj` computes its result at once, so no tensor has a conjugation pending."""
    return False


@method
def is_neg(input: Tensor) -> bool:
    """False: no tensor has a negation pending."""
    return False


@ref(result=Result.VIEW, method=True)
def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself, since `conj` computes its result at once and leaves nothing pending.

    >>> resolve_conj(tensor([1 + 2j]).conj())
    tensor([1.-2.j])
    """
    return input


@ref(result=Result.VIEW, method=True)
def resolve_neg(input: Tensor) -> Tensor:
    """`input` itself, since no tensor has a negation pending.

    >>> resolve_neg(tensor([1 + 2j]).conj().imag)
    tensor([-2.])
    """
    return input
