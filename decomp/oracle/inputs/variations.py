"""Calls in the shapes of a user's example, with values that a fault cannot hide behind."""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from decomp.oracle.arrays import laid_out, widened
from decomp.oracle.calls import Call
from prims import dtypes
from prims.core import Array, Shape

#: How many times larger than ordinary a large value is, if its dtype has the range.
_LARGE = 256.0


@dataclass(frozen=True)
class Operand:
    """One floating tensor of the example, for which values are drawn."""

    example: Array
    #: How many such tensors come before it in the call.
    position: int
    rng: np.random.Generator

    @property
    def shape(self) -> Shape:
        """The example's."""
        return tuple(self.example.shape)

    @property
    def size(self) -> float:
        """The root mean square of the example, or 1 if that says nothing."""
        found = math.sqrt(float(np.mean(np.abs(widened(self.example)) ** 2)))
        return found if 0 < found < math.inf else 1.0

    @property
    def reach(self) -> float:
        """A factor that the dtype can bear a few times over."""
        return min(_LARGE, float(dtypes.limits(self.example.dtype)[1] ** 0.3))

    def normal(self) -> Array:
        """Standard normal values."""
        real = np.asarray(self.rng.standard_normal(self.shape))
        if self.example.dtype in dtypes.COMPLEX:
            return np.asarray(real + 1j * self.rng.standard_normal(self.shape))
        return real


Values: TypeAlias = Callable[[Operand], Array]


def _both_signs(x: Operand) -> Array:
    return x.size * x.normal()


def _large_mean(x: Operand) -> Array:
    """The spread is still some ULPs of the mean."""
    return x.size * (min(1000, 0.25 / float(dtypes.finfo(x.example.dtype).eps)) + x.normal())


def _spiked(end: int) -> Values:
    """A term at either end of an axis weighs as much as all the others, and most that at `end`."""

    def values(x: Operand) -> Array:
        found = x.normal()
        for axis in np.argsort(x.shape):
            length, lines = x.shape[axis], np.moveaxis(found, axis, 0)
            height = min(math.sqrt(length), x.reach)
            for index, factor in ((-1 - end, -0.5), (end, 1.0)) if length > 2 else ():
                lines[index] = factor * height * x.rng.uniform(1, 2, lines.shape[1:])
        return x.size * found

    return values


def _sprinkled(*specials: float) -> Values:
    def values(x: Operand) -> Array:
        found = np.asarray(_both_signs(x))
        if x.position == 0:
            found.flat[x.rng.integers(found.size, size=len(specials))] = specials
        return found

    return values


@dataclass(frozen=True)
class Variation:
    """A kind of values."""

    name: str
    values: Values
    #: Whether a module gets other parameters too.
    varies_state: bool = False
    #: Whether it has values that are not finite.
    is_special: bool = False
    #: The fewest floating tensors that a call must have for it to be worth trying.
    operands: int = 0


SPIKES = Variation("spikes at the end of each axis", _spiked(-1))
#: Those that find the most come first.
VARIATIONS = (
    Variation("values of both signs", _both_signs),
    Variation("other parameters", _both_signs, varies_state=True),
    Variation("large values", lambda x: max(x.size, 0.5) * x.reach * x.normal()),
    Variation("tiny values", lambda x: min(x.size, 1) * 1e-3 * x.normal()),
    SPIKES,
    Variation("very negative values", lambda x: max(x.size, 1) * (4 * x.normal() - 150)),
    Variation("a large mean", _large_mean),
    Variation("spikes at the start of each axis", _spiked(0)),
    Variation("fairly large values", lambda x: 8 * _both_signs(x)),
    # So a product of two operands is very negative, as the scores of attention may be.
    Variation(
        "operands of opposite signs", lambda x: x.size * (x.normal() + 6 * (-1) ** x.position)
    ),
    # So a bias or a residual does not dilute a small error in what it is added to.
    Variation(
        "each operand smaller than the one before",
        lambda x: _both_signs(x) * 16.0 ** (1 - min(x.position, 3)),
        operands=3,
    ),
)
#: How many of those every reference gets.
ESSENTIAL = 5
WITH_NAN = Variation("a NaN", _sprinkled(math.nan), is_special=True)
WITH_INFINITIES = Variation("infinities", _sprinkled(math.inf, -math.inf), is_special=True)


