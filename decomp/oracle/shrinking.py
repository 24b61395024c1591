"""Making a failing call small and plain, so that a person can see what is wrong with it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from decomp.oracle.arrays import broadcasts, span
from decomp.oracle.calls import Call
from decomp.oracle.findings import Finding
from decomp.oracle.triggers import OF_ELEMENTS
from prims import dtypes
from prims.core import Array

_MOST_TRIALS = 40

T = TypeVar("T")


def shrunk(
    call: Call, finding: Finding, findings_of: Callable[[Call], list[Finding]]
) -> tuple[Call, Finding]:
    """The simplest call that was found to fail in the way that `call` does, and how it fails."""
    return descended(call, call, finding, _simpler, lambda x: (x, findings_of(x)), _key)


def descended(
    start: T,
    call: Call,
    finding: Finding,
    simpler: Callable[[T, Finding], Iterator[T]],
    judged: Callable[[T], tuple[Call, list[Finding]]],
    key: Callable[[T], str] = repr,
) -> tuple[Call, Finding]:
    """Go from `start`, which stands for `call`, to whatever is `simpler` and fails alike."""
    tried = {key(start)}
    while True:
        for step in simpler(start, finding):
            if len(tried) > _MOST_TRIALS:
                return call, finding
            if key(step) not in tried:
                tried.add(key(step))
                found, findings = judged(step)
                if alike := [x for x in findings if _alike(x, finding)]:
                    start, call, finding = step, found, alike[0]
                    break
        else:
            return call, finding


def _alike(new: Finding, old: Finding) -> bool:
    """Whether `new` may stand for `old`: it is no lesser, and a baseline knows both or neither."""
    ours, theirs = ((x.kind, x.error_class, bool(x.known)) for x in (new, old))
    return ours == theirs and new.conditions & OF_ELEMENTS <= old.conditions


def _key(call: Call) -> str:
    return repr(call.map(lambda x: (x.shape, x.strides, hash(x.tobytes()))))


def _simpler(call: Call, finding: Finding) -> Iterator[Call]:
    """Simpler calls, those that would gain most first."""
    shapes = [x.shape for x in call.arrays()]
    if finding.index is not None and all(broadcasts(shape, finding.shape) for shape in shapes):
        index, shape = finding.index, finding.shape
        yield call.map(lambda x: np.array([np.broadcast_to(x, shape)[index]]) if x.ndim else x)
    yield call.map(lambda x: np.array(x, order="C"))
    for key in call.kwargs:
        yield replace(call, kwargs={k: x for k, x in call.kwargs.items() if k != key})
    # Dimensions of one size are cut together, since they are likely to have to match.
    for size in sorted({n for shape in shapes for n in shape if n > 1}, reverse=True):
        half = (size + 1) // 2
        for start, stop in ((0, 1), (0, half), (size - half, size), (0, size - 1), (1, size)):
            if size <= 8 or stop - start <= half:
                yield _cut(call, size, slice(start, stop))
    yield call.map(lambda x: x[0] if x.ndim > 1 and len(x) == 1 else x)
    if finding.index is None:
        yield call.map(np.ones_like)
    yield call.map(lambda x: np.full_like(x, x.flat[0]) if x.size > 8 else x)
    yield from (_rounded(call, digits) for digits in (1, 3))


def _cut(call: Call, size: int, part: slice) -> Call:
    def cut(x: Array) -> Array:
        kept = np.asarray(x[tuple(part if n == size else slice(None) for n in x.shape)])
        has_gaps = span(x.shape, [stride // x.itemsize for stride in x.strides]) != x.size
        return kept if has_gaps else np.array(kept, order="K")

    return call.map(cut)


def _rounded(call: Call, digits: int) -> Call:
    def rounded(x: Array) -> Array:
        if x.dtype not in dtypes.ANY_FLOATING or x.size > 256 or not x.flags.c_contiguous:
            return x
        with np.errstate(all="ignore"):
            plain = np.array([float(f"{float(v):.{digits}g}") for v in x.flat]).astype(x.dtype)
            return np.where(np.isfinite(plain), plain, x.ravel()).reshape(x.shape)

    return call.map(rounded)
