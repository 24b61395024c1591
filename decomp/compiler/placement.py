"""The first pass over a graph: who computes each node, and where each value would lie in memory.

Strides are decided here as if every value were stored. Fusion then stores only some.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

import prims
from decomp.compiler import blas
from decomp.compiler.instructions import obstacle
from decomp.compiler.totals import COMBINERS
from prims import dtypes
from prims.core import Array, Op, Rule, Shape, Value, spec_of
from prims.graph import FlatGraph, Node, Variable, is_symbolic, leaves
from prims.kernels.structure import BLAS_RUN, RUN, checked_index, is_carried_in_double
from prims.layout import Layout, dense_strides, memory_order
from prims.ops.rules import replaced
from prims.prim import Prim
from prims.values import cast_number

#: Each operand of a concatenation may take a job, so beyond this many NumPy is quicker.
_MOST_JOINED = 64
#: The fewest multiplications in one product of a batch that are worth a call of BLAS.
_LEAST_PRODUCT = 2**9


class Place(NamedTuple):
    """Where a value lies: in the memory of `base`, with strides and an offset in bytes."""

    base: Value
    strides: Shape
    offset: int = 0


def dense_place(x: Value, order: Shape | None = None) -> Place:
    """The place of `x` in memory of its own, with the dims of `order` from the outermost."""
    return Place(x, tuple(n * x.dtype.itemsize for n in dense_strides(x.shape, order)))


def rearranges(node: Node) -> bool:
    """Whether each element of the result is an element of the one operand."""
    is_view = node.op.layout is not None and node.op not in (prims.bitcast, prims.real, prims.imag)
    return is_view or node.op is prims.flip


class _BoundsCheck(Op):
    """Raises for an index that is out of range, before a kernel gathers by it unchecked."""

    name, effectful = "the bounds check of prims.gather", True

    def kernel_for(self, operands: Any) -> Rule:
        return checked_index


_BOUNDS_CHECK = _BoundsCheck()


def _product_obstacle(a: Value, b: Value) -> str | None:
    if a.dtype not in (dtypes.float32, dtypes.float64):
        return f"BLAS has no product of {a.dtype}"
    is_small = is_carried_in_double(a.shape, b.shape) and min(a.shape[-2], b.shape[-1]) > 1
    return "it is small" if is_small else None


def _obstacle(node: Node) -> str | None:
    """Why `node` is left to NumPy, if it is."""
    op, result = node.op, node.result
    if node.effectful:
        return "it is an effect"
    if any(map(is_symbolic, leaves((node.args, node.kwargs, result)))):
        return "a size or a number depends on data"
    if not isinstance(op, Prim) or not isinstance(result, Variable):
        return "it has no native code"
    sizes = [size for x in (*node.args, result) for size in x.shape]
    if 0 in sizes:
        return "it has no elements"
    if max(sizes, default=0) >= 2**31:
        return "a dim has 2^31 elements or more"
    if op is prims.matmul:
        return _product_obstacle(*node.args)
    if op is prims.reduce:
        combiner = node.kwargs["combiner"]
        if combiner not in COMBINERS or result.dtype not in dtypes.REAL - dtypes.HALF:
            return f"a {combiner} of {result.dtype} has no native code"
        return None if node.kwargs["dims"] else "it reduces nothing"
    if op is prims.pad and any(node.kwargs["interior"]):
        return "it pads between the elements"
    if op is prims.cat and len(node.args) > _MOST_JOINED:
        return f"it joins more than {_MOST_JOINED} tensors"
    if op is prims.fold:
        if node.args[0].shape[-1] > RUN:
            return f"its windows have more than {RUN} elements"
        return obstacle(prims.add, result.dtype, result.dtype)
    if rearranges(node) or op in (prims.pad, prims.cat, prims.gather, prims.iota):
        return obstacle(prims.where, result.dtype, result.dtype)  # These only choose elements.
    if not op.pointwise:
        return "it has no native code"
    return obstacle(op, node.args[-1].dtype, result.dtype)


class Placement:
    """A graph of prims for inputs like `arrays`, with the nodes that native code needs added."""

    def __init__(self, graph: FlatGraph, arrays: list[Array]) -> None:
        self.nodes: list[Node] = []
        #: For each node that is left to NumPy, why.
        self.reasons: dict[Node, str] = {}
        pairs = zip(graph.inputs, arrays, strict=True)
        self._places = {x: Place(x, array.strides) for x, array in pairs}
        for node in graph.nodes:
            if reason := _obstacle(node):
                self._add(node, reason)
            elif node.op is prims.matmul:
                self._add_product(node.result, *node.args)
            elif node.op is prims.fold:
                self._add_fold(node.result, node.args[0], **node.kwargs)
            else:
                if node.op is prims.gather:
                    x, index = node.args
                    size = {"size": x.shape[node.kwargs["dim"]]}
                    self._add(Node(_BOUNDS_CHECK, (index,), size, None, True), "it may raise")
                self._add(node)

    def __getitem__(self, x: Value) -> Place:
        return self._places[x] if isinstance(x, Variable) else Place(x, x.strides)  # type: ignore[union-attr]

    def _add(self, node: Node, reason: str | None = None) -> None:
        self.nodes.append(node)
        if reason:
            self.reasons[node] = reason
        for x in node.writes():
            if not is_symbolic(x):
                is_view = rearranges(node) and not reason
                self._places[x] = (is_view and self._viewed(node)) or self._allocated(node, x)

    def _viewed(self, node: Node) -> Place | None:
        (x,) = node.args
        base, *layout = self[x]
        found = node.op.layout and node.op.layout(spec_of(x), Layout(*layout), **node.kwargs)  # type: ignore[arg-type]
        return Place(base, *found) if found else None

    def _allocated(self, node: Node, x: Variable) -> Place:
        """A pointwise result follows the order of its operands, and any other is row-major."""
        if not node.op.pointwise or node.op is prims.clone or x.ndim < 2:
            return dense_place(x)
        operands = [self[a].strides for a in node.args if a.ndim == x.ndim and not is_symbolic(a)]
        return dense_place(x, memory_order(x.shape, operands))

    def _apply(self, op: Prim, *args: Value, like: Variable, **attrs: Any) -> Variable:
        """Add a call of a prim, and return its result."""
        result = Variable(like.owner, *op.infer(args, attrs))
        self._add(Node(op, args, attrs, result))
        return result

    def _add_product(self, result: Variable, a: Value, b: Value) -> None:
        """As the prim's own kernel does, it carries a cheap product in double precision."""
        (m, k), n = a.shape[-2:], b.shape[-1]
        if min(m, k, n) == 1 or m * k * n < _LEAST_PRODUCT:
            is_cheap = is_carried_in_double(a.shape, b.shape)
            self._add_sum_of_products(result, a, b, dtypes.float64 if is_cheap else a.dtype)
        elif k > BLAS_RUN:
            halves = [Variable(result.owner, result.shape, result.dtype) for _ in range(2)]
            for half, run in zip(halves, ((0, k // 2), (k // 2, k)), strict=True):
                parts = (self._sliced(x, x.ndim - end, *run, half) for x, end in ((a, 1), (b, 2)))
                self._add_product(half, *parts)
            self._add(Node(prims.add, tuple(halves), {}, result))
        else:
            operands = (
                x if blas.takes(x, self[x].strides) else self._apply(prims.clone, x, like=result)
                for x in (a, b)
            )
            self._add(Node(prims.matmul, tuple(operands), {}, result))

    def _sliced(self, x: Value, dim: int, start: int, stop: int, like: Variable) -> Variable:
        starts, stops = replaced((0,) * x.ndim, dim, start), replaced(x.shape, dim, stop)
        return self._apply(
            prims.slice, x, like=like, starts=starts, stops=stops, steps=(1,) * x.ndim
        )

    def _add_sum_of_products(
        self, result: Variable, a: Value, b: Value, dtype: np.dtype[Any]
    ) -> None:
        """A product with a vector gains nothing from BLAS, and as a reduction it can be fused."""
        shape, k = (*a.shape, b.shape[-1]), a.ndim - 1
        factors = []
        for x, dims in ((a, range(k + 1)), (b, (*range(k - 1), k, k + 1))):
            x = self._apply(prims.broadcast_in_dim, x, like=result, shape=shape, dims=tuple(dims))
            if dtype != x.dtype:
                x = self._apply(prims.convert_element_type, x, like=result, dtype=dtype)
            factors.append(x)
        products = self._apply(prims.mul, *factors, like=result)
        if shape[k] == 1:  # With no reduction, it can be computed where it is used.
            only = self._apply(prims.reshape, products, like=result, shape=result.shape)
            self._add(Node(prims.add, (only, cast_number(0, dtype)), {}, result))
        elif dtype == result.dtype:
            self._add(Node(prims.reduce, (products,), {"dims": (k,), "combiner": "sum"}, result))
        else:
            total = self._apply(prims.reduce, products, like=result, dims=(k,), combiner="sum")
            self._add(Node(prims.convert_element_type, (total,), {"dtype": result.dtype}, result))

    def _add_fold(
        self, result: Variable, x: Value, dim: int, length: int, step: int, dilation: int
    ) -> None:
        """The sum over the places in a window, each padded to where it lands in rows of `step`."""
        before, (count, *after, size) = x.shape[:dim], x.shape[dim:]
        rows = -(-length // step)
        total: Value = cast_number(0, x.dtype)
        apply = functools.partial(self._apply, like=result)

        def at_dim(*pair: int) -> Shape:
            return (*[0] * len(before), *pair, *[0] * len(after))

        for place in range(size):
            part = self._sliced(x, x.ndim - 1, place, place + 1, result)
            part = apply(prims.reshape, part, shape=(*before, count, 1, *after))
            row, column = divmod(place * dilation, step)
            low, high = at_dim(row, column), at_dim(rows - row - count, step - column - 1)
            part = apply(prims.pad, part, low=low, high=high, interior=at_dim(0, 0), value=0)
            total = apply(prims.add, total, part)
        total = apply(prims.reshape, total, shape=(*before, rows * step, *after))
        whole = {"starts": (0,) * result.ndim, "stops": result.shape, "steps": (1,) * result.ndim}
        self._add(Node(prims.slice, (total,), whole, result))
