"""A few calls of every prim, on operands that lie away from its kinks and poles."""

import numpy as np

import prims
from prims import dtypes

_RANDOM = np.random.default_rng(0)


def real(*shape, low=0.2, high=0.8):
    return _RANDOM.uniform(low, high, shape)


def signed(*shape):
    return np.asarray(real(*shape) * _RANDOM.choice([-1, 1], shape))


def imaginary(*shape):
    return signed(*shape) + 1j * signed(*shape)


def whole(*shape, high=4):
    return _RANDOM.integers(1, high, shape)


def call(*operands, **attrs):
    return operands, attrs


def _each(names, *makers):
    return {name: [make() for make in makers] for name in names.split()}


_INDEX = np.array([[2, 0, 2, 1], [1, 1, 0, 2]])
_WITH_ZEROS = np.array([[0.5, 0.0, 0.7, 0.3], [0.0, 0.4, 0.0, 0.9]])
_EXTREMA = ("max", "min")

SAMPLES = {
    **_each(
        "neg abs sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh "
        "asinh atanh clone stop_gradient",
        lambda: call(real(2, 2)),
        lambda: call(imaginary(2)),
    ),
    **_each("erf erfc erfcx erfinv ndtri lgamma digamma", lambda: call(real(2, 2))),
    **_each("floor round", lambda: call(real(3, high=0.4) + 2)),
    **_each(
        "add sub mul div pow",
        lambda: call(real(2, 2), signed(2, 2)),
        lambda: call(real(), signed(3)),
        lambda: call(imaginary(2), imaginary(2)),
    ),
    **_each(
        "fmod maximum minimum atan2 complex eq lt le",
        lambda: call(signed(2, 2), signed(2, 2)),
        lambda: call(signed(3), signed()),
    ),
    **_each(
        "idiv bitwise_and bitwise_or bitwise_xor shift_left shift_right",
        lambda: call(whole(2, 3, high=99), whole(2, 3)),
    ),
    **_each("real imag", lambda: call(imaginary(3))),
    "acosh": [call(real(3) + 1), call(imaginary(2))],
    "airy_ai": [call(signed(3))],
    "bessel": [call(real(3) + 1, kind=kind) for kind in prims.bessel.traits.modes["kind"]],
    **_each("igamma igammac", lambda: call(real(3) + 1, real(3))),
    "polygamma": [call(np.array([1.0, 2, 3]), real(3) + 1)],
    "polynomial": [call(np.array([1.0, 2, 3]), signed(3), kind="legendre_p")],
    "zeta": [call(real(3) + 2, real(3))],
    "where": [call(signed(4) > 0, real(4), real(4)), call(np.array(True), real(), real(2))],
    "convert_element_type": [
        call(real(3), dtype=dtypes.complex128),
        call(imaginary(3), dtype=dtypes.float64),
    ],
    "bitcast": [
        call(imaginary(3), dtype=dtypes.float64),
        call(real(3, 2), dtype=dtypes.complex128),
        call(whole(3), dtype=dtypes.int16),
    ],
    "broadcast_in_dim": [call(real(2, 1), shape=(2, 2, 3), dims=(0, 2))],
    "reshape": [call(real(2, 3), shape=(3, 1, 2))],
    "transpose": [call(real(2, 3, 2), order=(2, 0, 1))],
    "slice": [call(real(2, 6), starts=(1, 1), stops=(2, 6), steps=(1, 3))],
    "flip": [call(real(2, 3), dims=(1,))],
    "pad": [call(real(2, 2), low=(1, 0), high=(0, 2), interior=(0, 1), value=3.0)],
    "cat": [call(real(2, 1), real(2, 2), dim=1)],
    "unfold": [call(real(2, 7), dim=1, size=2, step=2, dilation=2)],
    "fold": [call(real(3, 2, 2), dim=0, length=7, step=2, dilation=2)],
    "affine_view": [call(real(3, 4), shape=(2, 2), starts=(0, 1), steps=((1, 1), (0, 1)))],
    "iota": [call(length=3)],
    "gather": [call(real(2, 3), _INDEX, dim=1)],
    "scatter": [
        call(real(2, 4), np.array([[2, 0], [1, 3]]), real(2, 2), dim=1, combiner="set"),
        call(real(2, 3), _INDEX, _WITH_ZEROS, dim=1, combiner="prod"),
        *(call(real(2, 3), _INDEX, real(2, 4), dim=1, combiner=c) for c in ("sum", *_EXTREMA)),
    ],
    "reduce": [
        call(_WITH_ZEROS, dims=(1,), combiner="prod"),
        call(imaginary(3), dims=(0,), combiner="prod"),
        *(call(real(2, 2, 2), dims=(0, 2), combiner=c) for c in ("sum", "prod", *_EXTREMA)),
    ],
    "scan": [
        call(_WITH_ZEROS, dim=1, combiner="prod"),
        *(call(real(3, 2), dim=0, combiner=c) for c in ("sum", "prod", *_EXTREMA)),
    ],
    "argreduce": [call(real(3, 2), dim=0, combiner=c) for c in _EXTREMA],
    "argsort": [call(real(2, 4), dim=1, descending=True)],
    "matmul": [call(real(2, 1, 2), real(2, 2, 2)), call(imaginary(2, 2), imaginary(2, 1))],
    "fft": [call(imaginary(3, 2), dim=0), call(imaginary(3), dim=0, inverse=True)],
    "triangular_solve": [
        call(real(2, 2, 2), real(2, 2, 1), upper=True),
        call(imaginary(2, 2), imaginary(2, 2), upper=False, unit_diagonal=True),
    ],
    "cholesky": [call(imaginary(2, 2) + 3 * np.eye(2))],
    "lu": [call(signed(3, 2)), call(imaginary(2, 3))],
    "ldl": [call(imaginary(3, 3), hermitian=True)],
    "qr": [call(signed(3, 2)), call(imaginary(2, 3), mode="complete")],
    "eigh": [call(imaginary(2, 2)), call(signed(2, 2), upper=True, vectors=False)],
    "eig": [call(imaginary(2, 2)), call(signed(2, 2), vectors=False)],
    "svd": [
        call(imaginary(3, 2)),
        call(signed(2, 3), full=True),
        call(signed(2, 2), vectors=False),
    ],
    "matrix_exp": [call(signed(2, 2)), call(imaginary(2, 2), imaginary(2, 2))],
    "random": [
        call(distribution="uniform", shape=(2,), dtype=dtypes.float32),
        call(distribution="bits", shape=(2,), dtype=dtypes.int64),
    ],
    "nonzero": [call(np.array([True, False, True]))],
    "item": [call(real())],
    "check": [call(real(2) > 0, message="never")],
}

#: Every sample of every prim that is a pure function. A prim with no sample is a KeyError.
PURE = [
    (prim, *sample)
    for name, prim in prims.PRIMS.items()
    for sample in SAMPLES[name]
    if not prim.effectful
]
