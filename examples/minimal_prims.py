"""The minimal target in plain Python, following the prims' docstrings and docs/prims.md.

    python examples/minimal_prims.py

It checks each kernel with `decomp.check`, and then runs a small model on them. NumPy only holds the
data: every element is computed as a Python number. Where the specification leaves a result open,
these kernels often choose otherwise than primref's own.
"""

import cmath
import functools
import itertools
import math
import operator
import random as python_random
import sys
from fractions import Fraction

import numpy as np

import decomp
import prims
import refs

#: By the name of the prim. Each takes its operands by position and its attributes by keyword.
KERNELS = {}


def kernel(function):
    KERNELS[f"prims.{function.__name__.rstrip('_')}"] = function
    return function


# Arrays, as row-major lists of Python numbers.


def elements(x, shape=()):
    """The elements of `x`. A 0-d `x` stands for every element of `shape`."""
    return x.ravel().tolist() * (1 if x.ndim else math.prod(shape))


def array(values, shape, dtype):
    """Integers wrap, and floats are rounded to `dtype`."""
    if prims.dtype_to_type(dtype) is int:
        low, count = refs.iinfo(dtype).min, 2 ** refs.iinfo(dtype).bits
        values = [(x - low) % count + low for x in values]
    with np.errstate(all="ignore"):
        return np.array(values, dtype).reshape(shape)


def strides_of(shape):
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def places(shape, strides, start=0):
    """Where each element of `shape` lies in a list, if each dim takes its stride through that."""
    found = [start]
    for size, stride in zip(shape, strides, strict=True):
        found = [place + i * stride for place in found for i in range(size)]
    return found


def strided(x, shape, strides, start=0):
    values = elements(x)
    return array([values[place] for place in places(shape, strides, start)], shape, x.dtype)


# Arithmetic and selection. Python computes in double precision, and `array` rounds that.


def pointwise(name, function, dtype=None):
    def run(*operands):
        # `check`, unlike a graph, may pass a number. It takes the dtype of the operand beside it.
        like = next((x for x in operands[::-1] if isinstance(x, np.ndarray)), None)
        operands = [x if isinstance(x, np.ndarray) else scalar(x, like.dtype) for x in operands]
        shape = max((x.shape for x in operands), key=len)
        values = map(function, *(elements(x, shape) for x in operands))
        return array(list(values), shape, dtype or like.dtype)

    KERNELS[f"prims.{name}"] = run


def divide(a, b):
    if b:
        return a / b
    return math.nan if a == 0 else a * math.copysign(math.inf, b.real)


def truncated_quotient(a, b):
    if b == 0:
        raise RuntimeError("integer division by zero")
    return math.trunc(Fraction(a, b))


