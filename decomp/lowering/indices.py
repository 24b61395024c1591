"""Computing a graph's indices in a narrower dtype than int64, without ever letting one wrap.

A value is narrowed if its range proves that it fits, with guards on the symbolic sizes, or else
behind a check on each call. A value that may truly need 64 bits is called data here, and is
narrowed only if its range proves that it fits.
"""

import contextlib
from dataclasses import replace

import numpy as np

import prims
from decomp.lowering.ranges import ANY, COUNTING, Range, extent, range_of
from decomp.lowering.targets import Target
from prims import dtypes
from prims.core import Array, Spec, Tracer, Value
from prims.dtypes import DType, float32, int64
from prims.errors import OutOfRangeError
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.prim import Prim
from prims.symbolic import Symbolic, same_shape
from prims.traits import Rounding
from prims.transforms.tracing import Trace
from prims.values import SCALAR
from refs.core.ref import Ref

#: The fraction of the dtype's range that a float32 estimate may reach, allowing for its error.
_ESTIMATED = 1 - 2**-10
_ARITHMETIC = (prims.add, prims.sub, prims.mul, prims.matmul, prims.fold)


def with_narrow_indices(graph: FlatGraph, target: Target, dtype: DType) -> FlatGraph:
    """`graph` with `dtype` in place of int64, but for its inputs, its outputs and its data."""
    narrowing = _Narrowing(target, dtype, _data(graph, target, Range.of_dtype(dtype)))
    for node in graph.nodes:
        narrowing.add(node)
    guards = {guard.expr: guard for guard in (*graph.guards, *narrowing.guards)}
    return replace(graph, nodes=narrowing.nodes, guards=[*guards.values()]).pruned()


def _is_wide(x: object) -> bool:
    return isinstance(x, Variable | np.ndarray) and x.dtype == int64


def _terms(node: Node) -> list[Value]:
    """The int64 operands, other than the index of a gather or a scatter."""
    is_indexed = node.op in (prims.gather, prims.scatter)
    return list(filter(_is_wide, leaves(node.args[::2] if is_indexed else node.args)))


def _data(graph: FlatGraph, target: Target, limits: Range) -> set[Variable]:
    """The int64 values from which the target computes an output, or what needs 64 bits."""

    def needs_all_bits(node: Node) -> bool:
        constants = (x for x in _terms(node) if isinstance(x, np.ndarray))
        return (
            node.op in (prims.bitcast, prims.item)
            or any(x.dtype == dtypes.float64 for x in node.reads())
            or prims.pow.name in node.origin  # Its rule squares past overflow.
            or not all(limits.holds(Range.of_array(x)) for x in constants)
        )

    found = {x for x in graph.outputs if isinstance(x, Variable) and _is_wide(x)}
    for node in reversed(graph.nodes):
        results = list(filter(_is_wide, node.writes()))
        if not target.supports(node):
            found.difference_update(results)
        elif (node.op not in COUNTING and found.intersection(results)) or needs_all_bits(node):
            found.update(results, (x for x in _terms(node) if isinstance(x, Variable)))
    return found


