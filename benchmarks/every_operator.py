"""Each operator beside eager's, on about a million elements: the ten that are furthest behind.

Run `python -m benchmarks.every_operator [NAME ...]`. A call is the usual one of those that `check`
draws, in float32 or else the first dtype that both libraries take, with its axes grown together
until an operand or a result is that large.
"""

import contextlib
import functools
import math
import statistics
import sys
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import refs
from benchmarks.timing import best_times, duration, print_table
from decomp.names import all_names, resolve
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, function_in, torch_function
from decomp.oracle.entries import entry_of
from decomp.oracle.inputs.backward import Backward
from decomp.oracle.inputs.draws import CallPlan, Draw, OverBudgetError
from decomp.oracle.inputs.families import Planner
from decomp.oracle.inputs.pointwise import Elementwise
from decomp.oracle.inputs.values import everyday
from prims.graph import leaves

ELEMENTS, SHAPE = 10**6, (1000, 1000)
DTYPES = refs.float32, refs.int64, refs.complex64, refs.int8, refs.bool
#: The axes that grow beside those that kernels cut into tiles. A batch or a window stays small.
GROWN = {"output", "lines", "points", "length", "steps", "labels", "bags", "classes"}
#: In less time than this, eager has not touched a million elements: it made a view, or the like.
CONSTANT_TIME = 15e-6


class Timing(NamedTuple):
    name: str
    shapes: str
    ours: float
    eager: float

    @property
    def ratio(self):
        return self.ours / self.eager


class Unbounded(Draw):
    """A Draw without the limits on a size that only keep `check` quick."""

    def _length(self, name, axis, usual):
        return super()._length(
            name, replace(axis, most=math.inf) if axis.most > 32 else axis, usual
        )


def bound(function, arrays, call):
    call = Candidate(function, arrays).converted(call)
    return functools.partial(function, *call.args, **call.kwargs)


def largest(op, call):
    """The elements of the largest result, operand, or list of operands."""
    result = bound(torch_function(op), "torch", call)()
    groups = [*call.args, *call.kwargs.values(), *leaves(result)]
    return max(sum(math.prod(getattr(x, "shape", [0])) for x in leaves(y)) for y in groups)


def grown_call(op, dtype):
    """The usual call of an op that has inputs, at about a million elements if it can grow."""
    inputs, rng = entry_of(op).inputs, np.random.default_rng(0)
    forward, family = op, inputs
    if type(inputs) is Backward:
        forward, family, inputs = inputs.forward, inputs.inputs, replace(inputs, leaves_out=None)

    def call_at(sizes):
        plan = CallPlan(sizes=sizes, budget=8 * ELEMENTS)
        return next(inputs.calls(Unbounded(op, dtype, rng, plan), 1, False))

    call = call_at({})
    if type(family) is Elementwise:
        return call.map(lambda x: everyday(x.dtype, rng, ELEMENTS).reshape(SHAPE))
    axes = Planner(family.description, Draw(forward, dtype, rng), 1).axes
    names = [name for name, axis in axes.items() if axis.is_tiled or name in GROWN] or axes
    size, low, high, length = largest(op, call), 4, None, 8
    while size < 0.7 * ELEMENTS and low < length <= 2 * ELEMENTS:
        found = math.inf
        with contextlib.suppress(OverBudgetError):
            found = largest(op, larger := call_at(dict.fromkeys(names, length)))
        if found > 1.5 * ELEMENTS:
            high = length
        else:
            call, size, low = larger, found, length
        length = (low + high) // 2 if high else 2 * length
    return call


def call_without_inputs(op, dtype):
    """`check` draws no calls of an op that is random, writes lists, or gives unspecified values."""
    if op.traits.mutates:
        if op.name[:-1] in all_names():
            return grown_call(resolve(op.name[:-1]), dtype)
        lists = [[np.ones(SHAPE, dtype)] for _ in op.binder.required]
        return Call(tuple(lists), {})
    x = np.random.default_rng(0).uniform(0.1, 0.9, SHAPE).astype(dtype)
    known = {"size": SHAPE, "stride": (SHAPE[1], 1), "physical_layout": (0, 1), "num_samples": 10}
    known |= {"low": 0, "from_": 0, "high": 10, "to": 10, "n": ELEMENTS, "p": 0.5}
    wanted = {*op.binder.required, *(["low", "high", "size"] if "low" in op.binder.named else [])}
    names = [name for name in op.binder.positional if name in wanted]
    return Call(tuple(known.get(name, x) for name in names), {})


def measure(op):
    """None if no call suits both libraries."""
    make = grown_call if entry_of(op).inputs else call_without_inputs
    for dtype in DTYPES:
        with contextlib.suppress(RuntimeError, TypeError, ValueError, StopIteration):
            call = make(op, dtype)
            ours = bound(function_in(refs, op) or op.function, "refs", call)
            eager = bound(torch_function(op), "torch", call)
            times = best_times({"ours": ours, "eager": eager}, seconds=0.02, rounds=3, pause=0.005)
            shapes = ", ".join("x".join(map(str, x.shape)) for x in call.arrays()[:3] if x.ndim)
            return Timing(op.name, shapes, **times)
    return None


def print_worst(title, timings):
    worst = sorted(timings, key=lambda x: -x.ratio)[:10]
    mean = statistics.geometric_mean(x.ratio for x in timings)
    print(f"{len(timings)} {title}: {mean:.1f} times eager's time in geometric mean.\n")
    rows = [[*x[:2], *map(duration, x[2:]), f"{x.ratio:.1f}"] for x in worst]
    print_table(["op", "operands", "refs", "eager", "ratio"], rows)


def main(names):
    ops = [op for op in dict.fromkeys(map(resolve, names)) if torch_function(op)]
    found = {op.name: measure(op) for op in ops}
    timings = list(filter(None, found.values()))
    if working := [x for x in timings if x.eager >= CONSTANT_TIME]:
        print_worst("ops that compute", working)
    if others := [x for x in timings if x.eager < CONSTANT_TIME]:
        print_worst(f"ops for which eager takes under {duration(CONSTANT_TIME)}", others)
    print("Not timed:", ", ".join(name for name in found if not found[name]) or "none")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:] or all_names())
