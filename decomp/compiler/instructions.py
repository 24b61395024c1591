"""Pointwise prims as LLVM instructions on vectors."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import prims
from decomp.compiler import halves
from decomp.compiler.approximations import APPROXIMATED, approximation_table
from decomp.compiler.assembly import Assembly
from decomp.graphs.graph import trace
from decomp.graphs.tracing import TensorSpec
from decomp.lowering.lower import lower
from prims import dtypes
from prims.core import Attrs, Op
from prims.dtypes import FLOATING, DType, bool_, float16, float32, float64, int16, int64
from prims.graph import FlatGraph, Node

#: For floats, integers and bools, the instruction of each prim that has just one.
_BINARY = {
    prims.add: ("fadd", "add", "or"),
    prims.sub: ("fsub", "sub", ""),
    prims.mul: ("fmul", "mul", "and"),
    prims.div: ("fdiv", "", ""),
    prims.bitwise_and: ("", "and", "and"),
    prims.bitwise_or: ("", "or", "or"),
    prims.bitwise_xor: ("", "xor", "xor"),
}
#: The predicate of each comparison, for floats, signed integers and the rest.
_COMPARISONS = {
    prims.eq: ("oeq", "eq", "eq"),
    prims.lt: ("olt", "slt", "ult"),
    prims.le: ("ole", "sle", "ule"),
}
_INTRINSICS = {prims.sqrt: "sqrt", prims.floor: "floor", prims.round: "rint", prims.abs: "fabs"}
_SHIFTS = (prims.shift_left, prims.shift_right)
_EXTREMA = (prims.maximum, prims.minimum)

#: The prims that this back end supports.
SUPPORTED = frozenset(
    {prims.neg, prims.where, prims.convert_element_type, prims.bitcast}.union(
        _BINARY, _COMPARISONS, _INTRINSICS, _SHIFTS, _EXTREMA
    )
)


def obstacle(op: Op, operand: DType, result: DType) -> str | None:
    """Why a kernel cannot hold a pointwise prim from one dtype to another; None if it can."""
    if operand in dtypes.COMPLEX or result in dtypes.COMPLEX:
        return "complex numbers have no native code"
    if operand in dtypes.STORAGE or result in dtypes.STORAGE:
        return "storage dtypes have no native code"
    if op in APPROXIMATED:
        return "it is approximated only up to float32" if result == float64 else None
    if op is prims.bitcast and (operand.itemsize != result.itemsize or bool_ in (operand, result)):
        return "it changes the width of the elements"
    if op is prims.convert_element_type and (operand, result) == (float64, float16):
        return "going by way of float32 would round twice"
    return None if op in SUPPORTED else "it has no native code"


def scalar_type(dtype: DType) -> str:
    """LLVM's type for `dtype` in a register. A half is held as its bits."""
    if dtype in (float32, float64):
        return "float" if dtype == float32 else "double"
    return "i1" if dtype == bool_ else f"i{8 * dtype.itemsize}"


class Vector(NamedTuple):
    """The name of a value in LLVM, and the dtype of its lanes."""

    name: str
    dtype: DType


@functools.cache
def _recipe(function: Callable[..., Any], dtype: DType) -> FlatGraph:
    return lower(trace(function, TensorSpec((), dtype)), SUPPORTED, approximation_table).flat


