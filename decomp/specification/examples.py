"""One ordinary call of an op in each dtype, and what the op gives for it."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args, get_origin

import numpy as np

from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import calls_for, has_inputs
from prims import dtypes
from prims.core import Op
from prims.dtypes import DType
from refs import Tensor
from refs.foreach.lifting import Foreach


class Sample(NamedTuple):
    """A call, with the leaves of its result or the error that it raises."""

    call: Call
    results: list[object]
    error: BaseException | None


def tried(op: Op, call: Call) -> Sample:
    """Make the call, on copies of its arrays."""
    run = Candidate(op.function).run(call)
    return Sample(call, run.results, run.error)


def examples_of(op: Op) -> dict[DType, Sample]:
    """For each dtype, the first ordinary call that the op takes, or else one that it refuses."""
    found = {}
    for dtype in dtypes.INFO:
        for call in _calls(op, dtype):
            found[dtype] = tried(op, call)
            if found[dtype].error is None:
                break
    return found


def _calls(op: Op, dtype: DType) -> Iterator[Call]:
    if has_inputs(op):
        return itertools.islice(calls_for(op, dtype, seed=0), 1)
    return _guessed_calls(op, dtype)


def _guessed_calls(op: Op, dtype: DType) -> Iterator[Call]:
    """For an op that the oracle has no calls of: with the required arguments, and with more."""
    parameters = op.signature.parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p for p in named if p.default is p.empty]
    unset = [p for p in named if p.default is None and p.kind is not p.KEYWORD_ONLY]
    for chosen in (required, [*required, *unset]) if unset else (required,):
        arguments = {p.name: _guessed(op, p, place, dtype) for place, p in enumerate(chosen)}
        if "dtype" in op.signature.parameters:
            arguments["dtype"] = dtype
        positional = [p.name for p in required if p.kind is not p.KEYWORD_ONLY]
        yield Call(tuple(arguments.pop(name) for name in positional), arguments)


def _guessed(op: Op, parameter: inspect.Parameter, place: int, dtype: DType) -> object:
    """An argument of the annotated type. A parameter with no annotation gets a tensor."""
    annotation = parameter.annotation
    kinds = [annotation] if get_origin(annotation) is Sequence else get_args(annotation)
    kind = next(iter(kinds), annotation)
    if parameter.name in op.traits.modes:
        return op.traits.modes[parameter.name][0]
    if kind == Sequence[int]:
        return (1, 0) if place else (2, 4)
    if kind in (bool, int, float):
        return 0.5 if kind is float else kind(place + 1)
    tensor = np.ones((2, 4), dtype)
    return [tensor] if kind == Sequence[Tensor] or isinstance(op, Foreach) else tensor
