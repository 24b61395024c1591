"""An op that is traced with every size symbolic does as its direct call at 0 and 1 too, or refuses.

That holds each shortcut that a body takes with `definitely`. The calls are the oracle's.
`python -m tests.decomp.graphs.test_every_size` tries every op.
"""

import math
import random
import sys

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import decomp
import refs
from decomp.oracle.entries import calls_for, has_inputs
from prims.errors import TracingError
from prims.graph import leaves, substitute
from refs.core.ref import REFS

F = refs.nn.functional
OPS = sorted(n for n, op in REFS.items() if has_inputs(op) and not op.traits.elementwise)
# The number of their results is a size, which cannot be symbolic.
OPS = [name for name in OPS if not name.startswith(("split", "unbind", "chunk", "unsafe_"))]


def assert_same(graph, f, arrays):
    """Whether the graph took the call."""
    expected = f(*map(refs.tensor, arrays))
    try:
        actual = graph(*map(refs.tensor, arrays))
    except TracingError:
        return False
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        if refs.is_tensor(theirs):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert_allclose(ours.cdouble(), theirs.cdouble(), 1e-4, 1e-5)
    return True


def lowered(f, arrays):
    specs = [decomp.TensorSpec([sympy.Symbol(f"n{n}") for n in x.shape], x.dtype) for x in arrays]
    return decomp.lower(decomp.trace(f, *specs))


def shortened(x, old, new):
    return x[(*(slice(new if n == old else n) for n in x.shape), ...)]


def compare(name, most=5):
    """How many small calls were compared. Equal sizes share a symbol, which is then 0 or 1 too."""
    op, compared = REFS[name], 0
    calls = [
        c for c in calls_for(op, refs.float32, 0, 0.05) if all(x.size < 300 for x in c.arrays())
    ]
    for call in calls[:2] + random.Random(0).sample(calls[2:], min(most - 2, len(calls[2:]))):

        def f(*tensors, call=call):
            pending = iter(tensors)
            args, kwargs = substitute(
                (call.args, call.kwargs), lambda a: next(pending) if type(a) is np.ndarray else a
            )
            return op.function(*args, **kwargs)

        arrays = call.arrays()
        try:
            graph = lowered(f, arrays)
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
            continue  # A size must equal another argument, or the call is one to refuse.
        sizes = sorted({n for x in arrays for n in x.shape if n})
        for old, new in [(None, None), *((n, k) for n in sizes for k in (0, 1))]:
            cut = [shortened(x, old, new) for x in arrays]
            try:
                f(*map(refs.tensor, cut))
            except (
                RuntimeError,
                IndexError,
                ValueError,
                TypeError,
                ArithmeticError,
                AssertionError,
            ):
                continue
            try:
                compared += assert_same(graph, f, cut)
            except Exception as error:
                error.add_note(f"{call.source(name)[-300:]} at {[x.shape for x in cut]}")
                raise
    return compared


def test_a_seeded_slice_of_the_ops():
    assert sum(map(compare, random.Random(0).sample(OPS, 25))) > 100


@pytest.mark.parametrize(
    ("f", "arrays"),
    [
        (lambda x: F.interpolate(x, scale_factor=1.1, mode="linear"), [[[[0, 1, 2, math.inf]]]]),
        (lambda x: F.interpolate(x, 3, mode="linear"), [[[[0, 1, math.inf]]]]),
        (lambda x: F.interpolate(x, 3, mode="linear"), [[[[0.0, 1, 2, 3]]]]),
        (lambda x: F.group_norm(x[x > 0].repeat(2, 1), 1), [[-1.0, -2]]),
        (lambda x, rows: refs.bucketize(x, rows), [[1.0], []]),
        (lambda x, rows: refs.isin(x, rows), [[0.0, 1], []]),
        (lambda x, k: refs.addmm(x, x[:, :0], x[:0], beta=k.item()), [[[math.nan]], 0.0]),
        (lambda x, k: refs.addmm(x.isnan() * 1.0, x, x, alpha=k.item()), [[[math.nan]], 0.0]),
    ],
)
def test_a_special_size_or_number_is_no_different_when_it_is_symbolic(f, arrays):
    arrays = [np.array(x, np.float32) for x in arrays]
    assert assert_same(lowered(f, arrays), f, arrays)


if __name__ == "__main__":
    total = 0
    for name in sys.argv[1:] or OPS:
        try:
            total += compare(name)
        except Exception as error:
            print(name, repr(error)[:200], *getattr(error, "__notes__", ()), flush=True)
    print(total, "calls were compared")