class Lanes:
    """Adds instructions on vectors of `width` lanes to `code`."""

    def __init__(self, code: Assembly, width: int) -> None:
        self.code, self.width = code, width
        self._float_flags = ""

    def type(self, dtype: DType) -> str:
        """LLVM's type for a vector of `dtype`."""
        return f"<{self.width} x {scalar_type(dtype)}>"

    def typed(self, x: Vector) -> str:
        """`x` as an operand, after its type."""
        return f"{self.type(x.dtype)} {x.name}"

    def constant(self, number: Any, dtype: DType) -> Vector:
        """`number` in every lane."""
        text = struct.pack(">d", number).hex() if dtype in FLOATING else str(int(number))
        return Vector(f"splat ({scalar_type(dtype)} {'0x' * (dtype in FLOATING)}{text})", dtype)

    def shuffled(self, x: Vector, lanes: Sequence[int], beyond: Vector | None = None) -> Vector:
        """The given lanes of `x`, which those of `beyond` follow."""
        if list(lanes) == list(range(self.width)):
            return x
        other = self.typed(beyond) if beyond else f"{self.type(x.dtype)} poison"
        chosen = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self._let(f"shufflevector {self.typed(x)}, {other}, {chosen}", x.dtype)

    def spread(self, x: Vector) -> Vector:
        """The one lane of `x` in every lane."""
        one, zeros = f"<1 x {scalar_type(x.dtype)}>", f"<{self.width} x i32> zeroinitializer"
        return self._let(f"shufflevector {one} {x.name}, {one} poison, {zeros}", x.dtype)

    def scalar(self, x: Vector) -> str:
        """The first lane of `x`."""
        return self.code.let(f"extractelement {self.typed(x)}, i64 0")

    def ramp(self, start: str, step: str, dtype: DType) -> Vector:
        """`start + lane * step` in an integer dtype, for two counts."""
        counts = (self._let(f"bitcast i64 {n} to <1 x i64>", int64) for n in (start, step))
        first, rise = (self._convert(self.spread(n), dtype) for n in counts)
        lanes = ", ".join(f"{scalar_type(dtype)} {lane}" for lane in range(self.width))
        rises = self._binary(prims.mul, Vector(f"<{lanes}>", dtype), rise)
        return self._binary(prims.add, first, rises)

    def apply(self, op: Op, args: Sequence[Vector], dtype: DType) -> Vector:
        """The result, of `dtype`, of a pointwise prim that has no obstacle."""
        x = args[0]
        if op is prims.where:
            return self._select(*args)
        if op is prims.convert_element_type:
            return self._convert(x, dtype)
        if op is prims.bitcast:
            return self._cast("bitcast", x, dtype)
        if x.dtype in halves.WIDEN:
            wide = [self._convert(operand, float32) for operand in args]
            return self._convert(self.apply(op, wide, dtypes.computation(dtype)), dtype)
        if op in APPROXIMATED:
            # Only here may a product and a sum become one instruction, which rounds once.
            self._float_flags = " contract"
            result = self._inline(_recipe(op, float32), x)
            self._float_flags = ""
            return result
        return self._binary(op, *args) if len(args) == 2 else self._unary(op, x)

    def _let(self, instruction: str, dtype: DType) -> Vector:
        return Vector(self.code.let(instruction), dtype)

    def _cast(self, instruction: str, x: Vector, dtype: DType) -> Vector:
        return self._let(f"{instruction} {self.typed(x)} to {self.type(dtype)}", dtype)

    def _select(self, *operands: Vector) -> Vector:
        return self._let(f"select {', '.join(map(self.typed, operands))}", operands[1].dtype)

    def _compare(self, predicate: str, a: Vector, b: Vector) -> Vector:
        instruction = "fcmp" if a.dtype in FLOATING else "icmp"
        return self._let(f"{instruction} {predicate} {self.typed(a)}, {b.name}", bool_)

    def _inline(self, recipe: FlatGraph, x: Vector) -> Vector:
        def step(node: Node, operands: tuple[Any, ...], attrs: Attrs) -> Vector:
            args = [
                self.constant(a.item(), a.dtype) if type(a) is np.ndarray else a for a in operands
            ]
            return self.apply(node.op, args, node.result.dtype)

        result: Vector = recipe.evaluate(x, step=step)[0]  # type: ignore[arg-type]
        return result

    def _unary(self, op: Any, x: Vector) -> Vector:
        if x.dtype in FLOATING:
            if op is prims.neg:
                return self._let(f"fneg {self.typed(x)}", x.dtype)
            call = f"call {self.type(x.dtype)} @llvm.{_INTRINSICS[op]}({self.typed(x)})"
            return self._let(call, x.dtype)
        zero = self.constant(0, x.dtype)
        negated = self._binary(prims.sub, zero, x)
        return (
            negated
            if op is prims.neg
            else self._select(self._binary(prims.lt, x, zero), negated, x)
        )

    def _binary(self, op: Any, a: Vector, b: Vector) -> Vector:
        dtype = a.dtype
        if op in _COMPARISONS:
            kind = 0 if dtype in FLOATING else 1 if dtype.kind == "i" else 2
            return self._compare(_COMPARISONS[op][kind], a, b)
        if op in _EXTREMA:
            wins = self._binary(prims.lt, *((b, a) if op is prims.maximum else (a, b)))
            chosen = self._select(wins, a, b)
            return (
                self._select(self._compare("uno", a, a), a, chosen) if dtype in FLOATING else chosen
            )
        if op in _SHIFTS:
            # LLVM leaves a shift by the width or more undefined.
            last = self.constant(8 * dtype.itemsize - 1, dtype)
            within = self._compare("ule", b, last)
            name = "shl" if op is prims.shift_left else "ashr" if dtype.kind == "i" else "lshr"
            shifted = self._let(
                f"{name} {self.typed(a)}, {self._select(within, b, last).name}", dtype
            )
            return (
                shifted
                if name == "ashr"
                else self._select(within, shifted, self.constant(0, dtype))
            )
        floats, integers, bools = _BINARY[op]
        name = (
            floats + self._float_flags
            if dtype in FLOATING
            else bools
            if dtype == bool_
            else integers
        )
        return self._let(f"{name} {self.typed(a)}, {b.name}", dtype)

    def _convert(self, x: Vector, dtype: DType) -> Vector:
        if x.dtype == dtype:
            return x
        if x.dtype in halves.WIDEN:
            wide = self._inline(_recipe(halves.WIDEN[x.dtype], int16), Vector(x.name, int16))
            return self._convert(wide, dtype)
        if dtype in halves.NARROW:
            recipe = _recipe(halves.NARROW[dtype], float32)
            return Vector(self._inline(recipe, self._convert(x, float32)).name, dtype)
        if dtype == bool_:
            return self._compare(
                "une" if x.dtype in FLOATING else "ne", x, self.constant(0, x.dtype)
            )
        signed, wider = x.dtype.kind == "i", dtype.itemsize > x.dtype.itemsize or x.dtype == bool_
        if dtype in FLOATING:
            resize = "fpext" if wider else "fptrunc"
            return self._cast(
                resize if x.dtype in FLOATING else "sitofp" if signed else "uitofp", x, dtype
            )
        if x.dtype in FLOATING:
            return self._convert(self._truncate(x, dtype if dtype.itemsize >= 4 else int64), dtype)
        same = scalar_type(x.dtype) == scalar_type(dtype)
        extend = "sext" if signed else "zext"
        return self._cast("bitcast" if same else extend if wider else "trunc", x, dtype)

    def _truncate(self, x: Vector, dtype: DType) -> Vector:
        """LLVM leaves NaN and overflow undefined; give what NumPy does for them on this machine."""
        with np.errstate(invalid="ignore"):
            nan, high = np.array([np.nan, np.inf], x.dtype).astype(dtype).tolist()
        low = dtypes.limits(dtype)[0]
        result = self._cast("fptosi", x, dtype)
        for predicate, limit, number in (("oge", -low, high), ("olt", low, low), ("uno", 0, nan)):
            outside = self._compare(predicate, x, self.constant(limit, x.dtype))
            result = self._select(outside, self.constant(number, dtype), result)
        return result
