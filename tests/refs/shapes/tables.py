"""Running a row of a table of ops in every mode, against what NumPy gives."""

import numpy as np

import decomp
import refs

#: Distinct values, so that any misplaced element shows.
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def evaluated(code, x):
    """The value of an expression in `x`, `refs` and `np`."""
    return eval(code, {"x": x, "refs": refs, "np": np})


def listed(result):
    """One result or several, as a list."""
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_same(result, expected):
    """Each result has the shape, dtype and values expected."""
    for ours, wanted in zip(listed(result), listed(expected), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), wanted, strict=True)


def assert_in_every_mode(code, expected, view=False, batches=True):
    """`code` gives `expected` of CUBE: directly, by its plan, lowered, and under vmap.

    Its results share the memory of `x` if it is a `view`, and have the same strides in a trace.
    """
    strides = []

    def function(x):
        result = evaluated(code, x)
        strides.append([(y.stride(), y.storage_offset()) for y in listed(result)])
        return result

    x = refs.tensor(CUBE)
    for _ in range(4):
        result = function(x)
        assert_same(result, expected)
        for y in listed(result):
            assert np.shares_memory(y.numpy(), x.numpy()) == (view and y.numel() > 0)
            assert (y._base is x) == view
    assert_same(decomp.lower(decomp.trace(function, x), supported="prims")(x), expected)
    assert all(found == strides[0] for found in strides[: None if batches else 4])
    if batches:
        both = refs.vmap(function)(refs.tensor(np.stack([-CUBE, CUBE])))
        assert_same([y[1] for y in listed(both)], expected)
    assert_same(x, CUBE)
