"""Faulty kernels that are made by rule from the ref of any op, and a hunt for them.

`python -m tests.decomp.oracle.mutants [OP ...]` hunts those of every op, and prints the survivors.
"""

import itertools
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from decomp.names import all_names, resolve
from decomp.oracle.arrays import same_bits
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import calls_for, entry_of, has_inputs
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import exact_answer
from decomp.oracle.references import Reference
from prims import dtypes

OPS = [op.name for op in map(resolve, all_names()) if has_inputs(op)]
TILES = (32, 4096)
#: The parameters that no value of a result depends on, in the calls that have a defined result.
NO_EFFECT = {
    *("inplace", "memory_format", "_stacklevel", "dropout_p", "sorted", "assume_unique", "error"),
    *("sparse", "sparse_grad", "scale_grad_by_freq", "compute_mode", "stable"),
    *("scale_result", "use_fast_accum", "_grouped_mm.bias", "_grouped_mm.out_dtype"),
    *("pivot", "check_errors", "hermitian", "linalg.svd.driver", "linalg.svdvals.driver"),
    *("grad_factor", "copy", "unsafe", "options", "repeat_interleave.output_size"),
    "nn.functional.embedding.padding_idx",
}
_GRIDS = ("nn.functional.grid_sample", "grid_sampler_2d", "grid_sampler_3d")
#: The axes that hold coordinates or the parts of a number. No valid call makes one a tile long.
FIXED = {
    *(f"{op} reads_one_tile(1, -1" for op in _GRIDS),
    *(f"{op}_backward reads_one_tile(2, -1" for op in _GRIDS[1:]),
    *(f"{op}_backward writes_one_tile(1, -1" for op in _GRIDS[1:]),
    *(f"nn.functional.fractional_max_pool{n}d reads_one_tile(1, -1" for n in (2, 3)),
    *(f"nn.functional.affine_grid reads_one_tile(0, {axis}" for axis in (-1, -2)),
    *(f"view_as_complex{x} reads_one_tile(0, -1" for x in ("", "_copy")),
    *(f"view_as_real{x} writes_one_tile(0, -1" for x in ("", "_copy")),
    *(f"{op} writes_one_tile(0, -1" for op in ("argwhere", "nonzero_static")),
    "nn.functional.affine_grid writes_one_tile(0, -1",
    *(f"{op}_indices writes_one_tile(0, -2" for op in ("triu", "tril")),
}


def cut(x, axis, tile):
    """`x` with zeros after the first tile; None if that changes nothing."""
    if not isinstance(x, np.ndarray) or x.ndim < -axis or x.shape[axis] <= tile:
        return None
    x = x.copy()
    np.moveaxis(x, axis, 0)[tile:] = 0
    return x


def reads_one_tile(place, axis, tile, op, call, right):
    arrays = call.arrays()
    if place >= len(arrays) or (x := cut(arrays[place], axis, tile)) is None:
        return None
    given = iter([*arrays[:place], x, *arrays[place + 1 :]])
    return run_instead(op, call.map(lambda _: next(given)), right)


def writes_one_tile(place, axis, tile, op, call, right):
    if place >= len(right.results) or (x := cut(right.results[place], axis, tile)) is None:
        return None
    return replace(right, results=[*right.results[:place], x, *right.results[place + 1 :]])


def with_argument(name, change, op, call, right):
    arguments = op.arguments(call.args, call.kwargs)
    if (x := change(arguments[name])) is arguments[name]:
        return None
    if name in call.kwargs:
        return run_instead(op, replace(call, kwargs=call.kwargs | {name: x}), right)
    args = (x if key == name else y for key, y in zip(arguments, call.args, strict=False))
    return run_instead(op, Call(tuple(args), call.kwargs), right)


def run_instead(op, call, right):
    """The run of a kernel that computes `call`, and treats its arguments as the ref does."""
    run = Candidate(op.function).run(call)
    writes = op.traits.mutates and len(run.handed) == len(right.handed)
    return run if writes else replace(run, handed=right.handed)


def is_tuple(x):
    return isinstance(x, tuple | list) and len(x) > 1 and all(type(n) in (int, float) for n in x)


def swapped(x):
    return x[::-1] if is_tuple(x) and x != x[::-1] else x


def differs(run, right):
    return run is not None and not (
        run.error is None and run.matches(right) and all(map(same_bits, run.handed, right.handed))
    )


def accepted(op):
    """The calls that the ref takes, with its runs, in the first dtype in which there are some."""
    for dtype in (entry_of(op).usual_dtype, dtypes.int32, dtypes.complex64, dtypes.bool_):
        runs = ((x, Candidate(op.function).run(x)) for x in calls_for(op, dtype, 0))
        if (first := next(runs))[1].error is None:
            return [x for x in (first, *runs) if x[1].error is None]
    raise AssertionError(f"{op} takes none of its first calls")


def mutants_of(op, runs):
    """By name, the mutants that differ from the ref, whether or not a call can show it.

    An axis counts if the result depends on more than its first element, unless it is one of
    `FIXED`. A tuple counts unless unequal entries were swapped, and to no effect.
    """

    def matters(mutant, tried=runs):
        return any(differs(mutant(op, *x), x[1]) for x in tried)

    (call, right), found = runs[0], {}
    tiles = TILES[:1] if entry_of(op).residuals else TILES  # A factorisation costs a cube.
    for rule, tensors in ((reads_one_tile, call.arrays()), (writes_one_tile, right.results)):
        for place, x in enumerate(tensors[:4]):
            for axis, tile in itertools.product(range(-np.ndim(x), 0), tiles):
                name = f"{rule.__name__}({place}, {axis}"
                if f"{op.name} {name}" in FIXED:
                    continue
                if matters(partial(rule, place, axis, 1), runs[:12]):
                    found[f"{name}, {tile})"] = partial(rule, place, axis, tile)
    arguments = [op.arguments(call.args, call.kwargs) for call, _ in runs]
    for name, p in op.signature.parameters.items():
        if p.default is not p.empty and NO_EFFECT.isdisjoint((name, f"{op.name}.{name}")):
            found[f"ignores {name}"] = partial(with_argument, name, lambda _, p=p: p.default)
        tuples = [
            x[name] for x in arguments if is_tuple(x[name]) and p.kind is not p.VAR_POSITIONAL
        ]
        swaps = partial(with_argument, name, swapped)
        if tuples and (all(x == x[::-1] for x in tuples) or matters(swaps)):
            found[f"swaps {name}"] = swaps
    return found


def hunted(name):
    """How many mutants the op has, and the names of those on which no call has a finding."""
    op = resolve(name)
    runs = accepted(op)
    judge = Judge(Reference.of_op(op), Candidate(op.function), partial(exact_answer, op))
    mutants, answers = mutants_of(op, runs), {}

    def is_caught(mutant):
        for index, (call, right) in enumerate(runs):
            if differs(run := mutant(op, call, right), right):
                answers[index] = answers.get(index) or judge.oracle(call)
                if judge.verdict(call, answers[index], run).findings:
                    return True
        return False

    return len(mutants), [f"{name} {key}" for key, x in mutants.items() if not is_caught(x)]


def share_caught(names):
    """The share of the mutants of these ops that are caught. It prints the survivors."""
    total = missed = 0
    for count, survivors in map(hunted, names):
        total, missed = total + count, missed + len(survivors)
        print(*(f"{x}\n" for x in survivors), sep="", end="", flush=True)
    print(f"{total - missed} of {total} mutants of {len(names)} ops were caught.")
    return 1 - missed / total


if __name__ == "__main__":
    sys.exit(share_caught(sys.argv[1:] or OPS) < 0.98)
