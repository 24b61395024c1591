"""Arrays for the tests of the JIT, and how they are compared."""

import ctypes
import mmap
import os

import numpy as np

import refs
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


def whole(*shape, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return refs.tensor(np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32))


def fenced(count, at_end, dtype=np.float32):
    """An array that touches a page which cannot be read. Without mprotect, a plain array."""
    if os.name == "nt":
        return np.zeros(count, dtype)
    page, size = mmap.PAGESIZE, count * np.dtype(dtype).itemsize
    end = page + -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, end + page), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for start in (0, end):
        assert protect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    return memory[end - size if at_end else page :][:size].view(dtype)


def strided(choose, shape):
    """Small whole numbers, whose sums are exact in any order, in a random layout."""
    order = choose.sample(range(len(shape)), len(shape))
    steps = [choose.choice([1, 1, 1, -1, 2]) for _ in shape]
    full = [shape[dim] * abs(step) for dim, step in zip(order, steps, strict=True)]
    data = np.random.default_rng(choose.getrandbits(32)).integers(-3, 4, full).astype(np.float32)
    return data[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
