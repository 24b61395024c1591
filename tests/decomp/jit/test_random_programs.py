"""Random programs, jitted and called directly. PRIMREF_PROGRAMS sets how many there are.

Their numbers are small and whole, so sums are exact in any order and results must be identical.
Arguments, results and temporaries each touch a page that cannot be read.
"""

import contextlib
import math
import os
import random

import numpy as np
import pytest

import decomp
import prims
import refs
from decomp.compiler import blas, fusion, launch, loops, placement
from prims import dtypes
from prims.kernels.shapes import restride
from prims.layout import dense_strides
from refs.nn import functional as F
from tests.decomp.jit.arrays import assert_identical, fenced, whole

DTYPES = sorted(dtypes.REAL | {refs.complex64}, key=str)
SIZES = [1, 2, 3, 4, 6, 12, 17, 35, 66, 264]
SEEDS = range(int(os.environ.get("PRIMREF_PROGRAMS", 30)))
ERRORS = (RuntimeError, IndexError, TypeError, ValueError)


def _regrouped(choose, a):
    sizes, left = [], int(a.numel())
    while left > 1 and len(sizes) < 3:
        sizes.append(choose.choice([n for n in range(1, left + 1) if not left % n][:6]))
        left //= sizes[-1]
    return a.reshape(*choose.sample([*sizes, left], len(sizes) + 1))


def _sliced(choose, a):
    dim = _dim(choose, a)
    start, step = choose.randrange(a.shape[dim]) // 2, choose.choice([1, 1, 2, 3])
    return a[(slice(None),) * dim + (slice(start, choose.choice([None, -1]), step),)]


def _dim(choose, a):
    return choose.randrange(max(a.ndim, 1))


def _dims(choose, a):
    return choose.sample(range(a.ndim), choose.randint(min(a.ndim, 1), min(a.ndim, 2)))


def _gathered(choose, a, b):
    dim = _dim(choose, a)
    positions = (
        b.long().abs().clamp(max=a.shape[dim] - 1).to(choose.choice([refs.int32, refs.int64]))
    )
    if choose.random() < 0.5:
        return a.index_select(dim, positions.flatten()[:9])
    return a.gather(dim, positions.long())


