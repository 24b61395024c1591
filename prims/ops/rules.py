"""The parts from which prims of every family build their rules."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from prims import dtypes
from prims.core import Rule, Shape, Spec, Value
from prims.dtypes import DType
from prims.errors import DTypeError
from prims.kernels.pointwise import Kernel, widening
from prims.layout import equal_shapes
from prims.prim import Prim, require
from prims.traits import Rounding

T = TypeVar("T")
Tangents = Sequence[Value | None]
#: What a `tile` rule gives.
OperandDims = Sequence[int | None] | None

_UNARY = """
It works element by element. The result has the shape of `x`, and its dtype unless another is named.
"""
_BINARY = """
It works element by element. `a` and `b` have one dtype and one shape, except that either may be 0-d
and then stands for every element. The result has that shape, and that dtype unless another is
named.
"""
ARITHMETIC = """
Integers wrap. Floats follow IEEE 754, which also settles infinities, NaN and the sign of a zero.
"""


def common_dtype(operands: Sequence[Value]) -> DType:
    """The one dtype of `operands`."""
    dtype = operands[0].dtype
    for operand in operands:
        if operand.dtype != dtype:
            raise DTypeError(
                f"prims do not promote, and got both {dtype} and {operand.dtype}. "
                "Convert one with convert_element_type, or call the ref."
            )
    return dtype


def common_shape(operands: Sequence[Value]) -> Shape:
    """The one shape of those `operands` that are not 0-d."""
    shape: Shape = ()
    for operand in operands:
        if shape and operand.shape and not equal_shapes(shape, operand.shape):
            raise RuntimeError(
                f"prims do not broadcast, and got both shapes {shape} and {operand.shape}. "
                "Expand one with broadcast_in_dim, or call the ref."
            )
        shape = shape or operand.shape
    return shape


def require_dims(x: Value, *dims: int) -> None:
    """Refuse dims that are negative, repeated, or past the rank of `x`."""
    if len(set(dims)) < len(dims) or not all(0 <= dim < x.ndim for dim in dims):
        raise RuntimeError(f"dims {dims} must be distinct and within 0..{x.ndim - 1}.")


def require_one_per_dim(x: Value, *attrs: Shape) -> None:
    """Refuse attributes that do not have one entry for each dimension of `x`."""
    require(all(len(attr) == x.ndim for attr in attrs), "expected one entry for each dimension.")


def replaced(shape: Sequence[T], dim: int, size: T) -> tuple[T, ...]:
    """`shape` with `size` at `dim`."""
    return (*shape[:dim], size, *shape[dim + 1 :])


def without(shape: Sequence[T], *dims: int) -> tuple[T, ...]:
    """`shape` without its entries at `dims`."""
    return tuple(size for dim, size in enumerate(shape) if dim not in dims)


def shifted(dims: Shape) -> Shape:
    """`dims` once a batch dimension stands before them."""
    return tuple(dim + 1 for dim in dims)


def beside_dim(along: int, *operands: Value, dim: int, **_: object) -> OperandDims:
    """The `tile` rule of a prim that works along `dim`, and for which the others are a batch."""
    return None if along == dim else (along,) * len(operands)


def partials(*rules: Rule | None) -> Rule:
    """A jvp that adds one term per operand: `rule(tangent, out, ...)`, or nothing for None."""

    def jvp(tangents: Tangents, out: Value, *operands: Value, **attrs: Any) -> Any:
        terms = [
            rule(tangent, out, *operands, **attrs)
            for rule, tangent in zip(rules, tangents, strict=True)
            if rule is not None and tangent is not None
        ]
        return functools.reduce(add, terms) if terms else None

    return jvp


def constant(*_: Any, **__: Any) -> None:
    """The jvp of a prim whose derivative is zero."""


def linear(name: str, doc: str, spec: Rule, kernel: Rule, transpose: Rule, **rules: Any) -> Prim:
    """A prim that is linear in its first operand, so that it is its own derivative."""

    def jvp(tangents: Tangents, out: Value, x: Value, *others: Value, **attrs: Any) -> Any:
        return prim(tangents[0], *others, **attrs)

    prim: Prim = Prim(name, doc, spec, kernel, jvp=jvp, transpose=transpose, **rules)
    return prim


def pointwise(
    name: str,
    doc: str,
    kernel: Kernel,
    accepted: frozenset[DType],
    *terms: Rule | None,
    result: Rule = lambda dtype: dtype,
    transpose: Rule | None = None,
    widen: bool = True,
    raises: bool = False,
    if_complex: Kernel | None = None,
    rounding: Rounding | Callable[..., Rounding] = Rounding.SEVERAL,
    jumps: bool = False,
    kinds: Sequence[str] = (),
    notes: str = "",
) -> Prim:
    """A pointwise prim on one dtype, with one of `terms` for each operand, as in `partials`.

    `result` maps the operands' dtype to the result's. Half precision computes in single, unless
    `widen` is off. `if_complex` replaces the kernel for complex operands. With `kinds`, the prim
    has an attribute `kind` that is one of them.
    """

    def spec(*operands: Value, kind: str = "") -> Spec:
        if kinds and kind not in kinds:
            raise RuntimeError(f"kind must be one of {', '.join(kinds)}; got {kind!r}.")
        return Spec(common_shape(operands), result(common_dtype(operands)))

    usual, special = widening(kernel), widening(if_complex or kernel)

    def specialise(dtype: DType) -> Kernel:
        return (special if dtype in dtypes.COMPLEX else usual)(dtype)

    names = "x" if len(terms) == 1 else "ab"
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    parameters += [inspect.Parameter("kind", inspect.Parameter.KEYWORD_ONLY)] if kinds else []
    return Prim(
        name,
        doc,
        spec,
        kernel,
        dtypes=accepted,
        jvp=partials(*terms),
        transpose=transpose,
        pointwise=True,
        specialise=specialise if widen else None,
        signature=inspect.Signature(parameters),
        raises=raises,
        rounding=rounding,
        jumps=jumps,
        modes={"kind": kinds} if kinds else {},
        notes=notes + (_UNARY if len(terms) == 1 else _BINARY),
    )


def same(t: Value, *_: object, **__: object) -> Value:
    """The rule that hands a tangent or a cotangent on as it is."""
    return t


# It is declared here, since the terms of every derivative are summed with it.
add: Prim = pointwise(
    "add",
    """`a + b`. For bools it is the logical or, and complex numbers add part by part.

    >>> prims.add(np.array([100, -1], np.int8), 100)
    array([-56,  99], dtype=int8)
    """,
    np.add,
    dtypes.ALL,
    same,
    same,
    transpose=same,
    rounding=Rounding.ONCE_PER_PART,
    notes=ARITHMETIC,
)
