"""The textbook definition of each smooth pointwise op in mpmath; None off its domain."""

import functools

import mpmath as mp

import refs
from refs import special
from refs.nn import functional


def _exp(x):
    """Past 1e4 every float has overflowed or vanished, and mpmath would take long to say so."""
    return mp.exp(max(min(x, 10**4), -(10**4)))


def _softplus(x):
    return max(x, 0) + mp.log1p(_exp(-abs(x))) if abs(x) > 1 else mp.log1p(mp.exp(x))


def _sigmoid(x):
    return 1 / (1 + _exp(-x))


def _erfcx(x):
    if x > 1e6:
        return (1 - 1 / (2 * x**2) + 3 / (4 * x**4)) / (x * mp.sqrt(mp.pi))
    return mp.exp(x * x) * mp.erfc(x) if x > -100 else _exp(x * x)


def _ndtr(x):
    return mp.ncdf(max(min(x, 100), -100))


def _log_ndtr(x):
    return mp.log1p(-_ndtr(-x)) if x > -1 else mp.log(_erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def _ndtri(p):
    if not 1e-10 < p < 1:
        tail = 0 < p < 1
        return mp.findroot(lambda x: _log_ndtr(x) - mp.log(p), -10) if tail else None
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def _tanhshrink(x):
    return x - mp.tanh(x) if abs(x) > 1e-9 else x**3 / 3 - 2 * x**5 / 15 + 17 * x**7 / 315


def _pole(x):
    return x <= 0 and x == mp.floor(x)


def _gelu_tanh(x):
    return x * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def _mvlgamma(x):
    terms = [mp.loggamma(x - mp.mpf(j) / 2) for j in range(3)] if x > 1 else None
    return terms and sum(terms) + 1.5 * mp.log(mp.pi)


def _elu(x, alpha=1, width=1):
    return x if x > 0 else alpha * mp.expm1(max(x / width, -(10**4)))


def _logaddexp(a, b, unit=1):
    return max(a, b) + _softplus(-abs(a - b) * unit) / unit


def _power(exponent):
    return lambda x: refs.pow(x, exponent), lambda x: x**exponent if x > 0 else None


_SELU_ALPHA = "1.6732632423543772848170429916717"
_SELU_SCALE = "1.0507009873554804934193349852946"

#: For each name, the op and its definition. A complex value also counts as off the domain.
UNARY = {
    **{
        name: (getattr(refs, name), getattr(mp, name))
        for name in ["sqrt", "log", "log1p", "log10", "sin", "cos", "tan", "asin", "acos", "atan"]
    },
    **{name: (getattr(refs, name), getattr(mp, name)) for name in ["asinh", "acosh", "atanh"]},
    **{f"pow {exponent}": _power(exponent) for exponent in [1, 2, 3, 0.5, -0.5, -1, -2, 2.5]},
    "reciprocal": (refs.reciprocal, lambda x: 1 / x),
    "square": (refs.square, lambda x: x * x),
    "rsqrt": (refs.rsqrt, lambda x: 1 / mp.sqrt(x)),
    "exp": (refs.exp, _exp),
    "exp2": (refs.exp2, lambda x: _exp(x * mp.ln2)),
    "expm1": (refs.expm1, lambda x: mp.expm1(x) if abs(x) < 1 else _exp(x) - 1),
    "log2": (refs.log2, lambda x: mp.log(x, 2)),
    "sinh": (refs.sinh, lambda x: mp.sinh(max(min(x, 10**4), -(10**4)))),
    "cosh": (refs.cosh, lambda x: (_exp(x) + _exp(-x)) / 2),
    "tanh": (refs.tanh, mp.tanh),
    "deg2rad": (refs.deg2rad, mp.radians),
    "rad2deg": (refs.rad2deg, mp.degrees),
    "sinc": (refs.sinc, mp.sincpi),
    "sigmoid": (refs.sigmoid, _sigmoid),
    "logit": (refs.logit, lambda x: mp.log(x / (1 - x)) if x < 1 else None),
    "erf": (refs.erf, mp.erf),
    "erfc": (refs.erfc, lambda x: 2 * _ndtr(-x * mp.sqrt(2))),
    "erfinv": (refs.erfinv, lambda x: mp.erfinv(x) if abs(x) < 1 else None),
    "lgamma": (refs.lgamma, lambda x: None if _pole(x) else mp.loggamma(x).real),
    "digamma": (refs.digamma, lambda x: None if _pole(x) else mp.digamma(x)),
    "mvlgamma": (functools.partial(refs.mvlgamma, p=3), _mvlgamma),
    "entr": (special.entr, lambda x: -x * mp.log(x)),
    "erfcx": (special.erfcx, _erfcx),
    "ndtr": (special.ndtr, _ndtr),
    "log_ndtr": (special.log_ndtr, _log_ndtr),
    "ndtri": (special.ndtri, _ndtri),
    "elu": (functional.elu, _elu),
    "celu": (functional.celu, _elu),
    "celu 64": (functools.partial(functional.celu, alpha=64), lambda x: _elu(x, 64, 64)),
    "selu": (functional.selu, lambda x: mp.mpf(_SELU_SCALE) * _elu(x, mp.mpf(_SELU_ALPHA))),
    "leaky_relu": (functional.leaky_relu, lambda x: x if x > 0 else x / 100),
    "softplus": (functional.softplus, lambda x: x if x > 20 else _softplus(x)),
    "logsigmoid": (functional.logsigmoid, lambda x: -_softplus(-x)),
    "silu": (functional.silu, lambda x: x * _sigmoid(x)),
    "mish": (functional.mish, lambda x: x * mp.tanh(_softplus(x))),
    "gelu": (functional.gelu, lambda x: x * _ndtr(x)),
    "gelu tanh": (functools.partial(functional.gelu, approximate="tanh"), _gelu_tanh),
    "softsign": (functional.softsign, lambda x: x / (1 + abs(x))),
    "tanhshrink": (functional.tanhshrink, _tanhshrink),
    "hardsigmoid": (functional.hardsigmoid, lambda x: min(max(x + 3, 0), mp.mpf(6)) / 6),
    "hardswish": (functional.hardswish, lambda x: x * min(max(x + 3, 0), 6) / 6),
}

BINARY = {
    "hypot": (refs.hypot, mp.hypot),
    "atan2": (refs.atan2, mp.atan2),
    "pow": (refs.pow, lambda a, b: _exp(b * mp.log(a)) if a > 0 else None),
    "ldexp": (refs.ldexp, lambda a, b: a * _exp(b * mp.ln2)),
    "logaddexp": (refs.logaddexp, _logaddexp),
    "logaddexp2": (refs.logaddexp2, lambda a, b: _logaddexp(a, b, mp.ln2)),
    "xlogy": (refs.xlogy, lambda a, b: a * mp.log(b)),
    "xlog1py": (special.xlog1py, lambda a, b: a * mp.log1p(b) if b > -1 else None),
    "lerp": (functools.partial(refs.lerp, weight=0.25), lambda a, b: (3 * a + b) / 4),
}
