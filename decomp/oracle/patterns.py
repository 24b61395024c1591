"""Saying where the wrong elements of a result lie, and how they are wrong."""

import math
from dataclasses import dataclass

import numpy as np

from decomp.oracle.arrays import widened
from prims.core import Array, Shape

#: A rule holds if it covers this share of the elements, since some may be right by chance.
_MOST = 0.9
_MOST_LISTED = 4
_PIXELS = 256


@dataclass(frozen=True)
class ErrorMap:
    """The error of one result over its bound, with the last dim across and all others down."""

    title: str
    shape: Shape
    #: The largest ratio in each cell, which is one element unless the result is large.
    cells: Array

    @classmethod
    def of(cls, title: str, ratios: Array) -> "ErrorMap":
        """The map of a result that is not empty."""
        cells = ratios.reshape(-1, ratios.shape[-1] if ratios.ndim else 1)
        for axis, length in enumerate(cells.shape):
            starts = np.arange(0, length, -(-length // _PIXELS))
            cells = np.maximum.reduceat(cells, starts, axis)
        return cls(title, ratios.shape, cells)


def described_errors(wrong: Array, actual: Array, exact: Array) -> str:
    """As in 'the last row of each 64, as zero', or 'everywhere, by a factor of 1.01'."""
    with np.errstate(all="ignore"):
        got, wanted = (widened(x) + 0.0 for x in (actual, exact))
        known = np.isfinite(wanted)
        places = [
            (axis, np.flatnonzero(wrong.any(tuple(d for d in range(wrong.ndim) if d != axis))))
            for axis in range(wrong.ndim)
        ]
        narrowed = [(axis, at) for axis, at in places if len(at) < _MOST * wrong.shape[axis]]
        count = int(wrong.sum())
        throughout = count > 1 and _is_scaled(got[known], wanted[known])
        if throughout or count >= _MOST * np.count_nonzero(wrong | (wanted != 0)):
            return f"everywhere{_manner(got[known], wanted[known])}"
        rules = [_rule(at, wrong.shape, axis) for axis, at in narrowed]
        return _place(wrong, count, [x for x in rules if x]) + _manner(got[wrong], wanted[wrong])


def _place(wrong: Array, count: int, rules: list[str]) -> str:
    if count == 1:
        index = [int(i) for i in np.argwhere(wrong)[0]]
        return "only the last element" if wrong.flat[-1] else f"only the element at {index}"
    share = f"{count:,} of {wrong.size:,} elements"
    first = int(np.argmax(wrong))
    if wrong.ndim > 1:
        rows, columns = np.nonzero(wrong.any(tuple(range(wrong.ndim - 2))))
        overlap = min(rows.max(), columns.max()) - max(rows.min(), columns.min()) > 2
        for side, holds in (("on", np.equal), ("above", np.less), ("below", np.greater)):
            if overlap and holds(rows, columns).all():
                return f"{share}, {side} the diagonal"
    if rules:
        return f"{share}, in {' and '.join(rules)}"
    if first and count >= _MOST * (wrong.size - first):
        return f"{share}, all after the first {first:,} in row-major order"
    return f"{share}, scattered"


def _rule(at: Array, shape: Shape, axis: int) -> str | None:
    """Some indices along one axis in words, if there are words for them."""
    length, count = shape[axis], len(at)
    nouns = {len(shape) - 1: "column", len(shape) - 2: "row"} if len(shape) > 1 else {0: "element"}
    noun = nouns.get(axis, "slice")
    suffix = "" if axis in nouns else f" along dim {axis}"
    if words := _run(at, length, noun):
        return words + suffix
    periods = {int(gap) for gap in at[1:9] - at[0]}
    for period in sorted(p for p in periods if 1 < p <= length / 2):
        phases = np.unique(at % period)
        is_whole = count >= _MOST * np.isin(np.arange(length) % period, phases).sum()
        if is_whole and len(phases) < period and (words := _run(phases, period, noun)):
            return f"{words} of each {period}{suffix}"
    for period in (2**k for k in range(4, int(math.log2(length)))):
        phases = np.unique(at % period)
        if count > 8 and len(phases) <= period / 2 and (words := _run(phases, period, noun)):
            return f"{words} of each {period}{suffix}"
    return f"{noun}s {', '.join(map(str, at))}{suffix}" if count <= _MOST_LISTED else None


def _run(at: Array, length: int, noun: str) -> str | None:
    """Consecutive indices in words."""
    first, last = int(at[0]), int(at[-1])
    count = last - first + 1
    if len(at) < _MOST * count:
        return None
    amount = noun if count == 1 else f"{count} {noun}s"
    if last == length - 1 and count > first:
        return f"all but the first {noun if first == 1 else f'{first} {noun}s'}"
    if last == length - 1 or first == 0:
        return f"the {'last' if first else 'first'} {amount}"
    return f"{noun} {first}" if count == 1 else f"{noun}s {first} to {last}"


def _manner(got: Array, wanted: Array) -> str:
    if np.isnan(got).all():
        return ", as NaN"
    if not got.any():
        return ", as zero"
    if (got == got[0]).all() and (got.size > 1 or np.isinf(got[0])):
        return f", as {got[0]:.4g}"
    error = got - wanted
    if got.size > 1 and got.dtype.kind == "f":
        if _is_scaled(got, wanted):
            gain = float(error @ wanted / (wanted @ wanted))
            digits = max(1 - math.floor(math.log10(abs(gain))), 2)
            return f", by a factor of {round(1 + gain, digits):.15g}"
        if error.std() < abs(error.mean()) / 2:
            return f", by an offset of {error.mean():.2g}"
    return ""


def _is_scaled(got: Array, wanted: Array) -> bool:
    """Whether one factor accounts for most of the error."""
    error = got - wanted
    explained = np.abs(np.vdot(wanted, error)) ** 2 / np.vdot(wanted, wanted).real
    return bool(0 < 0.75 * np.vdot(error, error).real < explained < np.inf)
