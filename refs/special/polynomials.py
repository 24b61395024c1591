"""The classical orthogonal polynomials."""

import prims
from prims.ops.special.polynomials import MOST_DEGREE
from refs.core import INT_TO_FLOAT, REAL, Tensor, pointwise
from refs.core.declaration import RefFunction
from refs.core.namespaces import named

__all__ = [
    "chebyshev_polynomial_t", "chebyshev_polynomial_u", "chebyshev_polynomial_v",
    "chebyshev_polynomial_w", "hermite_polynomial_h", "hermite_polynomial_he",
    "laguerre_polynomial_l", "legendre_polynomial_p", "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w",
]  # fmt: skip


def _polynomial(name: str, definition: str, at_two: str) -> RefFunction[..., Tensor]:
    """The op whose polynomials of degree 0 to 3 are `at_two` at 2."""
    kind = name.removeprefix("shifted_").replace("_polynomial", "")

    def body(x: Tensor, n: Tensor) -> Tensor:
        x = 2 * x - 1 if name.startswith("shifted") else x
        return prims.polynomial(prims.stop_gradient(n), prims.stop_gradient(x), kind=kind)

    doc = f"""{definition}

    `n` is promoted with `x`, and then truncated. The result is 0 for a degree that is negative or
    that int64 cannot hold, and NaN for any other above {MOST_DEGREE:,}. At an infinite `x` it is
    what the recurrence gives, which is NaN from degree 3 on. There is no gradient.

    >>> special.{name}(2, arange(4))
    tensor([{at_two}])
    """
    return pointwise(INT_TO_FLOAT, dtypes=REAL)(named(name, body, doc))


def _chebyshev(letter: str, first: str, at_two: str) -> RefFunction[..., Tensor]:
    definition = f"`p[n]`, where `p[0] = 1`, `p[1] = {first}` and `p[k + 1] = 2x p[k] - p[k - 1]`."
    return _polynomial(f"chebyshev_polynomial_{letter}", definition, at_two)


def _shifted(letter: str, at_two: str) -> RefFunction[..., Tensor]:
    name = f"chebyshev_polynomial_{letter}"
    return _polynomial(f"shifted_{name}", f"`{name}(2x - 1, n)`.", at_two)


chebyshev_polynomial_t = _chebyshev("t", "x", " 1.,  2.,  7., 26.")
chebyshev_polynomial_u = _chebyshev("u", "2x", " 1.,  4., 15., 56.")
chebyshev_polynomial_v = _chebyshev("v", "2x - 1", " 1.,  3., 11., 41.")
chebyshev_polynomial_w = _chebyshev("w", "2x + 1", " 1.,  5., 19., 71.")
shifted_chebyshev_polynomial_t = _shifted("t", " 1.,  3., 17., 99.")
shifted_chebyshev_polynomial_u = _shifted("u", "  1.,   6.,  35., 204.")
shifted_chebyshev_polynomial_v = _shifted("v", "  1.,   5.,  29., 169.")
shifted_chebyshev_polynomial_w = _shifted("w", "  1.,   7.,  41., 239.")
hermite_polynomial_h = _polynomial(
    "hermite_polynomial_h",
    "The physicists' `H[n]`: `H[0] = 1`, and `H[k + 1] = 2x H[k] - 2k H[k - 1]`.",
    " 1.,  4., 14., 40.",
)
hermite_polynomial_he = _polynomial(
    "hermite_polynomial_he",
    "The probabilists' `He[n]`: `He[0] = 1`, and `He[k + 1] = x He[k] - k He[k - 1]`.",
    "1., 2., 3., 2.",
)
laguerre_polynomial_l = _polynomial(
    "laguerre_polynomial_l",
    "`L[n]`, where `L[0] = 1` and `(k + 1) L[k + 1] = (2k + 1 - x) L[k] - k L[k - 1]`.",
    " 1.0000, -1.0000, -1.0000, -0.3333",
)
legendre_polynomial_p = _polynomial(
    "legendre_polynomial_p",
    "`P[n]`, where `P[0] = 1` and `(k + 1) P[k + 1] = (2k + 1) x P[k] - k P[k - 1]`.",
    " 1.0000,  2.0000,  5.5000, 17.0000",
)