def _convolved(choose, a):
    channels = a.shape[-3]
    groups = choose.choice([1, channels, channels]) or 1
    weight = whole(channels, channels // groups, 3, choose.randint(1, 3)).to(a.dtype)
    stride, padding, dilation = choose.randint(1, 2), choose.randint(0, 2), choose.randint(1, 2)
    return F.conv2d(a, weight, None, stride, padding, dilation, groups)


def _folded(choose, a):
    dim, step, dilation = choose.randrange(a.ndim - 1), choose.randint(1, 3), choose.randint(1, 2)
    length = (a.shape[dim] - 1) * step + (a.shape[-1] - 1) * dilation + 1 + choose.randrange(step)
    return prims.fold(a, dim, length, step, dilation)


STEPS = [
    lambda c, a, b: a + b,
    lambda c, a, b: a * b,
    lambda c, a, b: a - 1,
    lambda c, a, b: refs.where(a > 0, a, b),
    lambda c, a, b: a.to(c.choice(DTYPES)),
    lambda c, a, b: a.permute(c.sample(range(a.ndim), a.ndim)),
    lambda c, a, b: _regrouped(c, a),
    lambda c, a, b: _regrouped(c, a),
    lambda c, a, b: _sliced(c, a),
    lambda c, a, b: _sliced(c, a),
    lambda c, a, b: a.flip(_dims(c, a)),
    lambda c, a, b: a.diagonal(c.randint(-1, 1)),
    lambda c, a, b: a.unsqueeze(c.randint(0, 1)).expand(2, *[-1] * a.ndim),
    lambda c, a, b: F.pad(
        a, [c.randint(-1, 3) for _ in range(c.choice([2, 4]))], value=c.randint(0, 1)
    ),
    lambda c, a, b: refs.cat(c.choices([a, b, a + 1], k=c.randint(2, 5)), _dim(c, a)),
    lambda c, a, b: refs.stack([a, b], c.randint(0, a.ndim)),
    lambda c, a, b: a.roll(c.randint(1, 3), _dim(c, a)),
    lambda c, a, b: a.tril(c.randint(-1, 1)),
    lambda c, a, b: a.unfold(_dim(c, a), c.randint(1, 4), c.randint(1, 2)),
    lambda c, a, b: F.max_pool2d(a, 3, c.randint(1, 2), 1),
    lambda c, a, b: _convolved(c, a),
    lambda c, a, b: _gathered(c, a, b),
    lambda c, a, b: a.sum(_dims(c, a), keepdim=c.random() < 0.5),
    lambda c, a, b: a.amax(_dims(c, a), keepdim=c.random() < 0.5),
    lambda c, a, b: a - a.amin(_dims(c, a), keepdim=True),
    lambda c, a, b: a @ b.mT,
    lambda c, a, b: a.cumsum(_dim(c, a)),
    lambda c, a, b: a.add_(b.clone()),
    lambda c, a, b: a.copy_(b.flip(_dims(c, b)) * 2),
    lambda c, a, b: a.sub_(a.amax(_dims(c, a), keepdim=True)),
    lambda c, a, b: _sliced(c, a).mul_(2),
    lambda c, a, b: a.select(_dim(c, a), c.choice([0, -1])),
    lambda c, a, b: a.repeat([c.randint(1, 2) for _ in a.shape]),
    lambda c, a, b: a.repeat_interleave(2, _dim(c, a)),
    lambda c, a, b: a.flatten(c.randint(0, 1)),
    lambda c, a, b: F.pad(a, (1, 2), c.choice(["reflect", "replicate", "circular"])),
    lambda c, a, b: F.avg_pool2d(a, 2, c.randint(1, 2), c.randint(0, 1), divisor_override=1),
    lambda c, a, b: _folded(c, a),
    lambda c, a, b: a + refs.arange(a.shape[-1]),
    lambda c, a, b: a.sum() + b,
    lambda c, a, b: a.any(_dim(c, a)),
    lambda c, a, b: a.max(_dim(c, a))[c.randint(0, 1)],
    lambda c, a, b: a.mT @ b,
    lambda c, a, b: a @ whole(a.shape[-1], c.choice([1, 5, 70])).to(a.dtype),
    lambda c, a, b: a[a > 0].sum() + b,
    lambda c, a, b: a.scatter_add(_dim(c, a), (b > 0).long(), a),
]


def arguments(seed, shape, dtype):
    """Two arrays, and the memory in which they lie. They may overlap each other and themselves."""
    choose, arrays, memories = random.Random(seed), [], []
    is_plain, least = choose.random() < 0.4, 0 if dtype.kind == "u" else -3
    for _ in range(2):
        order = range(len(shape)) if is_plain else choose.sample(range(len(shape)), len(shape))
        steps = [1 if is_plain else choose.choice([1, 1, 1, 1, -1, 2]) for _ in shape]
        full = [size * abs(step) for size, step in zip(shape, steps, strict=True)]
        strides = list(dense_strides(tuple(full), tuple(order)))
        if not is_plain and choose.random() < 0.2:
            strides[choose.randrange(len(shape))] = choose.randint(0, 1)
        span = 1 + sum((size - 1) * stride for size, stride in zip(full, strides, strict=True))
        span = span if all(full) else 0
        shares, at_end, data = choose.random() < 0.2, choose.random() < 0.5, choose.getrandbits(32)
        if not (shares and memories and len(memories[0]) >= span):
            memories.append(fenced(span, at_end, dtype))
            memories[-1][:] = np.random.default_rng(data).integers(least, 4, span).astype(dtype)
        x = restride(memories[-1], tuple(full), [n * dtype.itemsize for n in strides])
        arrays.append(x[tuple(slice(None, None, step) for step in steps)])
    return list(map(refs.as_tensor, arrays)), memories


def is_exact(x):
    return not x.numel() or x.detach().to(refs.complex64).abs().max() < 300


def run(lines, *values):
    for step, seed, a, b in lines:
        values = (*values, step(random.Random(seed), values[a], values[b]))
    return values


def function_of(lines, kept):
    def function(*given):
        values = run(lines, *given)
        return [values[i] for i in kept]

    return function


def program(choose, given):
    """Eight lines that run on the tensors that `given` makes, and which values to return."""
    lines = []
    while len(lines) < 8:
        count = len(lines) + 2
        operands = choose.choice([-1, -1, -1, -2, choose.randrange(count)]), choose.randrange(count)
        line = choose.choice(STEPS), choose.random(), *operands
        try:
            values = run([*lines, line], *given())
        except ERRORS:
            continue
        if 0 < values[-1].numel() < 100_000 and all(map(is_exact, values)):
            lines.append(line)
    return lines, [-1, *choose.sample(range(len(values)), choose.randint(0, 2))]


def shape_for(choose):
    while math.prod(shape := choose.choices(SIZES, k=choose.randint(1, 4))) > 50_000:
        pass
    return shape


@pytest.fixture(autouse=True)
def fences(monkeypatch, seed):
    """Native code gets fenced memory, and at times limits so low that small programs reach them."""
    choose, threads = random.Random(seed), refs.get_num_threads()
    if seed % 2:
        monkeypatch.setattr(loops, "_UNIT", choose.choice([8, 100]))
        monkeypatch.setattr(loops, "_SHARED_FROM", 1)
        monkeypatch.setattr(blas, "_LEAST_TILE", 64)
        monkeypatch.setattr(placement, "is_carried_in_double", lambda a, b: False)
        monkeypatch.setattr(fusion, "_MOST_PRIMS", choose.choice([3, 128]))

    def allocator(x, strides):
        size = math.prod(x.shape)
        return lambda: restride(fenced(size, choose.random() < 0.7, x.dtype), x.shape, strides)

    monkeypatch.setattr(launch, "_allocator", allocator)
    monkeypatch.setattr(launch, "_aligned", lambda size: fenced(size, True, np.uint8))
    yield
    refs.set_num_threads(threads)


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_writes_at_each_batch_size(seed):
    choose = random.Random(seed)
    shape, dtype = shape_for(choose), choose.choice([refs.float32, choose.choice(DTYPES)])
    lines, kept = program(choose, lambda: arguments(seed, shape, dtype)[0])
    fast = decomp.jit(function_of(lines, kept))
    for batch in (shape[0], *choose.sample([0, 1, 2, 3, 5, 8, 9], 3)):
        refs.set_num_threads(choose.randint(1, 3))
        (ours, written), (theirs, expected) = (
            arguments(seed, [batch, *shape[1:]], dtype) for _ in range(2)
        )
        try:
            values = run(lines, *theirs)
        except ERRORS as error:
            if not isinstance(error, IndexError):  # A gather that nothing reads is dropped.
                with pytest.raises(type(error)):
                    fast(*ours)
            continue
        if all(map(is_exact, values)):
            pairs = zip(
                [*fast(*ours), *written], [*(values[i] for i in kept), *expected], strict=True
            )
            for pair in pairs:
                assert_identical(*pair, signed_zeros=False)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_gradients(seed):
    choose = random.Random(~seed * 7919)
    shape = shape_for(choose)

    def leaves():
        return [x.requires_grad_() for x in arguments(seed, shape, refs.float64)[0]]

    def outcome(function):
        results = function(*(given := leaves()))
        terms = [(x * whole(*x.shape)).sum().real.double() for x in results if x.requires_grad]
        sum(terms, given[0].sum() + given[1].sum()).backward()
        return [*results, *(x.grad for x in given)]

    direct = None
    while direct is None:
        function = function_of(*program(choose, leaves))
        with contextlib.suppress(RuntimeError):  # It overwrote what its backward pass needs.
            direct = outcome(function)
    for found, expected in zip(outcome(decomp.jit(function)), direct, strict=True):
        # A graph forgets the history of a tensor that is wholly overwritten, whose gradient is 0.
        assert found.dtype == expected.dtype and found.requires_grad <= expected.requires_grad
        found, expected = (x.detach().to(refs.complex128) for x in (found, expected))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_an_index_out_of_range_raises_and_writes_nothing(seed):
    choose = random.Random(seed)
    shape = shape_for(choose)
    (x, _), (memory, *_) = arguments(seed, shape, refs.float32)
    dim, before, total = _dim(choose, x), memory.copy(), refs.zeros(())
    index = refs.zeros(choose.randint(1, 40), dtype=choose.choice([refs.int32, refs.int64]))
    index[choose.randrange(len(index))] = choose.choice([shape[dim], -1, 2**31 - 1, -(2**31)])
    with pytest.raises(IndexError):
        decomp.jit(lambda x, i, total: total.add_(1) + (x + 1).index_select(dim, i))(
            x, index, total
        )
    assert total == 0 and (memory == before).all()
