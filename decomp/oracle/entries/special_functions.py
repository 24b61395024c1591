"""Entries of Bessel's functions, the relatives of gamma, and the orthogonal polynomials."""

from dataclasses import replace

import numpy as np
import sympy
from sympy import Eq, Expr, exp, nan, oo

import prims
import refs
from decomp.oracle.calls import Operand, call
from decomp.oracle.entries.notation import cases, isinf, real_part, special
from decomp.oracle.entries.registry import elementwise, family
from decomp.oracle.entries.transcendental import steep_far_out
from decomp.oracle.expected import Expected
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.pointwise import Elementwise
from decomp.oracle.inputs.values import specials
from prims.core import Array
from prims.ops.special.polynomials import MOST_DEGREE
from refs import special as S

_EDGES = (0, -0.0, np.inf, -np.inf, np.nan, -1, 1, 2.5)


def _operand(arguments: dict[str, Operand]) -> Array:
    return real_part(arguments.get("input", arguments.get("x", 0)))


def _bessel_far_out(expected: Expected, kind: str = "j", **arguments: Operand) -> Expected:
    """Far out, a step spans many periods of J and Y, whose slope is up to `|x|^-0.5`."""
    size = np.abs(_operand(arguments))
    far = (size > 2**10) & (size < np.inf) & (kind[0] in "jy")
    return replace(expected, scale=np.where(far, np.sqrt(size), expected.scale))


def _airy_far_out(expected: Expected, x: Operand, **_: object) -> Expected:
    """So it does of Ai below 0, where the slope is up to `|x|^0.25`."""
    depth = np.clip(-real_part(x), 0, 1e240)
    return replace(expected, scale=np.where(depth > 2**7, depth**1.25, expected.scale))


def _spherical_far_out(expected: Expected, x: Operand, **_: object) -> Expected:
    return steep_far_out(expected, x)


elementwise(prims.bessel, lambda x, kind: special(kind)(x), adjusted=_bessel_far_out)
for _kind in ("j0", "j1", "y0", "y1"):
    elementwise(f"special.bessel_{_kind}", special(_kind), adjusted=_bessel_far_out)
elementwise(
    S.spherical_bessel_j0,
    lambda x: cases((1, Eq(x, 0)), (0, isinf(x)), sympy.sin(x) / x),
    adjusted=_spherical_far_out,
)
elementwise(S.i0e, special("i0e"))
elementwise(S.i1e, special("i1e"))
elementwise([refs.i0, S.modified_bessel_i0], lambda x: exp(abs(x)) * special("i0e")(x))
elementwise([S.i1, S.modified_bessel_i1], lambda x: exp(abs(x)) * special("i1e")(x))
elementwise(S.scaled_modified_bessel_k0, special("k0e"))
elementwise(S.scaled_modified_bessel_k1, special("k1e"))
elementwise(S.modified_bessel_k0, lambda x: exp(-x) * special("k0e")(x))
elementwise(S.modified_bessel_k1, lambda x: exp(-x) * special("k1e")(x))
elementwise([S.airy_ai, prims.airy_ai], special(prims.airy_ai), adjusted=_airy_far_out)


def _polygamma(n: int, x: Expr) -> Expr:
    if not n:
        return special(prims.digamma)(x)
    return cases((nan, Eq(x, -oo if n == 1 else oo)), special(prims.polygamma)(n, x))


elementwise(refs.polygamma, _polygamma, Elementwise(statics={"n": (0, 1, 2, 5, 20, -1)}))


def _tiled(d: Draw, *operands: Array) -> list[Array]:
    """Operands of any length that repeat a few values, since each takes long to find exactly."""
    count = d.size("length", usual=40)
    return [np.resize(x, count) for x in operands]


def _pairs(d: Draw, first: object, second: object) -> list[Array]:
    return [d.of(x.ravel()) for x in np.meshgrid(np.array(first), np.array(second))]


def _shapes(d: Draw, other: Array | float = 2.0, **options: object) -> Calls:
    """Ranks, a scalar beside a tensor, and shapes that do and do not broadcast."""
    yield from (call(d.between(2, 3, *shape), other, **options) for shape in ((), (0,), (2, 3)))
    yield from (call(d.between(2, 3, 2), d.between(2, 3, *s), **options) for s in ((3,), (3, 1)))


@family(prims.zeta, S.zeta, regimes=(), formula=lambda s, q: special(prims.zeta)(s, q))
def _zeta(d: Draw) -> Calls:
    """Not every binade: at a large negative `q` the usual method sums `-q` terms."""
    yield call(*_tiled(d, d.between(1.01, 9, 61), d.between(0.1, 9, 61)))
    yield call(d.between(1.01, 40, 20), d.of(2 ** d.rng.uniform(-10, 15, 20)))
    yield call(d.of(d.index(8, 12, low=2)), d.between(-9, 0, 12))
    yield call(d.of([1, 0.5, 2, 2, 2.5, np.nan, 2]), d.of([2, 2, 0, -3, -0.5, 2, np.nan]))
    yield from _shapes(d)


