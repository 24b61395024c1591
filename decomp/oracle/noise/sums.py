"""The error of adding terms one by one, which is the least accurate of the honest orders."""

import math
from typing import NamedTuple

import numpy as np

from decomp.oracle.noise.formats import Format
from prims.core import Array

#: A bias of known size and unknown presence is simulated as this many standard deviations.
_BIAS_IN_SIGMAS = 2.5
#: A chain of fewer terms has no bias that its random error would not cover.
SHORT = 8
#: Below this, the squares of float64 terms underflow.
_LEAST_SQUARE = 1e-300


class Deviation(NamedTuple):
    """The standard deviations of the two parts of an error."""

    #: Of the part that is independent from element to element.
    random: Array
    #: Of the part that all elements share, with the sign that it has at each.
    bias: Array | None = None


def of_chain(
    total: Array, squares: Array, count: Array | int, unit: float, inner: int, on: Format | None
) -> Deviation:
    """The error of a sum.

    Args:
        total: the sum.
        squares: the sum of the squares of its terms.
        count: how many terms it has.
        unit: the unit roundoff of the accumulator.
        inner: how many terms each of those is itself the sum of.
        on: the format whose matrix unit may do the adding, if one may.
    """
    square, length = square_of(total), count * inner
    # The running total goes from 0 to `total`, and wanders on the way as a random walk does.
    running = np.sqrt(square / 3 + squares / 2 + _LEAST_SQUARE * (total != 0))
    random = running * (unit / 2 * np.sqrt(length + 2))
    gain: Array | None = None
    # Terms that differ by less than the accumulator's last place are all rounded the same way.
    if np.any(
        squares * (count / (1 + 1e-14 + np.square(3 * unit * count))) < square * (length > SHORT)
    ):
        spread = np.maximum(squares * count / square - (1 + 1e-14), 0) / np.square(unit * count)
        gain = np.exp(np.fmax(-2 * spread, -50)) * (count > 1) * (length * unit / 2)
    if on is not None:
        step, blocks = _step(on), length / on.block
        random = random + running * (step * (0.6 * np.sqrt(length) + 0.1 * blocks))
        # Each term, and the total of each block, loses half a step of its magnitude.
        same_sign = np.where(squares > 0, running * np.sqrt(count / squares), 0)
        lost = step * (0.65 * inner * same_sign + blocks / 4)
        gain = np.minimum(lost if gain is None else gain + lost, 1)
    return Deviation(random, None if gain is None else total * (gain / _BIAS_IN_SIGMAS))


def square_of(x: Array) -> Array:
    """The square of each magnitude."""
    return np.asarray(np.square(np.abs(x) if x.dtype.kind == "c" else x))


def _step(on: Format) -> float:
    """The step to which a matrix unit truncates, relative to its accumulator, on average."""
    return 0.72 * 2.0 ** (1 - on.aligned_bits)


def on_top(count: int, unit: float, on: Format | None) -> float:
    """The relative error of an accumulator to which a chain of `count` small terms is added."""
    truncated = 0 if on is None or count == 1 else 0.6 * math.sqrt(count) + count / on.block / 5
    return unit / 2 * math.sqrt(1 + count) + (_step(on) * truncated if on else 0)


def residues(terms: Array, total: Array, unit: float) -> Array:
    """What each term loses when it is added to an accumulator of the size of `total`.

    These add up where many terms are equal, or too small to change the accumulator.
    """
    step = np.ldexp(unit, np.frexp(np.abs(total))[1])
    return np.asarray(np.where(total == 0, 0, terms - np.rint(terms / step) * step))
