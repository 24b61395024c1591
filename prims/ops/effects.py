"""The four prims that are not pure functions from arrays to an array of known shape."""

from typing import Any

import numpy as np

from prims import dtypes
from prims.core import CALLER, STATE, Array, Shape, Spec, Value
from prims.dtypes import DType
from prims.errors import type_name
from prims.generator import Generator, default_generator, require_traceable, stream_of
from prims.ops.indexing import POSITIONS, position_dtype
from prims.ops.rules import common_shape, constant
from prims.ops.shapes import require_sizes
from prims.prim import Prim, require
from prims.symbolic import Symbolic

_FLOATS = frozenset({dtypes.float32, dtypes.float64})
_DISTRIBUTIONS = {
    "uniform": _FLOATS,
    "normal": _FLOATS,
    "poisson": _FLOATS,
    "bits": frozenset({dtypes.int64}),
}


def _random_spec(
    *rate: Value, distribution: str, shape: Shape, dtype: DType, generator: Generator | None = None
) -> Spec:
    require_sizes(shape)
    require(dtype in _DISTRIBUTIONS.get(distribution, ()), f"no {distribution!r} draws {dtype}.")
    require(len(rate) == (distribution == "poisson"), "'poisson' alone takes an operand, its rate.")
    require(not rate or common_shape(rate) == shape, "the rate must have the result's shape.")
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be a refs.Generator, got {type_name(generator)}.")
    require_traceable(generator or default_generator)
    return Spec(shape, dtype)


def _draw(
    *rate: Array, distribution: str, shape: Shape, dtype: DType, generator: Generator | None
) -> Any:
    stream = stream_of(generator or default_generator)
    if distribution == "bits":
        return stream.integers(-(2**63), 2**63, shape, np.int64)
    if distribution == "poisson":
        return stream.poisson(rate[0], shape).astype(dtype)
    return (stream.random if distribution == "uniform" else stream.standard_normal)(shape, dtype)


random = Prim(
    "random",
    """An array of `shape` and `dtype`, whose elements are independent draws from `distribution`.

    - "uniform": uniform from 0 up to 1, and never 1. `dtype` is float32 or float64.
    - "normal": normal with the mean 0 and the variance 1. `dtype` is float32 or float64.
    - "bits": 64 fair bits, so that every int64 is as likely. `dtype` is int64.
    - "poisson": a count whose mean is the same element of `rate`. `dtype` is float32 or float64.

    Only "poisson" has an operand. Its `rate` has the result's shape, and for an element that is not
    from 0 to `2^62` the outcome is left open. `generator` is the `refs.Generator` to draw from, or
    None for the default one. Which numbers a seed gives is left open. Each call draws anew, so two
    equal nodes must not be merged.

    >>> draws = prims.random(distribution="uniform", shape=(2, 3), dtype=np.float32)
    >>> draws.shape, bool(0 <= draws.min() <= draws.max() < 1)
    ((2, 3), True)
    """,
    _random_spec,
    _draw,
    dtypes=frozenset().union(*_DISTRIBUTIONS.values()),
    jvp=constant,
    random=True,
    effectful=True,
)


def _refuse_batch(problem: str, advice: str) -> Any:
    def refuse(*_: Value, **__: Any) -> None:
        raise RuntimeError(f"vmap: {CALLER.get() or 'this op'} {problem}. {advice}")

    return refuse


def _nonzero_spec(mask: Value, *, dtype: DType | None = None) -> Spec:
    require(mask.ndim == 1, "it takes one dimension; flatten the mask.")
    count: Any = Symbolic.unknown(int, size=True) if STATE.get().trace else None
    return Spec((count,), position_dtype(dtype, mask.shape[0]))


nonzero = Prim(
    "nonzero",
    """The positions at which `mask` is true, in ascending order.

    `mask` and the result have one dim each. The result's size depends on the data, and may be 0. In
    a graph it is a new symbol, which later shapes and attributes may use.

    >>> prims.nonzero(np.array([False, True, True, False]))
    array([1, 2])
    """,
    _nonzero_spec,
    lambda mask, dtype=np.int64: np.flatnonzero(mask).astype(dtype, copy=False),
    dtypes=dtypes.BOOL,
    batch=_refuse_batch(
        "gives a result of dynamic shape, which may differ between examples",
        "Keep the shape fixed with where(mask, x, 0), or call it outside vmap.",
    ),
    effectful=True,
    data_dependent=True,
    notes=POSITIONS,
)


def _item_spec(x: Value) -> Symbolic | None:
    require(x.ndim == 0, "it takes a 0-d operand.")
    return Symbolic.unknown(dtypes.INFO[x.dtype].category) if STATE.get().trace else None


item = Prim(
    "item",
    """The element of a 0-d `x`, exactly, as a Python bool, int, float or complex.

    In a graph the result is a new symbol, which later shapes and attributes may use.

    >>> prims.item(np.array(2.5, np.float16))
    2.5
    """,
    _item_spec,
    lambda x: x.item(),
    batch=_refuse_batch(
        "needs .item() of a batched tensor, for a number or a dynamic shape that may differ "
        "between examples",
        "Compute with the tensor itself, or read the values outside vmap.",
    ),
    effectful=True,
    data_dependent=True,
)


def _check_spec(condition: Value, *, message: str, error: type[Exception] = RuntimeError) -> None:
    """It has no result."""


def _check(condition: Array, *, message: str, error: type[Exception]) -> None:
    if not condition.all():
        raise error(message)


check: Prim = Prim(
    "check",
    """Raise `error(message)` unless every element of `condition` is true. There is no result.

    `condition` may have any shape, and an empty one holds. `error` is a class of exception. Nothing
    uses this node, yet it must not be dropped: it is how a graph refuses data that its ops cannot
    take.

    >>> prims.check(np.array([True, False]), message="a class is out of range", error=IndexError)
    Traceback (most recent call last):
    IndexError: a class is out of range
    """,
    _check_spec,
    _check,
    dtypes=dtypes.BOOL,
    batch=lambda condition, **attrs: check(condition, **attrs),
    effectful=True,
)