class _Narrowing:
    """The new graph. Each int64 variable stays defined in it, for as long as something reads it."""

    def __init__(self, target: Target, dtype: DType, data: set[Variable]) -> None:
        self.target, self.dtype, self.limits, self.data = target, dtype, Range.of_dtype(dtype), data
        self.nodes: list[Node] = []
        self.guards: list[Symbolic] = []
        #: The range that a check accepts. It omits the least number, whose negation overflows.
        self._checked = Range(-self.limits.high, self.limits.high)
        self._ranges: dict[Tracer, Range] = {}
        self._narrow: dict[int, Value] = {}
        self._origin: tuple[str, ...] = ()

    def add(self, node: Node) -> None:
        """Add a node of the old graph."""
        self._origin = node.origin
        if node.op is SCALAR and _is_wide(node.result) and node.result not in self.data:
            number = node.kwargs["number"]
            self._guard(self._checked.low <= number, number <= self._checked.high)
            is_size = isinstance(number, Symbolic) and number.expr.is_nonnegative
            self._define(node, self._checked._replace(low=0) if is_size else self._checked)
        elif isinstance(node.op, Prim):
            self._add_prim(node)
        elif self._takes_narrow_indices(node):
            self.nodes.append(replace(node, args=substitute(node.args, self._narrowed)))
        else:
            self.nodes.append(node)

    def _add_prim(self, node: Node) -> None:
        op, terms = node.op, _terms(node)
        if op in (prims.gather, prims.scatter):
            node = replace(node, args=(node.args[0], self._narrowed(node.args[1]), *node.args[2:]))
        # To convert from int64 by way of the narrow dtype would only add a check.
        is_free = op is prims.convert_element_type and not all(id(x) in self._narrow for x in terms)
        may_narrow = op is not prims.bitcast and not is_free and all(map(self._may_narrow, terms))
        if not _is_wide(node.result):
            self.nodes.append(self._on_narrow(node) if may_narrow and terms else node)
            return
        count = extent(node)
        most = self.limits.high if isinstance(count, Symbolic) else count
        found = range_of(node, [self._range(x, may_narrow) for x in terms], most)
        if self.limits.holds(found) and (may_narrow or op in COUNTING):
            self._guard(count <= most)
            self._define(self._on_narrow(node) if may_narrow else node, found)
        elif may_narrow and node.result not in self.data and (checked := self._with_check(node)):
            self._define(checked, self._checked)
        else:
            self.nodes.append(node)
            self.data.add(node.result)
            if not (terms and may_narrow) and not isinstance(count, Symbolic):
                self._ranges[node.result] = found

    def _takes_narrow_indices(self, node: Node) -> bool:
        """Whether it is a ref that only moves values, and takes narrow indices just as well."""
        op, terms = node.op, _terms(node)
        if not isinstance(op, Ref) or op.traits.elementwise or node.effectful or not terms:
            return False
        rounding = op.traits.rounding_for(op.arguments_of(node.args, node.kwargs))
        if rounding is not Rounding.NEVER or any(map(_is_wide, node.writes())):
            return False
        if not self.target.has(op, self.dtype):
            return False
        return all(map(self._may_narrow, terms)) and self._keeps_its_type(node)

    def _keeps_its_type(self, node: Node) -> bool:
        """Whether a ref gives the same shapes and dtypes when its int64 operands are narrow."""
        trace = Trace("refs")

        def stand_in(x: object) -> object:
            if not isinstance(x, Variable | np.ndarray):
                return x
            return trace.input(Spec(x.shape, self.dtype if _is_wide(x) else x.dtype))

        with trace.recording(), contextlib.suppress(RuntimeError, TypeError):
            found = node.op.stage(trace.variable, substitute(node.args, stand_in), node.kwargs)[0]
            pairs = zip(leaves(found), node.writes(), strict=True)
            return all(x.dtype == y.dtype and same_shape(x.shape, y.shape) for x, y in pairs)
        return False

    def _range(self, x: Value, narrowed: bool = False) -> Range:
        found = Range.of_array(x) if isinstance(x, np.ndarray) else self._ranges.get(x, ANY)
        return self._checked if narrowed and not self.limits.holds(found) else found

    def _may_narrow(self, x: Value) -> bool:
        return self.limits.holds(self._range(x)) or (type(x) is Variable and x not in self.data)

    def _narrowed(self, x: Value) -> Value:
        """An int64 value in the narrow dtype, behind a check if need be. Any other is as it is."""
        if _is_wide(x) and id(x) not in self._narrow:
            if not self.limits.holds(self._range(x)):
                self._check(self._emit(prims.convert_element_type, x, dtype=float32))
            self._narrow[id(x)] = self._emit(prims.convert_element_type, x, dtype=self.dtype)
        return self._narrow.get(id(x), x)

    def _on_narrow(self, node: Node) -> Node:
        return replace(node, args=tuple(map(self._narrowed, node.args)))

    def _define(self, node: Node, found: Range) -> None:
        """Add `node` with a narrow result, and widen that to the result that it had."""
        wide, widening = node.result, {"dtype": int64}
        narrow: Value = Variable(wide.owner, wide.shape, self.dtype)
        names_dtype = node.op in COUNTING or node.op in (SCALAR, prims.convert_element_type)
        attrs = {**node.kwargs, "dtype": self.dtype} if names_dtype else node.kwargs
        if node.op is prims.convert_element_type and node.args[0].dtype == self.dtype:
            narrow = node.args[0]
        else:
            self.nodes.append(replace(node, kwargs=attrs, result=narrow))
        self.nodes.append(
            Node(prims.convert_element_type, (narrow,), widening, wide, origin=node.origin)
        )
        self._narrow[id(wide)], self._ranges[wide] = narrow, found

    def _with_check(self, node: Node) -> Node | None:
        """`node` on narrow operands, after a check that its result fits; None if there is none."""
        op = node.op
        if op is prims.convert_element_type and node.args[0].dtype in dtypes.FLOATING:
            x = self._emit(op, node.args[0], dtype=dtypes.computation(node.args[0].dtype))
            # What is not finite has no integer, so it can only be in a branch that is discarded.
            is_finite = self._emit(prims.eq, self._emit(prims.mul, x, 0), 0)
            x = self._emit(prims.where, is_finite, x, self.limits.low // 2)
            self._check(x)
            return replace(node, args=(x,))
        if op is prims.convert_element_type and node.args[0].dtype in dtypes.ANY_INTEGER:
            self._check(self._emit(op, node.args[0], dtype=float32))
            return node
        if op not in _ARITHMETIC and node.kwargs.get("combiner") not in ("sum", "prod"):
            return None

        def estimate(x: Value) -> Value:
            near = self._emit(prims.convert_element_type, self._narrowed(x), dtype=float32)
            return near if op.pointwise else self._emit(prims.abs, near)  # Long sums cancel.

        assert isinstance(op, Prim)
        operands = [estimate(x) if _is_wide(x) else x for x in node.args]
        attrs = {name: x for name, x in node.kwargs.items() if name != "dtype"}
        self._check(self._emit(op, *operands, **attrs), _ESTIMATED)
        return self._on_narrow(node)

    def _check(self, near: Value, share: float = 1.0) -> None:
        """Add a check that the float estimates `near` lie in that `share` of the narrow range."""
        limit = float(self.limits.low * share) ** 2
        fits = self._emit(prims.lt, self._emit(prims.mul, near, near), limit)
        message = f"an integer does not fit in {self.dtype}. Lower with a wider index_dtype."
        attrs = {"message": message, "error": OutOfRangeError}
        self.nodes.append(Node(prims.check, (fits,), attrs, None, True, self._origin))

    def _guard(self, *conditions: object) -> None:
        self.guards += [x for x in conditions if isinstance(x, Symbolic)]

    def _emit(self, op: Prim, *operands: Value | float, **attrs: object) -> Value:
        """Add a call of a pure prim, or compute it if it is on constants."""
        values = op.values(operands)
        if op is prims.convert_element_type and values[0].dtype == attrs["dtype"]:
            return values[0]
        variables = [x for x in values if isinstance(x, Variable)]
        if not variables:
            constant: Array = op.execute(list(map(np.asarray, values)), attrs)
            constant.flags.writeable = False
            return constant
        result = Variable(variables[0].owner, *op.infer(values, attrs))
        self.nodes.append(Node(op, tuple(values), attrs, result, origin=self._origin))
        return result
