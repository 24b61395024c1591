"""The samplers that fill a tensor. Each reads only its shape and dtype; methods write in place."""

import math

import prims
from prims import dtypes
from prims.generator import Generator
from refs.core import (
    COMPLEX,
    FLOATING,
    INEXACT,
    INTEGER,
    DType,
    Shape,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
)
from refs.sampling import draws

_FILLS = """
The result has the shape and the dtype of `input`, whose values are not read, and its elements are
independent. The method of Tensor writes it into `input`.
"""


def require_positive(op: str, name: str, value: Tensor | float, or_zero: bool = False) -> None:
    """Refuse a parameter of a distribution that is not positive."""
    if not (value >= 0 if or_zero else value > 0):
        raise RuntimeError(f"{op}: {name} must be {'>=' if or_zero else '>'} 0, got {value}.")


def between(
    op: str, low: float, high: float, shape: Shape, dtype: DType, generator: Generator | None
) -> Tensor:
    """Uniform in [low, high), and so in both parts of a complex number."""
    require_dtype(op, dtype, INEXACT, "a result")
    if dtype in COMPLEX:
        parts = (
            between(op, low, high, shape, dtypes.INFO[dtype].real, generator) for _ in range(2)
        )
        return prims.complex(*parts)
    least, greatest = dtypes.limits(dtype)
    if low > high:
        raise RuntimeError(f"{op}: the range [from, to) needs from <= to, got {low} and {high}.")
    if not (least <= low and high <= greatest and high - low <= greatest):
        raise RuntimeError(f"{op}: the range [{low}, {high}) is out of bounds for {dtype}.")
    u = draws.unit(shape, dtype, generator)
    if (low, high, u.dtype) == (0, 1, dtype):
        return u
    # Rounding could reach the open end.
    last = constant(high, dtype).nextafter(constant(low, dtype))
    return prims.minimum(cast(u * (high - low) + low, dtype), last)


@ref(random=True, inplace=True, notes=_FILLS)
def uniform(
    input: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Draws that are uniform in `[from, to)`, or are `from` if the two are equal.

    The dtype is floating or complex, and must hold both ends and their distance. No draw is rounded
    up to `to`, and each part of a complex number is a draw of its own.

    >>> x = empty(100).uniform_(2, 3)
    >>> ((x >= 2) & (x < 3)).all()
    tensor(True)
    """
    return between("uniform_", from_, to, input.shape, input.dtype, generator)


@ref(random=True, notes=_FILLS)
def normal_functional(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Normal draws with this `mean` and the standard deviation `std`, which is not negative.

    The dtype is floating or complex. Each part of a complex number has the `mean`, and half the
    variance.

    >>> empty(2).normal_(7, 0)
    tensor([7., 7.])
    """
    require_dtype("normal_", input.dtype, INEXACT)
    require_positive("normal_", "std", std, or_zero=True)
    centre = complex(mean, mean) if input.dtype in COMPLEX else mean
    return cast(draws.gaussian(input.shape, input.dtype, generator) * std + centre, input.dtype)


@ref(random=True, inplace=True, notes=_FILLS)
def log_normal(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """`exp(mean + std * z)` for standard normal draws `z`.

    So `mean` and the positive `std` are those of the logarithm. The dtype is floating.

    >>> (empty(100).log_normal_(0, 1) > 0).all()
    tensor(True)
    """
    require_dtype("log_normal_", input.dtype, FLOATING)
    require_positive("log_normal_", "std", std)
    z = draws.gaussian(input.shape, input.dtype, generator)
    return cast(prims.exp(z * std + mean), input.dtype)


@ref(random=True, inplace=True, notes=_FILLS)
def cauchy(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Draws with the density `sigma / (pi * ((x - median)^2 + sigma^2))`.

    `sigma` is positive, and the dtype is floating.

    >>> empty(2, 3).cauchy_().shape
    (2, 3)
    """
    require_dtype("cauchy_", input.dtype, FLOATING)
    require_positive("cauchy_", "sigma", sigma)
    angle = (draws.unit(input.shape, input.dtype, generator) - 0.5) * math.pi
    return cast(prims.tan(angle) * sigma + median, input.dtype)


@ref(random=True, inplace=True, notes=_FILLS)
def exponential(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Draws with the density `lambd * exp(-lambd * x)` for `x > 0`, whose mean is `1 / lambd`.

    `lambd` is positive, and the dtype is floating.

    >>> (empty(100).exponential_(2) > 0).all()
    tensor(True)
    """
    require_dtype("exponential_", input.dtype, FLOATING)
    require_positive("exponential_", "lambd", lambd)
    return cast(draws.waiting_time(input.shape, input.dtype, generator) / lambd, input.dtype)


@ref(random=True, inplace=True, notes=_FILLS)
def geometric(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """The number of trials up to and including the first success, each of probability `p`.

    So `k = 1, 2, ...` has the probability `(1 - p)^(k - 1) * p`, where `0 < p < 1`. The dtype is
    floating or an integer, and a count that an integer dtype cannot hold becomes its greatest
    value.

    >>> (empty(100).geometric_(0.5) >= 1).all()
    tensor(True)
    """
    require_dtype("geometric_", input.dtype, FLOATING | INTEGER)
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must be in (0, 1), got {p}.")
    time = draws.waiting_time(input.shape, input.dtype, generator)
    trials = prims.floor(time / -math.log1p(-p)) + 1
    if input.dtype in FLOATING:
        return cast(trials, input.dtype)
    greatest = dtypes.limits(input.dtype)[1]
    return prims.where(trials < greatest, cast(trials, input.dtype), greatest)


@ref(random=True, notes=_FILLS)
def random(
    input: Tensor, from_: int, to: int | None, *, generator: Generator | None = None
) -> Tensor:
    """Uniform draws from the integers in `[from, to)`, in any real dtype.

    Without a `to`, the range includes the dtype's greatest value, or for a floating dtype the last
    of the consecutive integers that it holds, such as `2^24` in float32.

    >>> empty(3).random_(7, 8)
    tensor([7., 7., 7.])
    """
    require_dtype("random_", input.dtype, dtypes.REAL)
    end = draws.highest_consecutive(input.dtype) + 1 if to is None else to
    return draws.integers("random_", from_, end, input.shape, input.dtype, generator)
