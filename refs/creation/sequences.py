"""Tensors whose values follow from their positions."""

import math
from typing import Any

import prims
from prims import dtypes
from prims.dtypes import float32, float64, int64
from prims.errors import ArgumentError, type_name
from prims.symbolic import Symbolic, definitely, expect, sym_max
from prims.values import cast_number_checked, number_type
from refs.core import (
    COMPLEX,
    FLOATING,
    INTEGER,
    NEVER,
    NUMERIC,
    DType,
    Number,
    Tensor,
    cast,
    is_tensor,
    ref,
    require_dtype,
    wrap,
)
from refs.creation.filling import element, new_shape, or_default
from refs.elementwise import where
from refs.shapes import cat

__all__ = ["arange", "eye", "linspace", "logspace"]


def _progression(start: float, step: float, count: int, dtype: DType) -> Tensor:
    """`start + i * step` for `i` below `count`, in int64, float32 or float64."""
    index, step = wrap(prims.iota(count)), 0 if definitely(count <= 1) else step
    fixed = not any(isinstance(x, Symbolic) for x in (start, step, count))
    if dtype != float32 or not fixed or not step or not math.isfinite(start / step):
        steps = cast(index, dtype) if definitely(step == 1) else cast(index, dtype) * step
        # Adding a start of 0 keeps a step that is not positive from giving -0.
        return steps if definitely(start == 0) and definitely(step > 0) else steps + start
    # Counting from the term nearest zero avoids cancellation.
    nearest = min(max(round(-start / step), 0), count - 1)
    origin, offset = start + nearest * step, cast(index - nearest, dtype)
    # Multiples of `grid` are exact in float32. Adding the remainders last rounds about once.
    grid = math.ulp(min(abs(origin) + abs(step) * count, 2.0**128)) * 2**30
    origin_rest, step_rest = math.fmod(origin, grid), math.fmod(step, grid)
    exact = offset * (step - step_rest) + (origin - origin_rest)
    return exact + (offset * step_rest + origin_rest)


def _require_held(dtype: DType, *numbers: object) -> None:
    """Refuse a Python number that would wrap or overflow in `dtype`."""
    for number in numbers:
        if isinstance(number, int | float):
            cast_number_checked(number, dtype)


def _number(op: str, x: object) -> Any:
    if is_tensor(x) and not x.ndim:
        return x.item()
    if not number_type(x):
        raise TypeError(f"{op}: expected a number or a 0-d tensor, got {type_name(x)}.")
    return x


