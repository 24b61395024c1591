"""The loop over uniform lists gives the very bits that the ref gives for each tensor."""

import numpy as np
import pytest

import refs
from refs import foreach
from refs.core.ref import REFS
from refs.foreach import lifting

CALLS = {
    "add": [("tensors",), (3,), ("0-d",)],
    "div": [("tensors",), (-0.0,)],
    "maximum": [("tensors",), (1,)],
    "clamp_min": [("0-d",), (1,)],
    "pow": [("tensors",), (0,), (1,), (2,), (0.5,)],
    "lerp": [("tensors", 0.25), ("tensors", 0.75), ("tensors", "tensors")],
    "addcmul": [("tensors", "tensors")],
} | {name: [()] for name in ("abs", "frac", "lgamma", "round", "sigmoid", "sign", "sqrt")}


def extremes(dtype, seed):
    greatest = (refs.iinfo if dtype.kind == "i" else refs.finfo)(dtype).max
    values = [0, -0.0, 1, 3, -2, 5, greatest, -greatest]
    values += [] if dtype.kind == "i" else [0.3, np.inf, np.nan]
    rng = np.random.default_rng(seed)
    shapes = [(), (0,), (3,), (9, 9), (300, 300)]
    return [refs.tensor(rng.choice(values, shape), dtype=dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [refs.int16, refs.bfloat16, refs.float32, refs.cfloat], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_the_loop_agrees_with_the_ref_of_one_tensor(name, dtype, monkeypatch):
    monkeypatch.delattr(lifting.Foreach, "_run")
    for call in CALLS[name]:
        xs = extremes(dtype, 0)
        given = {"tensors": extremes(dtype, 1), "0-d": [refs.tensor(2, dtype=dtype)] * len(xs)}
        args = [given.get(x, x) for x in call]
        columns = [x if isinstance(x, list) else [x] * len(xs) for x in args]
        try:
            expected = list(map(REFS[name].function, xs, *columns))
        except RuntimeError as error:
            with pytest.raises(type(error)):
                getattr(foreach, name)(xs, *args)
            continue
        variants = [name, f"{name}_"] if expected[0].dtype == dtype else [name]
        for variant in variants:
            for got, want in zip(getattr(foreach, variant)(xs, *args), expected, strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                np.testing.assert_array_equal(got.cdouble(), want.cdouble())


@pytest.mark.parametrize("numbers", [[0.0, -0.0], [2, 2.0], [2.0, 4.0]])
def test_numbers_that_differ_at_all_are_not_taken_for_one(numbers):
    results = foreach.mul([refs.tensor([1])] * 2, numbers)
    assert [repr(x.item()) for x in results] == list(map(repr, numbers))


def test_each_item_of_the_loop_sees_what_earlier_ones_wrote():
    xs, ends = ([refs.full(shape, float(k)) for shape in ((3,), (), (0,), (2, 2))] for k in (0, 8))
    foreach.lerp_(xs, ends, 0.25)
    assert [x.tolist() for x in xs] == [[2] * 3, 2, [], [[2] * 2] * 2]
    a, b, c = (refs.full((2,), float(k)) for k in (0, 0, 8))
    foreach.lerp_([a, b, a], [c, a, c], 0.5)
    assert (a.tolist(), b.tolist()) == ([6, 6], [2, 2])


def test_large_items_that_overlap_read_their_operands_before_they_are_written():
    data = np.random.default_rng(0).normal(size=200_001)
    x, end = refs.tensor(data), refs.tensor(data[::-1].copy())
    foreach.lerp_([x], [end], 0.25)
    np.testing.assert_allclose(x, (moved := 0.75 * data + 0.25 * data[::-1]), atol=1e-14)
    foreach.addcmul_([x[1:]], [x[:-1]], [x[1:]], 2)
    np.testing.assert_allclose(x[1:], moved[1:] * (1 + 2 * moved[:-1]), atol=1e-13)
    foreach.clamp_min_([end], 0.5)
    np.testing.assert_array_equal(end, np.maximum(data[::-1], 0.5))