def varied(
    example: Call, variation: Variation, buffers: Container[str], rng: np.random.Generator
) -> Iterator[Call]:
    """A call in `variation`; then ever more cautious ones, for a reference with a smaller domain.

    In the second, a tensor that has one sign in the example keeps it. In the third it keeps its
    values too, in another order, and indices stay as they are.
    """
    state = example.state
    if variation.varies_state:
        state = {name: _other_state(x, name in buffers, rng) for name, x in state.items()}
    for caution in range(3):
        positions = iter(range(len(example.arrays())))

        def change(x: Array, caution: int = caution, positions: Iterator[int] = positions) -> Array:
            if not x.size:
                return x
            if x.dtype not in dtypes.ANY_INEXACT or _is_mask(x):
                return _rolled(x) if caution < 2 and variation is VARIATIONS[0] else x
            values, sign = variation.values(Operand(x, next(positions), rng)), _sign(x)
            # A lone number is most often a scale.
            if sign and (caution or x.size == 1):
                values = sign * np.abs(values) if caution < 2 else rng.permuted(x)
            return _stored(_structured(np.asarray(values), widened(x)), x)

        yield replace(
            example.map(change),
            state=state,
            label=variation.name,
            varies_state=variation.varies_state,
        )


def _stored(values: Array, like: Array) -> Array:
    """`values` in the dtype and layout of `like`, and within its range unless they are infinite."""
    if like.dtype in dtypes.ANY_FLOATING:
        wide = widened(np.asarray(values))
        values = np.where(np.isinf(wide), wide, np.clip(wide, *dtypes.limits(like.dtype)))
    return laid_out(np.asarray(values).astype(like.dtype), like)


def _structured(values: Array, example: Array) -> Array:
    """`values` with any structure of the example that a kernel may rely on, and no chance gives."""
    length = example.shape[-1] if example.ndim else 0
    if length < 4 or example.dtype.kind != "f" or (example == example.flat[0]).all():
        return values
    # Rotary embeddings repeat their angles, in halves or in pairs.
    for places in (np.arange(length) % (length // 2), np.arange(length) // 2 * 2):
        if np.array_equal(example, example[..., places]):
            return values[..., places]
    if example.min() >= 0 and np.allclose(example.sum(-1), 1, atol=2**-7):
        return np.asarray(np.abs(values) / np.abs(values).sum(-1, keepdims=True))
    if example.ndim > 1 and example.shape[-2] >= 4:
        for part in (np.triu, np.tril):
            values = part(values) if np.array_equal(example, part(example)) else values
        if np.array_equal(example, example.mT):
            return np.asarray(np.triu(values) + np.triu(values, 1).mT)
    return values


def _sign(x: Array) -> int:
    """The sign of all elements, if they share one."""
    if x.dtype in dtypes.COMPLEX:
        return 0
    wide = widened(x)
    return int((wide >= 0).all()) - int((wide <= 0).all())


def _is_mask(x: Array) -> bool:
    """Whether floats stand for truth values or labels, as 0 and -inf do, or 1 and -1."""
    wide = widened(x).ravel()
    if not np.isfinite(wide).all():
        return True
    others = wide[wide != wide[0]]
    return x.size > 3 and others.size > 0 and bool((others == others[0]).all())


def _rolled(x: Array) -> Array:
    """Indices with their rows moved on by one, which keeps them valid, unless they are in order."""
    axis = next((axis for axis, length in enumerate(x.shape) if length > 1), None)
    if axis is None:
        return x
    lines = np.moveaxis(widened(x).real, axis, 0)
    if (lines[1:] >= lines[:-1]).all() or (lines[1:] <= lines[:-1]).all():
        return x
    return laid_out(np.roll(x, 1, axis), x)


def _other_state(x: Array, is_buffer: bool, rng: np.random.Generator) -> Array:
    """A parameter near `x`. A buffer is changed only if it is constant, as a new variance is."""
    if x.dtype not in dtypes.ANY_FLOATING or not x.size:
        return x
    wide = widened(x)
    if is_buffer and (x.size == 1 or (wide != wide.flat[0]).any()):
        return x
    change = np.asarray(rng.standard_normal(x.shape, np.float32) / 4)
    return _stored(wide * np.exp(change) if wide.any() else change, x)