@ref(out=True, factory=True)
def arange(
    start: Number = 0, end: Number | None = None, step: Number = 1, *, dtype: DType | None = None
) -> Tensor:
    """The vector of `start + i * step` for `i` from 0 up to `ceil((end - start) / step)`.

    So `end` is left out. A single argument is the end. The three are finite, and `step` is not 0
    and does not lead away from `end`. The length is computed in double precision, whatever the
    dtype.

    The result is int64 if all three are ints, and otherwise has the default floating dtype. Each
    element is computed from `i`, so rounding errors do not build up. With `dtype=int64`, all three
    are truncated before the length is found. Any other integer dtype truncates `start` and `step`
    afterwards.

    >>> arange(3)
    tensor([0, 1, 2])
    >>> arange(1, 0, -0.25)
    tensor([1.0000, 0.7500, 0.5000, 0.2500])
    """
    given = (0, start, step) if end is None else (start, end, step)
    first, last, by = numbers = [_number("arange", x) for x in given]
    kinds = {number_type(x) for x in numbers}
    whole = kinds <= {bool, int}
    dtype = or_default(dtype, int64 if whole else None)
    require_dtype("arange", dtype, INTEGER | FLOATING, "a result")
    if complex in kinds or not all(type(x) is not float or math.isfinite(x) for x in numbers):
        raise RuntimeError(f"arange: start, end and step must be real and finite, got {given}.")
    if dtype == int64 and not whole:
        (first, last, by), whole = map(int, numbers), True
    if by == 0 or not expect((last - first) * by >= 0):
        raise ArgumentError(f"arange: a step of {by} does not lead from {first} to {last}.")
    length = -((first - last) // by) if whole else (last - first) / by
    if not expect(length < 2**59):
        raise RuntimeError(f"arange: from {first} to {last} by {by} is too many elements.")
    count = sym_max(math.ceil(length), 0)
    if dtype in INTEGER and not whole:
        first, by, whole = int(first), int(by), True
    exact = int64 if whole else dtypes.computation(dtype)
    _require_held(exact, first, last, by)
    return cast(_progression(first, by, count, exact), dtype)


def _spaced(start: Any, end: Any, steps: int, dtype: DType) -> Tensor:
    """`linspace` in a dtype of at least single precision. Each half counts from its own end."""
    if is_tensor(start) or is_tensor(end):
        first, last = (element("linspace", x, dtype) for x in (start, end))
        gap = (last - first) / sym_max(steps - 1, 1)
        index = wrap(prims.iota(steps))
        early = index < sym_max(steps // 2, 1)
        offset = cast(where(early, index, index - (steps - 1)), dtype)
        values: Tensor = where(early, first, last) + offset * gap
        return values
    if dtype in COMPLEX:
        part = dtypes.INFO[dtype].real
        real = _spaced(start.real, end.real, steps, part)
        return prims.complex(real, _spaced(start.imag, end.imag, steps, part))
    step, late = (end / 2 - start / 2) / sym_max(steps - 1, 1) * 2, steps // 2
    falling = _progression(end, -step, late, dtype).flip(0)
    return cat([_progression(start, step, steps - late, dtype), falling])


def _spacing(
    op: str, start: Any, end: Any, steps: int, dtype: DType | None
) -> tuple[Tensor, DType]:
    """The evenly spaced values in their computation dtype, and the dtype of the result."""
    ends = [start, end]
    if not all((is_tensor(x) and not x.ndim) or number_type(x) for x in ends):
        raise RuntimeError(f"{op}: start and end must be numbers or 0-d tensors.")
    is_complex = any(x.dtype in COMPLEX if is_tensor(x) else isinstance(x, complex) for x in ends)
    dtype = or_default(dtype, dtypes.default_of(complex if is_complex else float))
    require_dtype(op, dtype, COMPLEX if is_complex else NUMERIC, "a result")
    _require_held(dtype, start, end)
    if dtype in INTEGER:
        start, end = (cast(x, dtype) if is_tensor(x) else int(x) for x in ends)
    computation = float64 if dtype in INTEGER else dtypes.computation(dtype)
    return _spaced(start, end, new_shape(op, steps)[0], computation), dtype


@ref(out=True, factory=True)
def linspace(
    start: Tensor | Number, end: Tensor | Number, steps: int, *, dtype: DType | None = None
) -> Tensor:
    """The vector of `start + i * (end - start) / (steps - 1)` for `i` from 0 to `steps - 1`.

    The second half is counted back from `end`, so both ends are exact. One step gives only `start`,
    and none an empty vector. The ends are numbers or 0-d tensors.

    The result has the default floating dtype, or its complex counterpart if an end is complex. An
    integer `dtype` truncates both ends, and then each element.

    >>> linspace(0, 1, 5)
    tensor([0.0000, 0.2500, 0.5000, 0.7500, 1.0000])
    """
    return cast(*_spacing("linspace", start, end, steps, dtype))


@ref(out=True, factory=True)
def logspace(
    start: Tensor | Number,
    end: Tensor | Number,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`base ** linspace(start, end, steps)`, with the dtypes of `linspace`.

    Half precision rounds only the powers. An integer `dtype` truncates both ends and each power,
    but not the exponents between the ends.

    >>> logspace(0, 3, 4, base=2)
    tensor([1., 2., 4., 8.])
    """
    exponents, dtype = _spacing("logspace", start, end, steps, dtype)
    return cast(prims.pow(base, exponents), dtype)


@ref(out=True, factory=True, rounding=NEVER)
def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """An `(n, m)` matrix with ones on its main diagonal and zeros elsewhere.

    By default it is square, and in the default floating dtype.

    >>> eye(2, 3)
    tensor([[1., 0., 0.],
            [0., 1., 0.]])
    """
    rows, columns = map(arange, new_shape("eye", (n, n if m is None else m)))
    return cast(rows.unsqueeze(1) == columns, or_default(dtype))
