"""Matrix products as jobs: our threads each call SciPy's BLAS on a tile, where the operands lie."""

import ctypes
import functools
import importlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from decomp.compiler.assembly import Assembly
from decomp.compiler.runtime import Kernel, address_of_array
from prims.core import Array, Shape, Value
from prims.dtypes import DType, float32
from prims.graph import Node
from prims.threads import blas_libraries, usable_cores

#: The fewest multiplications that are worth a tile of their own.
_LEAST_TILE = 2**19
#: A tile's sides are multiples of this, which suits the vectors of BLAS.
_GRAIN = 16
#: The entries of a plan: those that all its calls share, and then those of each call.
_SHARED = "gemm a b c a_order b_order k a_lead b_lead c_lead one zero".split()  # noqa: SIM905
_EACH = "a_offset b_offset c_offset m n".split()  # noqa: SIM905


def _storage(x: Value, strides: Shape) -> tuple[str, int] | None:
    """How BLAS reads the matrices of `x`: 'N' by rows or 'T' by columns, and the step of those."""
    size, (height, width), (down, across) = x.dtype.itemsize, x.shape[-2:], strides[-2:]
    for order, step, lead, length in (("N", across, down, width), ("T", down, across, height)):
        if step == size and not lead % size and length <= lead // size < 2**31:
            return order, lead // size
    return None


def takes(x: Value, strides: Shape) -> bool:
    """Whether BLAS can read `x` where it lies."""
    return _storage(x, strides) is not None


@functools.cache
def _gemm(dtype: DType) -> int:
    """The address of the product, from the table that SciPy exports for compiled code."""
    exported = importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__
    blas_libraries.cache_clear()  # That may have loaded another.
    capsule, api = exported["sgemm" if dtype == float32 else "dgemm"], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", api))(capsule, name_of(capsule)))


@functools.cache
def _caller() -> Kernel:
    """One call for each unit. Fortran takes every argument by address, and matrices by columns."""
    code = Assembly()
    at = {name: code.offset("%plan", k, 8) for k, name in enumerate(_SHARED)}
    origins = {x: address_of_array(code, code.load("i64", at[x])) for x in "abc"}
    with code.loop("%first", "%last") as unit:
        entries = code.offset(code.offset("%plan", len(_SHARED), 8), unit, 8 * len(_EACH))
        at |= {name: code.offset(entries, k, 8) for k, name in enumerate(_EACH)}
        for x, origin in origins.items():
            at[x] = code.pointer(code.integer("add", origin, code.load("i64", at[f"{x}_offset"])))
        # Read by columns, each matrix is its transpose: so ask for c' = b' a'.
        order = "b_order a_order n m k one b b_lead a a_lead zero c c_lead".split()  # noqa: SIM905
        arguments = ", ".join(f"ptr {at[name]}" for name in order)
        code.do(f"call void {code.load('ptr', at['gemm'])}({arguments})")
    return Kernel(code)


def _entry(number: Any, dtype: Any = np.int32) -> int:
    """The entry of a plan at whose address Fortran finds `number` in `dtype`."""
    return int(np.frombuffer(np.array(number, dtype).tobytes().ljust(8, b"\0"), np.int64)[0])


def _runs(length: int, count: int) -> list[tuple[int, int]]:
    """The start and the length of at most `count` nearly equal parts."""
    step = -(-length // (count * _GRAIN)) * _GRAIN
    return [(start, min(step, length - start)) for start in range(0, length, step)]


def _tiles(m: int, n: int, count: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """The rows and the columns of about `count` tiles, cut so that they copy the least."""
    divisors = [rows for rows in range(count, 0, -1) if not count % rows]
    rows = min(divisors, key=lambda rows: m / rows + n * rows / count)
    return list(itertools.product(_runs(m, rows), _runs(n, count // rows)))


class ProductJob:
    """A matmul node whose operands BLAS `takes`.

    Its tiles follow from the shapes and the machine's cores, and not from the number of threads.
    """

    uses_blas = True

    def __init__(self, node: Node, layouts: Sequence[tuple[Value, Shape, int]]) -> None:
        """`layouts` has the base, the strides and the offset of both operands and the result."""
        a, b = node.args
        self._dtype, self._layouts = a.dtype, layouts
        self.reads, self.writes = [base for base, *_ in layouts[:2]], [node.result]
        found = (_storage(x, at[1]) for x, at in zip((a, b, node.result), layouts, strict=True))
        self._orders = list(filter(None, found))
        (*batch, m, self._k), n = a.shape, b.shape[-1]
        a_strides, b_strides, _ = (strides for _, strides, _ in layouts)
        # Matrices that follow each other, and share the right operand, are one tall matrix.
        rows = a_strides[-2]
        while batch and (
            batch[-1] == 1
            or (
                not b_strides[len(batch) - 1]
                and a_strides[len(batch) - 1] == m * rows
                and self._orders[0][0] == "N"
            )
        ):
            m *= batch.pop()
        self._batch, matrices = batch, math.prod(batch)
        work, cores = m * n * self._k, usable_cores()
        wanted = 1 if matrices >= 4 * cores else cores // math.gcd(cores, matrices)
        self._tiles = _tiles(m, n, max(min(wanted, work // _LEAST_TILE), -(-m // 2**30)))
        self.kernel, self.units = _caller(), matrices * len(self._tiles)
        self.work = matrices * work / (2 * _LEAST_TILE)

    def may_overwrite(self, result: Value, operand: Value) -> bool:
        """BLAS reads each element many times."""
        return False

    def table(self, locate: Callable[[Value], tuple[int, int]]) -> Array:
        """The kernel's table, given the array in which each base lies and its offset there."""
        arrays, offsets = zip(*(locate(base) for base, *_ in self._layouts), strict=True)
        orders, leads = zip(*self._orders, strict=True)
        shared = [_gemm(self._dtype), *arrays, *(_entry(ord(x), np.uint8) for x in orders[:2])]
        shared += [*map(_entry, (self._k, *leads)), _entry(1, self._dtype), _entry(0, self._dtype)]
        a, b, c = (strides for _, strides, _ in self._layouts)
        tiles = np.array(
            [
                (row * a[-2], column * b[-1], row * c[-2] + column * c[-1], _entry(m), _entry(n))
                for (row, m), (column, n) in self._tiles
            ]
        )
        matrices = np.indices(self._batch).reshape(len(self._batch), math.prod(self._batch)).T
        calls = np.tile(tiles, (len(matrices), 1, 1))
        for k, ((_, strides, start), offset) in enumerate(zip(self._layouts, offsets, strict=True)):
            steps = np.array(strides[: len(self._batch)], np.int64)
            calls[:, :, k] += (matrices @ steps)[:, None] + start + offset
        return np.concatenate([np.array(shared, np.int64), calls.ravel()])
