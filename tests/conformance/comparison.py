"""Running one program on PyTorch and on refs, and finding every way in which the two differ."""

import builtins
import enum
import itertools
import textwrap
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import refs
from tests.conformance.conversion import (
    OutOfScopeError,
    copied,
    is_tensor,
    leaves,
    mapped,
    tensors,
    to_array,
    to_numpy,
    to_refs,
)
from tests.conformance.elements import is_identical, wrong_values, wrong_zeros
from tests.conformance.witnesses import double_runs, witnesses


class Call(NamedTuple):
    """Arguments, with PyTorch's tensors."""

    args: tuple
    kwargs: dict

    def __str__(self):
        shown = mapped(lambda x: _Shown(x) if is_tensor(x) else x, self)
        parts = [*map(repr, shown[0]), *(f"{k}={v!r}" for k, v in shown[1].items())]
        return f"({', '.join(textwrap.shorten(part, 80, placeholder='...') for part in parts)})"


class _Shown(NamedTuple):
    tensor: torch.Tensor

    def __repr__(self):
        x = self.tensor
        text = f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
        if not x.is_contiguous():
            text += f"/{x.stride()}"
        return f"{text}={to_numpy(x.reshape(())).item():.6g}" if x.numel() == 1 else text


class Aspect(enum.Flag):
    """What is compared, beside the structure, dtypes and shapes of the results."""

    VALUES = enum.auto()
    #: No tolerance applies to the values.
    EXACTNESS = enum.auto()
    ZERO_SIGNS = enum.auto()
    #: What the arguments hold afterwards.
    WRITES = enum.auto()
    #: Which results share memory with the arguments and with each other.
    ALIASING = enum.auto()
    STRIDES = enum.auto()
    USUAL = VALUES | ZERO_SIGNS | WRITES | ALIASING


def lacks_kernel(error):
    """Whether eager refuses only for want of a CPU kernel, which binds no one."""
    return "not implemented for '" in str(error)


class Trial(NamedTuple):
    """One comparison: of `program(torch, ...)` with `program(refs, ...)` on copies of a call."""

    program: Callable
    call: Call
    aspects: Aspect = Aspect.USUAL
    #: Which of a check's trials of one sample this is.
    part: str = ""
    #: What refs runs in place of `program`.
    route: Callable | None = None
    #: The op whose formula gives the exact result, if it has one.
    formula: str | None = None
    #: Whether an error of eager's means that there is nothing to compare with.
    skips: Callable = lacks_kernel


class Difference(NamedTuple):
    """One way in which refs differs. If in values, it has every element that does."""

    text: str
    got: np.ndarray | None = None
    want: np.ndarray | None = None
    #: The same elements of the operands, if they all broadcast to the result.
    operands: tuple = ()


class Comparison(NamedTuple):
    """What a trial found, how many elements it compared, and whether eager refused the call."""

    differences: list
    values: int = 0
    refused: bool = False


def described(error):
    """An exception on one line, with the place in our source that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]} [{place}:{frame.lineno}]"


def run_eager(program, call):
    """Eager's result, the arguments as it left them, and whether it drew random numbers."""
    args, kwargs = copied(call)
    before = torch.get_rng_state()
    result = program(torch, *args, **kwargs)
    return result, (args, kwargs), not torch.equal(before, torch.get_rng_state())


def _structure(x):
    """The nesting of a result, with the fields of a named tuple."""
    if not isinstance(x, list | tuple):
        return "tensor" if is_tensor(x) else type(x).__name__
    return getattr(x, "__match_args__", ()), [_structure(item) for item in x]


def _broadcasts(x, to):
    sizes = zip(x.shape[::-1], to.shape[::-1], strict=False)
    return x.ndim <= to.ndim and all(n in (1, m) for n, m in sizes)


def _at(positions, what, got, want, operands):
    """The Difference at some flat positions."""
    if not all(_broadcasts(x, got) for x in operands):
        operands = ()
    operands = tuple(np.broadcast_to(x, got.shape).flat[positions] for x in operands)
    first = tuple(map(int, np.unravel_index(positions[0], got.shape)))
    text = f"{what} in {positions.size} of {got.size}; at {first} got {got[first]}"
    text += f", expected {want[first]}"
    if operands:
        text += f" for {', '.join(str(x[0]) for x in operands[:3])}"
    return Difference(text, got.flat[positions], want.flat[positions], operands)


def _in_values(name, got, want, aspects, asked, operands):
    if (positions := wrong_values(got, want, asked, Aspect.EXACTNESS not in aspects)).size:
        yield _at(positions, f"{name} differs", got, want, operands)
    if Aspect.ZERO_SIGNS in aspects and (positions := wrong_zeros(got, want)).size:
        yield _at(positions, f"{name} has the other zero", got, want, operands)


