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


@ref(random=True, inplace=True)
def uniform(
    input: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Uniform in [from, to)."""
    return between("uniform_", from_, to, input.shape, input.dtype, generator)


@ref(random=True)
def normal_functional(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Normal. Both parts of a complex number have the `mean`, and they share the variance."""
    require_dtype("normal_", input.dtype, INEXACT)
    require_positive("normal_", "std", std, or_zero=True)
    centre = complex(mean, mean) if input.dtype in COMPLEX else mean
    return cast(draws.gaussian(input.shape, input.dtype, generator) * std + centre, input.dtype)


@ref(random=True, inplace=True)
def log_normal(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """The exponential of a normal draw with this `mean` and `std`."""
    require_dtype("log_normal_", input.dtype, FLOATING)
    require_positive("log_normal_", "std", std)
    z = draws.gaussian(input.shape, input.dtype, generator)
    return cast(prims.exp(z * std + mean), input.dtype)


@ref(random=True, inplace=True)
def cauchy(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """With the density `sigma / (pi * ((x - median) ** 2 + sigma ** 2))`."""
    require_dtype("cauchy_", input.dtype, FLOATING)
    require_positive("cauchy_", "sigma", sigma)
    angle = (draws.unit(input.shape, input.dtype, generator) - 0.5) * math.pi
    return cast(prims.tan(angle) * sigma + median, input.dtype)


@ref(random=True, inplace=True)
def exponential(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """With the density `lambd * exp(-lambd * x)`."""
    require_dtype("exponential_", input.dtype, FLOATING)
    require_positive("exponential_", "lambd", lambd)
    return cast(draws.waiting_time(input.shape, input.dtype, generator) / lambd, input.dtype)


@ref(random=True, inplace=True)
def geometric(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """The number of trials up to the first success, each of probability `p`."""
    require_dtype("geometric_", input.dtype, FLOATING | INTEGER)
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must be in (0, 1), got {p}.")
    time = draws.waiting_time(input.shape, input.dtype, generator)
    trials = prims.floor(time / -math.log1p(-p)) + 1
    if input.dtype in FLOATING:
        return cast(trials, input.dtype)
    greatest = dtypes.limits(input.dtype)[1]
    return prims.where(trials < greatest, cast(trials, input.dtype), greatest)


@ref(random=True)
def random(
    input: Tensor, from_: int, to: int | None, *, generator: Generator | None = None
) -> Tensor:
    """Uniform over the integers in [from, to). With no `to`, as far as the dtype counts."""
    require_dtype("random_", input.dtype, dtypes.REAL)
    end = draws.highest_consecutive(input.dtype) + 1 if to is None else to
    return draws.integers("random_", from_, end, input.shape, input.dtype, generator)
