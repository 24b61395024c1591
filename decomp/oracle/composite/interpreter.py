"""The interpreter that runs each prim of an op as it comes, without rounding."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import prims
from decomp.oracle.composite import estimates
from decomp.oracle.composite.estimates import Estimate
from decomp.oracle.numerics import complexes
from decomp.oracle.numerics.complexes import as_rectangle, parts
from decomp.oracle.numerics.hardware import EXTENDED, KERNELS
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from decomp.oracle.numerics.rounding import narrowed, rounded
from prims import dtypes
from prims.compile.fused import Fused
from prims.core import Array, Attrs, Op, Spec, Value, spec_of
from prims.dtypes import DType
from prims.graph import Variable
from prims.ops.shapes import expand
from prims.prim import Prim
from prims.transforms.tracing import Trace
from prims.values import cast_number

#: The prims that only move the elements of their floating operands.
_MOVING = {
    "affine_view", "broadcast_in_dim", "cat", "clone", "flip", "gather", "pad", "reshape", "slice",
    "stop_gradient", "transpose", "unfold",
}  # fmt: skip
#: Those whose results are whole numbers or truth values.
_DECIDING = frozenset(("eq", "lt", "le", "floor", "round", "argreduce", "argsort"))
_EXACT = (
    _MOVING
    | _DECIDING
    | {*estimates.NEVER_ROUND, "where", "fmod", "bitcast", "convert_element_type", "item"}
)
_CHOOSING = ("set", "max", "min")
#: Of two zeros, these may give either.
_ORDERING = frozenset(("maximum", "minimum", "argreduce", "argsort", "lt", "le"))


class LostError(ArithmeticError):
    """The arithmetic is too coarse to go on with."""


class Known(Variable):
    """A value during the run: an array if nothing has rounded it, and else an Estimate."""

    __slots__ = ("exact", "fragile", "working")

    exact: Array | Estimate
    #: What the prims themselves give, if that follows from sizes and numbers alone.
    working: Array | None
    #: Where a truth value could change with the drift of what was compared.
    fragile: Array | bool


@functools.cache
def eps_of(dtype: DType) -> float:
    """The machine epsilon of the precision that `dtype` is computed in."""
    return float(dtypes.finfo(dtypes.computation(dtype)).eps)


def _scales_exactly(op: Prim, operands: Sequence[Array]) -> bool:
    """Whether a product, quotient or power does not round, as when refs scale by a power of 2."""
    if op not in (prims.mul, prims.div, prims.pow) or operands[0].dtype not in dtypes.FLOATING:
        return False
    a, b = (np.abs(np.frexp(x)[0]) == 0.5 for x in operands)
    if op is prims.pow:
        binary = a.all() and ((operands[1] % 1 == 0) & (abs(operands[1]) < 1100)).all()
    else:
        binary = b.all() or (op is prims.mul and a.all())
    wide = binary and KERNELS[op.__name__].function(*map(EXTENDED.lift, operands))
    return bool(binary) and np.array_equal(wide, EXTENDED.lift(op.execute(operands, {})), True)


class Unrounded(Trace):
    """Evaluates prims in `arithmetic`. Being a trace, it also sees those on constants."""

    def __init__(self, arithmetic: Arithmetic, inputs: Sequence[Array]) -> None:
        super().__init__("prims")
        self.arithmetic = arithmetic
        self._inputs = {id(x) for x in inputs}
        #: Whether numbers that were too near to tell apart were taken for equal.
        self.guessed = False
        #: Whether floats were only moved, so that each zero has the sign of the one it came from.
        self.keeps_zero_signs = True
        #: How many elementary operations were rounded.
        self.work = 0
        #: The least machine epsilon among them.
        self.finest = 1.0

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """No array is changed, not even an argument."""
        return self.process(prims.clone, [new], {})  # type: ignore[no-any-return]

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Apply `op`."""
        if isinstance(op, Fused):
            return self._open(op, operands)
        assert isinstance(op, Prim)
        if op is prims.random:
            raise ValueError("exact: a random op has no exact value.")
        name, combiner = op.__name__, attrs.get("combiner", "set")
        exact, working = [self.exact(x) for x in operands], [self._working(x) for x in operands]
        static = all(x is not None for x in working)
        floats = any(x.dtype in dtypes.INEXACT for x in operands)
        rounds = floats and name not in _EXACT and attrs.get("combiner") not in _CHOOSING
        self.keeps_zero_signs &= not (floats and (combiner != "set" or name in _ORDERING))
        fragile: Any = False
        unrounded = not any(type(x) is Estimate for x in exact)
        if unrounded and (not rounds or _scales_exactly(op, exact)):
            result = op.execute(exact, attrs)
            if not isinstance(result, np.ndarray):
                return result
            spec = spec_of(result)
            if op.pointwise and not floats:
                fragile = sum(getattr(x, "fragile", False) for x in operands) > 0
        else:
            spec = op.infer(operands, attrs)
            if op is prims.item:
                return self._array(operands[0]).item()
            if static and (name in _DECIDING or spec.dtype in dtypes.INTEGRAL):
                # PyTorch defines which pixel is nearest, and the like, by arithmetic that rounds.
                result = op.execute(working, attrs)
            elif name in ("eq", "lt", "le"):
                result, fragile = self._compare(name, *map(self._estimate, operands))
            else:
                result = self._inexact(op, operands, attrs, spec)
        known = Known(self, *spec)
        known.exact, known.fragile, known.working = result, fragile, None
        if static:
            known.working = op.execute(working, attrs) if type(result) is Estimate else result
        return known

    def _open(self, op: Fused, operands: Sequence[Value]) -> Any:
        """As `Fused.open`, without the cost of a general graph's symbols and nested arguments."""
        shape = op.infer(operands, {}).shape
        spread = (expand(x, shape) if x.shape else x for x in operands)
        values = dict(zip(map(id, op.graph.inputs), spread, strict=True))
        for node in op.graph.nodes:
            given = [values.get(id(x), x) for x in node.args]
            values[id(node.result)] = self.process(node.op, given, node.kwargs)
        result = values.get(id(op.graph.outputs[0]), op.graph.outputs[0])
        fresh = isinstance(result, Known) and result.shape == shape
        return result if fresh else prims.clone(expand(result, shape))

    def exact(self, x: Any) -> Any:
        """The array or the Estimate of a value."""
        return x.exact if isinstance(x, Known) else getattr(x, "primal", x)

    def _working(self, x: Value) -> Any:
        return (
            x.working if isinstance(x, Known) else None if id(x) in self._inputs else self.exact(x)
        )

    def _estimate(self, x: Value, computed_on: bool = False) -> Estimate:
        """Once it is `computed_on`, an operand counts as rounded, as it is in any stable method."""
        exact = self.exact(x)
        if isinstance(exact, np.ndarray):
            return Estimate.of(self.arithmetic, exact, eps_of(x.dtype) * computed_on)
        if computed_on and x.dtype in dtypes.HALF:
            return exact.rounded(float(dtypes.finfo(x.dtype).eps))  # type: ignore[no-any-return]
        return exact  # type: ignore[no-any-return]

    def _require_known(self, *xs: Estimate) -> None:
        if any(np.any(part.lost) for x in xs for part in parts(x.box)):
            raise LostError

    def _compare(self, name: str, a: Estimate, b: Estimate) -> tuple[Array, Any]:
        self._require_known(a, b)
        certain, possible = complexes.compare(name, a.box, b.box)
        pairs = zip(parts(a.box), parts(b.box), strict=True)
        twins = np.logical_and.reduce([(x.lo == y.lo) & (x.hi == y.hi) for x, y in pairs])
        self.guessed |= bool(np.any((certain != possible) & ~twins))
        shape = np.broadcast_shapes(a.shape, b.shape)
        fragile = (np.abs(a.centre - b.centre) < a.drift + b.drift).reshape(shape)
        return (certain if name == "lt" else possible).reshape(shape), name != "eq" and fragile

    def _array(self, x: Value) -> Array:
        """`x` rounded to its dtype."""
        estimate = self._estimate(x)
        self._require_known(estimate)
        return narrowed(rounded(estimate.box, x.dtype).value, x.dtype).reshape(x.shape)

    def _whole(self, name: str, x: Estimate) -> Estimate:
        """`x` rounded to a whole number. It is taken to lie on any step that its box holds."""
        self._require_known(x)
        whole = estimates.pointwise(name, [x], 0.0)
        (box,) = parts(whole.box)
        self.guessed |= bool(np.any(box.wide))
        upper = {"floor": True, "trunc": box.hi > 0, "round": box.lo % 2 != 0}[name]
        return Estimate(
            Interval.of(self.arithmetic, np.where(upper, box.hi, box.lo)), whole.drift, x.shape
        )

    def _convert(self, x: Value, dtype: DType) -> Any:
        if dtype == dtypes.bool_:
            zero = Estimate.of(self.arithmetic, np.zeros((), x.dtype))
            return np.asarray(~self._compare("eq", self._estimate(x), zero)[0])
        estimate = self._estimate(x, computed_on=True)
        box = as_rectangle(estimate.box) if dtype in dtypes.COMPLEX else parts(estimate.box)[0]
        estimate = Estimate(box, estimate.drift, x.shape)
        if dtype in dtypes.INEXACT:
            return estimate
        whole = self._whole("trunc", estimate).centre.astype(np.float64)
        return prims.convert_element_type.execute([whole.reshape(x.shape)], {"dtype": dtype})

    def _bitcast(self, x: Value, spec: Spec) -> Any:
        estimate = self._estimate(x)
        if x.dtype != spec.dtype == dtypes.INFO[x.dtype].real:
            halves = [Estimate(part, estimate.drift, x.shape) for part in parts(estimate.box)]
            return estimates.pool(*halves).take(np.stack(estimates.positions(*halves), -1))
        if spec.dtype != x.dtype == dtypes.INFO[spec.dtype].real:
            (at,) = estimates.positions(estimate)
            return estimates.pointwise("complex", [estimate.take(at[..., i]) for i in (0, 1)], 0.0)
        return prims.bitcast.execute([self._array(x)], {"dtype": spec.dtype})

    def _move(self, op: Prim, operands: Sequence[Value], attrs: Attrs, spec: Spec) -> Estimate:
        """The prim runs on the positions of the elements."""
        moved = [self._estimate(x) for x in operands if x.dtype == spec.dtype]
        if op in (prims.reshape, prims.transpose, prims.clone, prims.stop_gradient):
            return moved[0].map(functools.partial(op.kernel, **attrs), spec.shape)
        places = iter(estimates.positions(*moved))
        if op is prims.pad:
            moved.append(Estimate.of(self.arithmetic, cast_number(attrs["value"], spec.dtype)))
            attrs = dict(attrs) | {"value": -1}
        given = [next(places) if x.dtype == spec.dtype else self.exact(x) for x in operands]
        return estimates.pool(*moved).take(op.execute(given, attrs))

    def _inexact(self, op: Prim, operands: Sequence[Value], attrs: Attrs, spec: Any) -> Any:
        name, x = op.__name__, operands[0]
        if name in _MOVING or attrs.get("combiner") == "set":
            return self._move(op, operands, attrs, spec)
        if op is prims.where:
            a, b = (self._estimate(y, y.dtype not in dtypes.HALF) for y in operands[1:])
            return estimates.select(self.exact(x), a, b, getattr(x, "fragile", False))
        if op is prims.convert_element_type:
            return self._convert(x, spec.dtype)
        if op is prims.bitcast:
            return self._bitcast(x, spec)
        if name in ("floor", "round"):
            whole = self._whole(name, self._estimate(x))
            held = whole.centre.astype(np.float64).astype(x.dtype)
            settled = not whole.drift.any() and (held == whole.centre).all()
            return held.reshape(x.shape) if settled else whole
        if name in ("argreduce", "argsort"):
            estimate = self._estimate(x)
            self._require_known(estimate)
            return op.execute([estimates.ranks(parts(estimate.box)[0].middle)[1]], attrs)
        xs = [self._estimate(y, computed_on=True) for y in operands if y.dtype == x.dtype]
        eps = eps_of(x.dtype)
        self.finest = min(self.finest, eps)
        self.work += xs[0].drift.size * (spec.shape[-1] if op is prims.matmul else 1)
        if op is prims.matmul:
            return estimates.matmul(xs[0], xs[1], spec.shape, eps)
        if op is prims.fft:
            self.work += xs[0].drift.size * spec.shape[attrs["dim"]]
            return estimates.fft(xs[0], **attrs)
        if op.pointwise:
            return estimates.pointwise(name, xs, eps)
        index = self.exact(operands[1]) if op is prims.scatter else None
        return estimates.combine(op, xs, index, attrs, spec.shape, eps)
