"""Jitted results against direct ones, which NumPy computes."""

import itertools
import math
import random
import sys

import numpy as np
import pytest

import decomp
import prims
import refs
from decomp.compiler.instructions import SUPPORTED
from prims import dtypes
from refs.nn import functional as F
from tests.decomp.jit.arrays import assert_identical, fenced, strided

REAL = sorted(dtypes.REAL, key=str)


def awkward(dtype):
    if dtype in dtypes.FLOATING:
        info = dtypes.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2.5, 200.7, 1 / 3, np.inf, info.max, info.smallest_subnormal]
        return np.array([*sizes, *(-float(x) for x in sizes), np.nan], np.float64).astype(dtype)
    return np.array([0, 1, 2, 7, 8, 63, 64, -1, -3, *dtypes.limits(dtype)]).astype(dtype)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_every_instruction_is_its_prim_on_all_pairs_of_awkward_values(dtype):
    a, b = (x.ravel() for x in np.meshgrid(awkward(dtype), awkward(dtype)))
    calls = {"where": lambda a, b: prims.where(prims.lt(a, b), a, b)}
    for prim in sorted(SUPPORTED - {prims.where, prims.bitcast}, key=str):
        arity = len(prim.__signature__.parameters)
        if prim is not prims.convert_element_type:
            calls[prim.name] = lambda *args, prim=prim, arity=arity: prim(*args[:arity])
    expected = {}
    for name, call in calls.items():
        try:
            expected[name] = call(a, b)
        except TypeError:
            continue
    fast = decomp.jit(lambda a, b: {name: calls[name](a, b) for name in expected})
    assert "NumPy" not in fast.explain(a, b)
    for name, found in fast(a, b).items():
        assert_identical(found, expected[name], "imum" not in name)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_every_conversion_is_numpy_s(dtype):
    x = awkward(dtype)
    found = decomp.jit(lambda x: [prims.convert_element_type(x, to) for to in REAL])(x)
    for converted, to in zip(found, REAL, strict=True):
        assert_identical(converted, prims.convert_element_type(x, to))


@pytest.mark.parametrize("half", [dtypes.float16, dtypes.bfloat16], ids=str)
def test_halves_convert_exactly_and_round_to_even(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = wide[:-1] / 2 + wide[1:] / 2
        near = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        near = np.append(near, np.float32([65519.996, 65520, 3.4e38]))
        assert_identical(decomp.jit(refs.Tensor.float)(every), wide)
        assert_identical(decomp.jit(lambda x: x.to(half))(near), near.astype(half))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_tails_of_every_length_are_right_and_stay_in_bounds():
    update, total = decomp.jit(lambda x: x.mul_(2)), decomp.jit(lambda x: (x.sum(), x.amin()))
    for count, at_end in itertools.product([*range(1, 67), 1023, 1024, 1025, 1057], (False, True)):
        x = fenced(count, at_end)
        x[:] = np.arange(1, count + 1)
        update(x)
        np.testing.assert_array_equal(x, 2 * np.arange(1, count + 1))
        assert [y.item() for y in total(x)] == [count * (count + 1), 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_does_not_drift_and_keeps_infinities(dtype):
    x, total = np.full(2**22, 0.1, dtype), decomp.jit(refs.sum)
    assert total(x).item() == pytest.approx(math.fsum(x), rel=4 * float(np.finfo(dtype).eps))
    x[5] = np.inf
    assert total(x).item() == math.inf


@pytest.mark.parametrize("shape", [(3, 2), (5, 33), (130, 1024), (2, 9001)])
def test_softmax_and_layer_norm_are_one_kernel_each(shape):
    x = np.random.default_rng(0).normal(50, 3, shape).astype(np.float32)
    wide = x.astype(np.float64)
    powers, centred = np.exp(wide), wide - wide.mean(1, keepdims=True)
    for function, expected in (
        (lambda x: F.softmax(x, -1), powers / powers.sum(1, keepdims=True)),
        (
            lambda x: F.layer_norm(x, shape[1:]),
            centred / np.sqrt(wide.var(1, keepdims=True) + 1e-5),
        ),
    ):
        fast = decomp.jit(function)
        np.testing.assert_allclose(fast(x), expected, rtol=2e-6, atol=3e-7 * abs(expected).max())
        assert len(fast.explain(x).splitlines()) == 1


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a - 3,
    lambda a, b: refs.maximum(a, b),
    lambda a, b: refs.where(a > b, a, 1),
    lambda a, b: a.abs().double().sqrt().floor(),
    lambda a, b: a.clamp(-9, 9).half(),
    lambda a, b: a.clamp(-9, 9).int(),
    lambda a, b: a.amax(-1, keepdim=True),
    lambda a, b: a.sum(-1, keepdim=True),
    lambda a, b: a.sum((-2, -1), keepdim=True),
    lambda a, b: a.amin(),
    lambda a, b: a.sum(-1),
    lambda a, b: a.sum(0),
    lambda a, b: a.transpose(0, -1),
    lambda a, b: a.flip(-1),
    lambda a, b: a.cumsum(-1),
    lambda a, b: a.add_(b),
]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_on_random_shapes_and_strides(seed):
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 5, 5, 33, 70]) for _ in range(choose.randint(1, 3))]
    shapes = [shape, shape, [choose.choice([1, n]) for n in shape[choose.randint(0, 2) :]]]

    def inputs():
        again = random.Random(seed)
        return [refs.as_tensor(strided(again, each)) for each in shapes]

    values, program = inputs(), []
    while len(program) < 12:
        step, a, b = choose.choice(STEPS), *(choose.randrange(-3, len(values)) for _ in range(2))
        try:
            if step(values[a].clone(), values[b]).abs().max() < 500:
                values.append(step(values[a], values[b]))
                program.append((step, a, b))
        except (RuntimeError, IndexError):
            continue
    kept = [-1, *choose.sample(range(len(values)), 3)]

    def function(*values):
        for step, a, b in program:
            values = (*values, step(values[a], values[b]))
        return [values[index] for index in kept]

    given = inputs()
    found = [*decomp.jit(function)(*given), *given]
    for x, expected in zip(found, [*(values[i] for i in kept), *values[:3]], strict=True):
        assert_identical(x, expected, signed_zeros=False)
