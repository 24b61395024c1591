"""Bessel's functions and Airy's. As in PyTorch, only `i0`, `i1`, `i0e` and `i1e` have gradients."""

import math

import prims
from refs.core import INT_TO_FLOAT, REAL, Tensor, pointwise
from refs.elementwise import exp, sin, where

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "i0", "i0e", "i1", "i1e",
    "modified_bessel_i0", "modified_bessel_i1", "modified_bessel_k0", "modified_bessel_k1",
    "scaled_modified_bessel_k0", "scaled_modified_bessel_k1", "spherical_bessel_j0",
]  # fmt: skip

_special = pointwise(INT_TO_FLOAT, dtypes=REAL)


def _constant(x: Tensor, kind: str) -> Tensor:
    return prims.bessel(prims.stop_gradient(x), kind=kind)


def _grown(scaled: Tensor, x: Tensor) -> Tensor:
    """`scaled * exp(|x|)`, in which the exponential alone would overflow too soon."""
    half = exp(abs(x) / 2)
    return scaled * half * half


@_special
def bessel_j0(input: Tensor) -> Tensor:
    """Bessel's `J0`: the mean of `cos(input * sin(t))` over a period. It is NaN at infinity.

    >>> special.bessel_j0(tensor([0.0, 1.0]))
    tensor([1.0000, 0.7652])
    """
    return _constant(input, "j0")


@_special
def bessel_j1(input: Tensor) -> Tensor:
    """Bessel's `J1`, which is the derivative of `-J0`. It is NaN at infinity.

    >>> special.bessel_j1(tensor([0.0, 1.0]))
    tensor([0.0000, 0.4401])
    """
    return _constant(input, "j1")


@_special
def bessel_y0(input: Tensor) -> Tensor:
    """Bessel's `Y0`, of the second kind. It is `-inf` at 0, and NaN below 0 and at infinity.

    >>> special.bessel_y0(tensor([0.0, 1.0]))
    tensor([  -inf, 0.0883])
    """
    return _constant(input, "y0")


@_special
def bessel_y1(input: Tensor) -> Tensor:
    """Bessel's `Y1`, the derivative of `-Y0`. It is `-inf` at 0, and NaN below 0 and at infinity.

    >>> special.bessel_y1(tensor([0.0, 1.0]))
    tensor([   -inf, -0.7812])
    """
    return _constant(input, "y1")


@_special
def spherical_bessel_j0(x: Tensor) -> Tensor:
    """`sin(x) / x`, with its limits: 1 at 0, and 0 at either infinity.

    >>> special.spherical_bessel_j0(tensor([0.0, 1.0]))
    tensor([1.0000, 0.8415])
    """
    x = prims.stop_gradient(x)
    return where(x == 0, 1, where(abs(x) == math.inf, 0, sin(x) / x))


@_special
def i0e(input: Tensor) -> Tensor:
    """`exp(-|input|) * i0(input)`, which is 0 at either infinity.

    >>> special.i0e(tensor([0.0, 100.0]))
    tensor([1.0000, 0.0399])
    """
    return prims.bessel(input, kind="i0e")


@_special
def i1e(input: Tensor) -> Tensor:
    """`exp(-|input|) * i1(input)`, which is 0 at either infinity.

    >>> special.i1e(tensor([-1.0, 100.0]))
    tensor([-0.2079,  0.0397])
    """
    return prims.bessel(input, kind="i1e")


def _i0_slope(input: Tensor) -> Tensor:
    return i1(input)


def _i1_slope(input: Tensor, out: Tensor) -> Tensor:
    tiny = abs(input) < 2.0**-30
    return where(tiny, 0.5, i0(input) - out / where(tiny, 1, input))


@pointwise(
    INT_TO_FLOAT, dtypes=REAL, name="i0", derivative=_i0_slope, method=True, inplace="function"
)
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function `I0`: the sum of `(input / 2)^(2k) / k!^2`. NaN at infinity.

    >>> i0(tensor([0.0, 1.0]))
    tensor([1.0000, 1.2661])
    """
    return _grown(i0e(input), input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_i1_slope)
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function `I1`, which is the derivative of `i0`. It is NaN at infinity.

    >>> special.i1(tensor([0.0, 1.0]))
    tensor([0.0000, 0.5652])
    """
    return _grown(i1e(input), input)


@_special
def modified_bessel_i0(input: Tensor) -> Tensor:
    """`i0`, without a gradient.

    >>> special.modified_bessel_i0(tensor([0.0, 1.0]))
    tensor([1.0000, 1.2661])
    """
    return i0(prims.stop_gradient(input))


@_special
def modified_bessel_i1(input: Tensor) -> Tensor:
    """`i1`, without a gradient.

    >>> special.modified_bessel_i1(tensor([0.0, 1.0]))
    tensor([0.0000, 0.5652])
    """
    return i1(prims.stop_gradient(input))


@_special
def scaled_modified_bessel_k0(x: Tensor) -> Tensor:
    """`exp(x) * modified_bessel_k0(x)`, which is 0 at infinity.

    >>> special.scaled_modified_bessel_k0(tensor([1.0, 100.0]))
    tensor([1.1445, 0.1252])
    """
    return _constant(x, "k0e")


@_special
def scaled_modified_bessel_k1(x: Tensor) -> Tensor:
    """`exp(x) * modified_bessel_k1(x)`, which is 0 at infinity.

    >>> special.scaled_modified_bessel_k1(tensor([1.0, 100.0]))
    tensor([1.6362, 0.1258])
    """
    return _constant(x, "k1e")


@_special
def modified_bessel_k0(input: Tensor) -> Tensor:
    """`K0`: the integral of `exp(-input * cosh(t))` over `t > 0`. It is `inf` at 0, and NaN below.

    >>> special.modified_bessel_k0(tensor([0.0, 1.0]))
    tensor([   inf, 0.4210])
    """
    return _constant(input, "k0e") * exp(-prims.stop_gradient(input))


@_special
def modified_bessel_k1(input: Tensor) -> Tensor:
    """`K1`, which is the derivative of `-K0`. It is `inf` at 0, and NaN below.

    >>> special.modified_bessel_k1(tensor([0.0, 1.0]))
    tensor([   inf, 0.6019])
    """
    return _constant(input, "k1e") * exp(-prims.stop_gradient(input))


@_special
def airy_ai(x: Tensor) -> Tensor:
    """Airy's `Ai`: the solution of `y'' = x y` that decays for large `x`. It is NaN at infinity.

    >>> special.airy_ai(tensor([0.0, 1.0]))
    tensor([0.3550, 0.1353])
    """
    return prims.airy_ai(prims.stop_gradient(x))
