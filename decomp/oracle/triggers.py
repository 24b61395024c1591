"""What sets a fault off: the conditions that a failing call and its wrong elements meet."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.arrays import broadcasts, wide_dtype
from decomp.oracle.calls import Call
from decomp.oracle.comparing import Kind
from prims import dtypes
from prims.core import Array, Op

SUBNORMAL, EXTREME, NON_FINITE = "subnormals", "extreme range", "NaN or infinite inputs"
#: The classes of values that are not ordinary. An element is in the last one that fits it.
CLASSES = (EXTREME, SUBNORMAL, NON_FINITE)
MINOR = frozenset({SUBNORMAL, EXTREME})
#: The condition of an error that is no more than `SLIGHT_RATIO` times its bound.
SLIGHT, SLIGHT_RATIO = "slight errors", 16
#: The conditions that are about elements. All others are about a call as a whole.
OF_ELEMENTS = frozenset({*CLASSES, SLIGHT})
#: An axis longer than this is past a kernel's first tile.
_LONG = 32


@dataclass(frozen=True)
class Signature:
    """The circumstances of a finding, by which a later check knows it again."""

    dtypes: frozenset[str]
    conditions: frozenset[str]
    #: For a pointwise op of one tensor, an interval that holds the inputs that it is wrong on.
    inputs: tuple[float, float] | None = None

    def admits(self, other: "Signature") -> bool:
        """Whether `other` has the same class of values and meets every condition, inputs aside."""
        return (
            (self.dtypes <= other.dtypes or not other.dtypes)
            and self.conditions <= other.conditions
            and self.conditions.issuperset(other.conditions.intersection(CLASSES))
        )

    def covers(self, other: "Signature") -> bool:
        """Whether it admits `other` and all of its inputs."""
        low, high = self.inputs or (-math.inf, math.inf)
        first, last = other.inputs or (-math.inf, math.inf)
        return self.admits(other) and low <= first and last <= high


def condensed(signatures: Iterable[Signature]) -> tuple[Signature, ...]:
    """A few signatures that cover all of these, in a fixed order."""
    merged: dict[object, Signature] = {}
    for x in signatures:
        key = x.dtypes, x.conditions, x.inputs and x.inputs[0] < 0
        if x.inputs and (known := merged.get(key, x).inputs):
            x = replace(x, inputs=(min(known[0], x.inputs[0]), max(known[1], x.inputs[1])))
        merged[key] = x
    found = merged.values()
    kept = (x for x in found if not any(y is not x and y.dtypes and y.covers(x) for y in found))
    return tuple(
        sorted(kept, key=lambda x: (sorted(x.dtypes), sorted(x.conditions), x.inputs or ()))
    )


def minor_concern(kind: str, conditions: Iterable[str]) -> str | None:
    """What a fault concerns, if that is only what few programs depend on."""
    if kind == Kind.ZERO_SIGN:
        return "the sign of zero"
    return min(MINOR.intersection(conditions), default=None)


def interval_around(x: Array) -> tuple[float, float]:
    """Powers of two around finite numbers of one sign, so that another draw falls within too."""
    least, most = (float(size) for size in (np.abs(x).min(), np.abs(x).max()))
    low = math.ldexp(0.5, math.frexp(least)[1]) if least else 0.0
    high = (
        min(2 * math.ldexp(0.5, math.frexp(most)[1]), float(np.finfo(float).max)) if most else 0.0
    )
    return (-high, -low) if x.flat[0] < 0 else (low, high)


def class_of(inputs: Iterable[Array], wanted: Array, actual: Array) -> Array:
    """For each element, 0 if it is ordinary and else its place in CLASSES, counted from 1."""
    found = [_class(_size(x), x.dtype) for x in inputs if x.dtype in dtypes.ANY_INEXACT]
    if wanted.dtype in dtypes.ANY_INEXACT:
        # A tiny result that came out as 5 is no matter of range.
        size, other = _size(wanted), np.nan_to_num(_size(actual), nan=1)
        size = np.where(size < 1, np.minimum(np.maximum(size, other), 1), size)
        found.append(_class(np.where(np.isfinite(size), size, 1), wanted.dtype))
    return np.asarray(functools.reduce(np.maximum, found, np.zeros(wanted.shape, int)))


def _size(x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(x.astype(wide_dtype(x.dtype))))


def _class(size: Array, dtype: dtypes.DType) -> Array:
    """A number is extreme if its square leaves the range that its dtype computes in."""
    computed = dtypes.finfo(dtypes.computation(dtype))
    least, most = float(computed.tiny) ** 0.5, float(computed.max) ** 0.5
    is_subnormal = size < float(dtypes.finfo(dtype).tiny)
    tests = [size == 0, ~np.isfinite(size), is_subnormal, (size < least) | (size > most)]
    return np.select(tests, [0, 3, 2, 1])


@dataclass(frozen=True)
class Circumstances:
    """What is notable about one call."""

    op: Op | None
    call: Call

    @functools.cached_property
    def signature(self) -> Signature:
        """That of a finding about the call as a whole."""
        typed = (x.dtype if isinstance(x, np.ndarray) else x for x in self.call.leaves())
        names = frozenset(x.name for x in typed if isinstance(x, np.dtype))
        return Signature(names, frozenset(self._conditions()))

    def meeting(self, *conditions: str) -> Signature:
        """The signature with further conditions."""
        return replace(self.signature, conditions=self.signature.conditions.union(conditions))

    def operands(self, elements: Array) -> list[Array]:
        """What goes into the `elements` of a result: those beside them, or each array's largest."""
        arrays = self.call.arrays()
        if self.is_elementwise(elements):
            return [np.broadcast_to(x, elements.shape)[elements] for x in arrays]
        inexact = (x for x in arrays if x.dtype in dtypes.ANY_INEXACT and x.size)
        return [np.asarray(x.flat[np.argmax(_size(x))]) for x in inexact]

    def is_elementwise(self, result: Array) -> bool:
        """Whether each element of `result` comes from those beside it in the arguments."""
        shapes = [x.shape for x in self.call.arrays()]
        is_pointwise = self.op is not None and self.op.traits.elementwise
        return is_pointwise and all(broadcasts(shape, result.shape) for shape in shapes)

    def _conditions(self) -> Iterator[str]:
        if self.op is None or self.call.is_trial:
            yield self.call.label
            return
        for x in self.call.arrays():
            met = {
                "a strided input": not x.flags.c_contiguous,
                "an empty input": not x.size,
                "a 0-d input": not x.ndim,
                "a long axis": max(x.shape, default=0) > _LONG,
            }
            yield from filter(met.get, met)
        binder = self.op.binder
        for name, x in (
            dict(zip(binder.positional, self.call.args, strict=False)) | self.call.kwargs
        ).items():
            if name not in binder.required and not binder.is_default(name, x):
                yield f"{name}={x!r}" if isinstance(x, str | bool) else f"{name}=..."