def _strides(x):
    """The strides that say where elements lie: none if there are none, nor of a dim of size 1."""
    return [s if n > 1 else None for n, s in zip(x.shape, x.stride(), strict=True) if x.numel()]


def _in_strides(got, want):
    for index, (x, y) in enumerate(zip(got, want, strict=True)):
        if _strides(x) != _strides(y):
            shape = list(x.shape)
            yield Difference(f"result {index} {shape} has strides {x.stride()}, not {y.stride()}")


def _sharing(results, arguments, judged):
    """The pairs of a result and an argument, or of two results, that may share memory."""
    found = [(f"result {i}", to_numpy(results[i])) for i in judged]
    given = [(f"argument {i}", to_numpy(x)) for i, x in enumerate(arguments)]
    pairs = list(itertools.product(found, given))
    shared = [(a, b) for (a, x), (b, y) in pairs if np.may_share_memory(x, y)]
    if not shared:  # Views of one argument overlap as their values and that argument dictate.
        pairs = itertools.combinations(found, 2)
        shared = [(a, b) for (a, x), (b, y) in pairs if np.shares_memory(x, y)]
    return shared


def _in_aliasing(got, want, ours, theirs):
    # PyTorch conjugates and negates lazily, in a view; we have no such views.
    judged = [i for i, y in enumerate(want) if not (y.is_conj() or y.is_neg())]
    shared, expected = _sharing(got, ours, judged), _sharing(want, theirs, judged)
    if shared != expected:
        yield Difference(f"these alias: {shared}, expected {expected}"[:300])
    for index, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        if y._version > 1 and any(y is r for r in want) and not any(x is r for r in got):
            yield Difference(f"argument {index} was written, but is not the result")


def _in_refusal(run, expected):
    kind = next(c for c in type(expected).__mro__ if hasattr(builtins, c.__name__))
    wanted = f"{kind.__name__}: {' '.join(str(expected).split())[:120]}"
    try:
        run()
    except kind:
        return []
    except Exception as error:
        return [Difference(f"raised {described(error)}, expected {wanted}")]
    return [Difference(f"raised nothing, expected {wanted}")]


def _signature(array):
    return f"{array.dtype}{list(array.shape)}"


def _is_same(x, y):
    return (x.dtype, x.shape) == (y.dtype, y.shape) and is_identical(x, y)


def _in_leaves(trial, results, arguments, random):
    """The Comparison of pairs of our leaves and eager's: the results, and the tensor arguments."""
    operands = [to_numpy(x) for x in tensors(trial.call)]
    runs, found, count = double_runs(trial.program, trial.call), [], 0
    for index, (x, y) in enumerate([*results, *arguments]):
        position = index - len(results)
        is_result = position < 0
        if x is None or (not is_result and any(x is a and y is b for a, b in results)):
            continue
        name = f"result {index}" if is_result else f"argument {position} afterwards"
        x, y = to_array(x), to_array(y)
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            found.append(Difference(f"{name} is {_signature(x)}, expected {_signature(y)}"))
        elif not is_result and _is_same(y, operands[position]):
            if not is_identical(x, y):
                found.append(Difference(f"{name} has changed, and eager's has not"))
        elif Aspect.VALUES in trial.aspects and not random:
            count += x.size
            if not is_identical(x, y):
                asked = witnesses(runs, index, y, trial.call, trial.formula if is_result else None)
                found += _in_values(name, x, y, trial.aspects, asked, operands)
    return Comparison(found, count)


def compare(trial):
    """The Comparison of a trial. Raises OutOfScopeError if there is nothing to compare with."""
    program, call, aspects = trial.program, trial.call, trial.aspects
    ours = to_refs(call)

    def run():
        return (trial.route or program)(refs, *ours[0], **ours[1])

    try:
        want, theirs, random = run_eager(program, call)
    except Exception as expected:
        if trial.skips(expected):
            raise OutOfScopeError from expected
        return Comparison(_in_refusal(run, expected), refused=True)
    try:
        got = run()
    except OutOfScopeError:
        raise
    except Exception as error:
        return Comparison([Difference(f"raised {described(error)}")])
    if _structure(got) != _structure(want):
        text = f"the result is {_structure(got)}, expected {_structure(want)}"
        return Comparison([Difference(text[:300])])
    results = list(zip(leaves(got), leaves(want), strict=True))
    got, want, ours, theirs = map(tensors, (got, want, ours, theirs))
    arguments = list(zip(ours, theirs, strict=True)) if Aspect.WRITES in aspects else []
    comparison = _in_leaves(trial, results, arguments, random)
    if Aspect.ALIASING in aspects:
        comparison.differences.extend(_in_aliasing(got, want, ours, theirs))
    if Aspect.STRIDES in aspects and not comparison.differences:
        comparison.differences.extend(_in_strides(got, want))
    return comparison