@family(prims.polygamma, regimes=(), formula=lambda n, x: special(prims.polygamma)(n, x))
def _derivatives(d: Draw) -> Calls:
    yield call(*_tiled(d, d.of(d.index(7, 61, low=1)), d.between(-9, 9, 61)))
    yield call(d.of(d.index(41, 20, low=1)), d.of(2 ** d.rng.uniform(-10, 15, 20)))
    yield call(*_pairs(d, (1, 2, 0, -1, 1.5, np.nan), _EDGES))
    yield from _shapes(d)


@family(refs.igamma, prims.igamma, regimes=(), formula=lambda a, x: special(prims.igamma)(a, x))
@family(refs.igammac, prims.igammac, regimes=(), formula=lambda a, x: special(prims.igammac)(a, x))
def _incomplete_gamma(d: Draw) -> Calls:
    """Kernels change their method by the sizes of `a` and `x`, and by how near the two are."""
    yield call(*_tiled(d, d.between(0.1, 9, 61), d.between(0.1, 9, 61)))
    yield call(*(d.of(2 ** d.rng.uniform(-12, 9, 60)) for _ in range(2)))
    a = 2 ** d.rng.uniform(2, 9.9, 40)
    yield call(d.of(a), d.of(np.abs(a + 3 * np.sqrt(a) * d.rng.standard_normal(40))))
    yield call(d.of([2048, 2048, 30000]), d.of([1984, 2176, 30000]))
    yield call(*_pairs(d, _EDGES, _EDGES))
    yield from _shapes(d, d.of(2))  # PyTorch takes no number here.


@np.errstate(over="ignore")
def _rounds_at_each_step(expected: Expected, n: Operand, nearness: Array | float = 0) -> Expected:
    """A recurrence rounds `n` times, and the sign of a zero is an accident of its steps."""
    degree = np.clip(np.nan_to_num(real_part(n)), 0, MOST_DEGREE)
    growth = 1 + degree / 2 + np.fmin(degree**2, nearness)
    return replace(expected, scale=expected.scale * growth, zero_sign_defined=False)


def _of_ref(expected: Expected, n: Operand, **_: object) -> Expected:
    return _rounds_at_each_step(expected, n)


def _of_prim(expected: Expected, a: Operand, **_: object) -> Expected:
    return _rounds_at_each_step(expected, a)


def _of_shifted(expected: Expected, x: Operand, n: Operand, **_: object) -> Expected:
    """Near 0, rounding `2x - 1` moves `x` by far more than its own last place."""
    with np.errstate(all="ignore"):
        return _rounds_at_each_step(expected, n, 0.5 / np.abs(real_part(x)))


def _past_the_limit(eps: float, n: Operand = 0, a: Operand = 0, **_: object) -> Array:
    degree = real_part(n) + real_part(a)
    return (degree >= MOST_DEGREE + 1) & (degree < np.inf)


def _polynomials(d: Draw) -> Calls:
    """Kernels change their method by the degree, and at the ends of the interval."""
    kind = d.options("kind")
    order = -1 if kind else 1  # The prim takes the degree first.
    for x, n in (
        _tiled(d, d.between(-1.5, 1.5, 61), d.of(d.index(13, 61))),
        (d.between(-1, 1, 30), d.of(d.index(41, 30))),
        (d.between(-30, 30, 30), d.between(-2, 12, 30)),
        (d.of(2 ** d.rng.uniform(-20, 0, 20)), d.of(d.index(10, 20))),
        _pairs(d, (-1, 0, 0.5, 1), (2, 5, 9, 10, 25)),
        _pairs(d, real_part(specials(d.dtype)[:7]), (-1, 0, 1, 2, 3)),
    ):
        yield call(*(x, n)[::order], **kind)
    yield from _shapes(d, **kind)


def _enter_polynomial(name: str) -> None:
    function = special(name.removeprefix("shifted_").replace("_polynomial", ""))
    shifted = name.startswith("shifted")
    family(
        f"special.{name}",
        regimes=(),
        formula=lambda x, n: function(n, 2 * x - 1 if shifted else x),
        adjusted=_of_shifted if shifted else _of_ref,
        unjudged=_past_the_limit,
    )(_polynomials)


for _name in (name for name in dir(S) if "_polynomial_" in name):
    _enter_polynomial(_name)
family(
    prims.polynomial,
    regimes=(),
    formula=lambda n, x, kind: special(kind)(n, x),
    adjusted=_of_prim,
    unjudged=_past_the_limit,
)(_polynomials)
