"""Derive the polynomials of decomp/compiler/approximations.py.

python -m scripts.fit_coefficients > decomp/compiler/coefficients.py
"""

import numpy as np
from scipy import special

#: A little over the widest argument that is left once multiples of log(2) are taken out.
REDUCED = 0.347
#: Likewise for `(m - 1) / (m + 1)`, where `m` is within a factor of sqrt(2) of 1.
RATIO = 0.1716


def least_greatest(columns, target):
    """The multiples of `columns` whose sum is nearest to `target` at its worst point.

    Lawson's iteration finds them. Each is rounded to float32 in turn, and the later ones are fitted
    again to make up for that.
    """
    coefficients = []
    for first in range(columns.shape[1]):
        free, rest = columns[:, first:], target - columns[:, :first] @ coefficients
        emphasis = np.ones(len(target))
        for _ in range(200):
            root = np.sqrt(emphasis)
            fit = np.linalg.lstsq(free * root[:, None], rest * root)[0]
            emphasis *= np.abs(free @ fit - rest) + 1e-30
            emphasis /= emphasis.sum()
        coefficients.append(float(np.float32(fit[0])))
    return coefficients


def minimax(variable, target, weight, terms):
    """The coefficients that make the greatest weighted error least, the constant term first."""
    powers = variable[:, None] ** np.arange(terms)
    return least_greatest(powers * weight[:, None], target * weight)


def rational(x, target, degree):
    """Two polynomials that start with 1, of `degree` and one more, whose ratio is near `target`.

    `above - target * below` is linear in them. Divided by `above`, it is the relative error.
    """
    powers, above = x[:, None] ** np.arange(1, degree + 2), [1.0]
    columns = np.hstack([powers[:, :degree], -target[:, None] * powers])
    for _ in range(4):
        weight = 1 / np.polyval(above[::-1], x)
        found = least_greatest(columns * weight[:, None], (target - 1) * weight)
        above = [1.0, *found[:degree]]
    return above, [1.0, *found[degree:]]


def nodes(low, high):
    """Chebyshev's points, which crowd toward the ends as the errors' extrema do."""
    return (low + high + (high - low) * np.cos(np.pi * (np.arange(400) + 0.5) / 400)) / 2


def polynomials():
    """Each polynomial's name, what it stands for, and its coefficients."""
    r = nodes(-REDUCED, REDUCED)
    tail = (np.expm1(r) - r) / r**2
    yield "EXP", "(e^r - 1 - r) / r^2", minimax(r, tail, r**2 / np.abs(np.expm1(r)), 5)
    s = nodes(0, RATIO)
    tail = 2 * (np.arctanh(s) / s - 1) / s**2
    yield "LOG", "(2 atanh(s) / s - 2) / s^2, in s^2", minimax(s**2, tail, s**2, 3)
    x = nodes(0, 1)
    yield "ERF_NEAR", "erf(x) / x - 1, in x^2", minimax(x**2, special.erf(x) / x - 1, x**0, 7)
    x = nodes(1, 4)
    tail = special.erfc(x)
    yield "ERF_FAR", "log(erfc(x)), in x - 1", minimax(x - 1, np.log(tail), tail, 7)
    x = nodes(0, 10.1)
    above, below = rational(x, special.erfcx(x), 4)
    yield "ERFCX_ABOVE", "The numerator of erfcx(x)", above
    yield "ERFCX_BELOW", "Its denominator", below


def main():
    print(
        '"""Polynomials, the constant term first. scripts/fit_coefficients.py writes this file."""'
    )
    for name, meaning, coefficients in polynomials():
        print(f"\n#: {meaning}\n{name} = (")
        for coefficient in coefficients:
            print(f"    {np.float32(coefficient)!s},")
        print(")")


if __name__ == "__main__":
    main()
