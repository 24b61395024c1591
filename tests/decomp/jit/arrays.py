"""Arrays for the tests of the JIT, and how they are compared."""

import ctypes
import mmap

import numpy as np

from prims import dtypes


def assert_identical(found, expected, signed_zeros=True):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype in dtypes.FLOATING:
        with np.errstate(invalid="ignore"):
            found, expected = found.astype(np.float64), expected.astype(np.float64)
        zeros = (expected == 0) & signed_zeros
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))
    np.testing.assert_array_equal(found, expected)


def fenced(count, at_end):
    """An array that touches a page which cannot be read."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 4 * page), np.float32)
    protect = ctypes.CDLL(None).mprotect
    for start in (0, 3 * page):
        assert protect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    usable = memory[page // 4 : 3 * page // 4]
    return usable[len(usable) - count :] if at_end else usable[:count]


def strided(choose, shape):
    """Small whole numbers, whose sums are exact in any order, in a random layout."""
    order = choose.sample(range(len(shape)), len(shape))
    steps = [choose.choice([1, 1, 1, -1, 2]) for _ in shape]
    full = [shape[dim] * abs(step) for dim, step in zip(order, steps, strict=True)]
    data = np.random.default_rng(choose.getrandbits(32)).integers(-3, 4, full).astype(np.float32)
    return data[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