def elementary(name):
    """Python raises where the prim gives NaN or an infinity."""

    def function(x):
        try:
            return getattr(cmath if isinstance(x, complex) else math, name)(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return -math.inf if name == "log" and x == 0 else math.nan

    return function


pointwise("add", operator.add)
pointwise("mul", operator.mul)
pointwise("div", divide)
pointwise("idiv", truncated_quotient)
for _name in ("sqrt", "exp", "log", "sin", "cos"):
    pointwise(_name, elementary(_name))
pointwise("eq", operator.eq, refs.bool)
pointwise("lt", operator.lt, refs.bool)
pointwise("where", lambda condition, a, b: a if condition else b)


# Conversions.


def to_float(x, dtype):
    """A float that rounds to `dtype` as the real number `x` must."""
    if dtype.itemsize == 1:
        return to_float8(array([to_float(x, refs.float32)], (), refs.float32).item(), dtype)
    if isinstance(x, float):
        return x
    # Going through a double would round a long integer twice.
    digits = 1 - round(math.log2(refs.finfo(dtype).eps))
    unit = 2 ** max(x.bit_length() - digits, 0)
    return float(round(Fraction(x, unit)) * unit)


def to_float8(x, dtype):
    if dtype == refs.float8_e4m3fn and abs(x) > 448:
        return math.copysign(448, x)
    if dtype != refs.float8_e8m0fnu or not math.isfinite(x):
        return x
    if abs(x) < 2.0**-126:
        return 2.0**-127 if abs(x) <= 2.0**-127 else 2.0**-126
    fraction, exponent = math.frexp(abs(x))
    return 2.0 ** (exponent - (fraction < 0.75))


def converted(x, dtype):
    category = prims.dtype_to_type(dtype)
    if category is bool:
        return x != 0
    if category is int:
        return math.trunc(x.real) if math.isfinite(x.real) else 0
    if category is float:
        return to_float(x.real, dtype)
    part = prims.corresponding_real_dtype(dtype)
    return complex(to_float(x.real, part), to_float(x.imag, part))


@kernel
def scalar(number, dtype):
    return array([converted(number, dtype)], (), dtype)


@kernel
def convert_element_type(x, *, dtype):
    return array([converted(value, dtype) for value in elements(x)], x.shape, dtype)


@kernel
def bitcast(x, *, dtype):
    old, new = x.dtype.itemsize, dtype.itemsize
    shape = x.shape if new == old else (*x.shape, old // new) if new < old else x.shape[:-1]
    return np.frombuffer(bytearray(x.tobytes()), dtype).reshape(shape)


# Shapes.


@kernel
def broadcast_in_dim(x, *, shape, dims):
    strides = [0] * len(shape)
    for dim, size, stride in zip(dims, x.shape, strides_of(x.shape), strict=True):
        strides[dim] = 0 if size == 1 else stride
    return strided(x, shape, strides)


@kernel
def reshape(x, *, shape):
    return array(elements(x), shape, x.dtype)


@kernel
def transpose(x, *, order):
    strides = strides_of(x.shape)
    return strided(x, [x.shape[dim] for dim in order], [strides[dim] for dim in order])


@kernel
def slice_(x, *, starts, stops, steps):
    shape, strides = list(map(len, map(range, starts, stops, steps))), strides_of(x.shape)
    start = sum(map(operator.mul, starts, strides))
    return strided(x, shape, list(map(operator.mul, steps, strides)), start)


@kernel
def cat(*operands, dim):
    outer, inner = operands[0].shape[:dim], operands[0].shape[dim + 1 :]
    sources = [(iter(elements(x)), math.prod(x.shape[dim:])) for x in operands]
    values = []
    for _ in range(math.prod(outer)):
        for source, count in sources:
            values += itertools.islice(source, count)
    return array(values, (*outer, sum(x.shape[dim] for x in operands), *inner), operands[0].dtype)


# Structure.


def total(values):
    """Adding in a tree keeps the rounding error of a long sum small."""
    half = len(values) // 2
    return sum(values) if half < 32 else total(values[:half]) + total(values[half:])


def extremum(pick):
    return lambda values: math.nan if any(x != x for x in values) else pick(values)


COMBINERS = {
    "set": lambda values: values[-1],
    "sum": total,
    "prod": lambda values: functools.reduce(operator.mul, values or [1]),
    "max": extremum(max),
    "min": extremum(min),
}


def indexed_places(x, index, dim):
    """The place among the elements of `x` that each element of `index` names."""
    strides, positions = strides_of(x.shape), elements(index)
    if not all(0 <= position < x.shape[dim] for position in positions):
        raise IndexError(f"an index is out of range for the size {x.shape[dim]}")
    lanes = places(index.shape, [*strides[:dim], 0, *strides[dim + 1 :]])
    return [lane + i * strides[dim] for lane, i in zip(lanes, positions, strict=True)]


@kernel
def iota(*, length, dtype=refs.int64):
    return array(range(length), (length,), dtype)


@kernel
def gather(x, index, *, dim):
    values = elements(x)
    return array([values[place] for place in indexed_places(x, index, dim)], index.shape, x.dtype)


@kernel
def scatter(x, index, source, *, dim, combiner="set"):
    groups = [[value] for value in elements(x)]
    for place, value in zip(indexed_places(x, index, dim), elements(source), strict=True):
        groups[place].append(value)
    return array(list(map(COMBINERS[combiner], groups)), x.shape, x.dtype)


@kernel
def reduce(x, *, dims, combiner):
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    shape, count = [x.shape[dim] for dim in kept], math.prod(x.shape[dim] for dim in dims)
    values = elements(transpose(x, order=(*kept, *dims)))
    groups = (values[i * count : (i + 1) * count] for i in range(math.prod(shape)))
    return array(list(map(COMBINERS[combiner], groups)), shape, x.dtype)


@kernel
def matmul(a, b, *, dtype=None):
    (*batch, m, k), n = a.shape, b.shape[-1]
    left, right, values = elements(a), elements(b), []
    for matrix in range(math.prod(batch)):
        rows = [left[i * k : (i + 1) * k] for i in range(matrix * m, (matrix + 1) * m)]
        columns = [right[matrix * k * n + j : (matrix + 1) * k * n : n] for j in range(n)]
        values += [total(list(map(operator.mul, row, col))) for row in rows for col in columns]
    return array(values, (*batch, m, n), dtype or a.dtype)


# Effects.


def poisson(rate):
    """The number of arrivals in a unit of time, which takes as many steps as it counts."""
    times = itertools.accumulate(python_random.expovariate(1) for _ in itertools.count())
    return next(count for count, time in enumerate(times) if time >= rate)


@kernel
def random(*rate, distribution, shape, dtype, generator=None):
    if distribution == "poisson":
        return array(list(map(poisson, elements(rate[0]))), shape, dtype)
    digits = 24 if dtype == refs.float32 else 53  # With more, a draw could round up to 1.
    draw = {
        "uniform": lambda: python_random.getrandbits(digits) / 2**digits,
        "normal": python_random.gauss,
        "bits": lambda: python_random.getrandbits(64),
    }[distribution]
    return array([draw() for _ in range(math.prod(shape))], shape, dtype)


@kernel
def nonzero(mask, *, dtype=refs.int64):
    positions = [i for i, is_true in enumerate(elements(mask)) if is_true]
    return array(positions, (len(positions),), dtype)


@kernel
def item(x):
    return elements(x)[0]


@kernel
def check(condition, *, message, error=RuntimeError):
    if not all(elements(condition)):
        raise error(message)


# A model.


def attention(tokens, table, weight):
    """The log-probabilities of each next token, from one layer of causal attention."""
    F = refs.nn.functional
    x = F.layer_norm(F.embedding(tokens, table), table.shape[1:])
    q, k, v = F.linear(x, weight).chunk(3, -1)
    x = x + F.gelu(F.scaled_dot_product_attention(q, k, v, is_causal=True))
    return F.linear(x, table).log_softmax(-1)


def run(function, *arrays):
    """Lower `function` to the minimal target, and run it on these kernels."""
    return decomp.lower(decomp.trace(function, *arrays), "minimal").run(*arrays, kernels=KERNELS)


def example_arguments():
    rng = np.random.default_rng(0)
    table, weight = (rng.standard_normal((rows, 8), np.float32) for rows in (11, 24))
    return rng.integers(11, size=(2, 5)), table, weight


#: Nothing can say what a random draw should have been, and `scalar` is no prim.
CHECKED = [name for name in KERNELS if name not in ("prims.random", "prims.scalar")]

if __name__ == "__main__":
    reports = [decomp.check(name, KERNELS[name]) for name in CHECKED]
    print(*reports, sep="\n")
    arguments = example_arguments()
    error = (run(attention, *arguments) - attention(*map(refs.tensor, arguments))).abs().max()
    print(f"The model differs from its refs by at most {error:.1e}.")
    sys.exit(not all(report.ok for report in reports))
