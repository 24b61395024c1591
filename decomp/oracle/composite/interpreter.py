"""The interpreter that runs each prim of an op as it comes, without rounding."""

import functools
from collections.abc import Sequence

import numpy as np

import prims
from decomp.oracle.composite import estimates
from decomp.oracle.composite.estimates import Estimate
from decomp.oracle.expected import NormwiseError
from decomp.oracle.formulas.applying import operation_of
from decomp.oracle.numerics import complexes
from decomp.oracle.numerics.complexes import as_rectangle, parts
from decomp.oracle.numerics.hardware import is_special
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from decomp.oracle.numerics.rounding import narrowed, rounded
from prims import dtypes
from prims.control.ops import EVALUATING, ControlOp
from prims.core import Array, Attrs, Op, Spec, Value, spec_of
from prims.dtypes import DType
from prims.graph import Variable
from prims.prim import Prim
from prims.traits import Rounding
from prims.transforms.tracing import Trace
from prims.values import as_value, cast_number

#: The prims whose results are whole numbers or truth values.
_COMPARISONS = (prims.eq, prims.lt, prims.le)
_DECIDING = (*_COMPARISONS, prims.floor, prims.round, prims.argreduce, prims.argsort)
#: Of two zeros, these may give either.
_ORDERING = (prims.maximum, prims.minimum, prims.argreduce, prims.argsort, prims.lt, prims.le)


class LostError(ArithmeticError):
    """The arithmetic is too coarse to go on with."""


class ExactValue(Variable):
    """A value during the run: an array if nothing has rounded it, and else an Estimate."""

    __slots__ = ("exact", "may_flip", "working")

    exact: Array | Estimate
    #: What the prims themselves give, if that follows from sizes and numbers alone.
    working: Array | None
    #: Where a truth value could change with the rounding errors of what was compared.
    may_flip: Array | bool


@functools.lru_cache(32)
def computation_eps(dtype: DType) -> float:
    """The machine epsilon of the precision that `dtype` is computed in."""
    return float(dtypes.finfo(dtypes.computation(dtype)).eps)


def _rounds(op: Prim, operands: Sequence[Array], attrs: Attrs) -> bool:
    """Whether the prim may round these operands."""
    if not any(x.dtype in dtypes.INEXACT for x in operands) or op in _DECIDING:
        return False
    never = op.traits.rounding_for(op.arguments(operands, attrs)) is Rounding.NEVER
    chooses = attrs.get("combiner") in ("set", "max", "min")
    return not (never or chooses or op in (prims.fmod, prims.item) or _scales_exactly(op, operands))


def _scales_exactly(op: Prim, operands: Sequence[Array]) -> bool:
    """Whether a product, quotient or power does not round, as when refs scale by a power of 2."""
    if op not in (prims.mul, prims.div, prims.pow) or operands[0].dtype not in dtypes.FLOATING:
        return False
    a, b = (np.abs(np.frexp(x)[0]) == 0.5 for x in operands)
    if op is prims.pow:
        binary = a.all() and ((operands[1] % 1 == 0) & (abs(operands[1]) < 1100)).all()
    else:
        binary = b.all() or (op is prims.mul and a.all())
    if not binary:
        return False
    size, info = np.abs(op.execute(operands, {})), dtypes.finfo(operands[0].dtype)
    in_range = (size > info.tiny) & (size <= info.max)
    return bool(np.all(in_range | is_special(operands[0]) | is_special(operands[1])))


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
        return as_value(self.process(prims.clone, [new], {}))

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> object:
        """Apply `op`."""
        if isinstance(op, ControlOp):
            return tuple(op.run(EVALUATING._replace(holds=self._array), *operands, **attrs))
        if not isinstance(op, Prim):
            return super().process(op, operands, attrs)  # That opens it.
        if op.traits.random:
            raise ValueError("exact: a random op has no exact value.")
        if op.traits.rounding is Rounding.NORMWISE:
            raise NormwiseError(
                f"exact: no exact value is computed for {op}. `check` judges the ops of linear "
                "algebra by their residuals."
            )
        if op is prims.item:
            op.infer(operands, attrs)
            return self._array(operands[0]).item()
        arrays = [x for x in map(self.exact, operands) if isinstance(x, np.ndarray)]
        working = [x for x in map(self._working, operands) if x is not None]
        static = len(working) == len(operands)
        floats = any(x.dtype in dtypes.INEXACT for x in operands)
        combines = attrs.get("combiner", "set") != "set"
        self.keeps_zero_signs &= not (floats and (combines or op in _ORDERING))
        may_flip: Array | bool = False
        if len(arrays) == len(operands) and not _rounds(op, arrays, attrs):
            result = op.execute(arrays, attrs)
            if not isinstance(result, np.ndarray):
                return result
            spec = spec_of(result)
            if op.pointwise and not floats:
                may_flip = sum(getattr(x, "may_flip", False) for x in operands) > 0
        else:
            spec = op.infer(operands, attrs)
            if static and (op in _DECIDING or spec.dtype in dtypes.INTEGRAL):
                # PyTorch defines which pixel is nearest, and the like, by arithmetic that rounds.
                result = op.execute(working, attrs)
            elif op in _COMPARISONS:
                result, may_flip = self._compare(operation_of(op), *map(self._estimate, operands))
            else:
                result = self._inexact(op, operands, attrs, spec)
        known = ExactValue(self, *spec)
        known.exact, known.may_flip, known.working = result, may_flip, None
        if static:
            known.working = op.execute(working, attrs) if type(result) is Estimate else result
        return known

    def exact(self, x: Value) -> Array | Estimate:
        """The array or the Estimate of a value."""
        return x.exact if isinstance(x, ExactValue) else np.asarray(getattr(x, "primal", x))

    def _working(self, x: Value) -> Array | None:
        if isinstance(x, ExactValue):
            return x.working
        return None if id(x) in self._inputs else self._array(x)

    def _estimate(self, x: Value, computed_on: bool = False) -> Estimate:
        """Once it is `computed_on`, an operand counts as rounded, as it is in any stable method."""
        exact = self.exact(x)
        if isinstance(exact, np.ndarray):
            return Estimate.of(self.arithmetic, exact, computation_eps(x.dtype) * computed_on)
        rounds = computed_on and x.dtype in dtypes.HALF
        return exact.rounded(float(dtypes.finfo(x.dtype).eps)) if rounds else exact

    def _require_known(self, *xs: Estimate) -> None:
        if any(np.any(part.lost) for x in xs for part in parts(x.box)):
            raise LostError

    def _compare(self, name: str, a: Estimate, b: Estimate) -> tuple[Array, Array | bool]:
        self._require_known(a, b)
        certain, possible = complexes.compare(name, a.box, b.box)
        pairs = zip(parts(a.box), parts(b.box), strict=True)
        twins = np.logical_and.reduce([(x.lo == y.lo) & (x.hi == y.hi) for x, y in pairs])
        self.guessed |= bool(np.any((certain != possible) & ~twins))
        shape = np.broadcast_shapes(a.shape, b.shape)
        may_flip = (np.abs(a.centre - b.centre) < a.error + b.error).reshape(shape)
        return (certain if name == "lt" else possible).reshape(shape), name != "eq" and may_flip

    def _array(self, x: Value) -> Array:
        """`x` rounded to its dtype."""
        if isinstance(estimate := self.exact(x), np.ndarray):
            return estimate
        self._require_known(estimate)
        return narrowed(rounded(estimate.box, x.dtype).value, x.dtype).reshape(x.shape)

    def _whole(self, name: str, x: Estimate) -> Estimate:
        """`x` rounded to a whole number. It is taken to lie on any step that its box holds."""
        self._require_known(x)
        whole = estimates.applied(name, [x], 0.0)
        (box,) = parts(whole.box)
        self.guessed |= bool(np.any(box.wide))
        upper = {"floor": True, "trunc": box.hi > 0, "round": box.lo % 2 != 0}[name]
        return Estimate(
            Interval.of(self.arithmetic, np.where(upper, box.hi, box.lo)), whole.error, x.shape
        )

    def _convert(self, x: Value, dtype: DType) -> Array | Estimate:
        if dtype == dtypes.bool_:
            zero = Estimate.of(self.arithmetic, np.zeros((), x.dtype))
            return np.asarray(~self._compare("eq", self._estimate(x), zero)[0])
        if dtype in dtypes.FLOAT8:
            return np.asarray(
                prims.convert_element_type.execute([self._array(x)], {"dtype": dtype})
            )
        estimate = self._estimate(x, computed_on=True)
        box = as_rectangle(estimate.box) if dtype in dtypes.COMPLEX else parts(estimate.box)[0]
        estimate = Estimate(box, estimate.error, x.shape)
        if dtype in dtypes.INEXACT:
            return estimate
        whole = self._whole("trunc", estimate).centre.astype(np.float64)
        return np.asarray(
            prims.convert_element_type.execute([whole.reshape(x.shape)], {"dtype": dtype})
        )

    def _bitcast(self, x: Value, spec: Spec) -> Array | Estimate:
        estimate = self._estimate(x)
        if x.dtype != spec.dtype == dtypes.INFO[x.dtype].real:
            halves = [Estimate(part, estimate.error, x.shape) for part in parts(estimate.box)]
            return estimates.pool(*halves).take(np.stack(estimates.positions(*halves), -1))
        if spec.dtype != x.dtype == dtypes.INFO[spec.dtype].real:
            (at,) = estimates.positions(estimate)
            return estimates.pointwise(
                prims.complex, [estimate.take(at[..., i]) for i in (0, 1)], 0.0
            )
        return np.asarray(prims.bitcast.execute([self._array(x)], {"dtype": spec.dtype}))

    def _move(self, op: Prim, operands: Sequence[Value], attrs: Attrs, spec: Spec) -> Estimate:
        """The prim runs on the positions of the elements."""
        moved = [self._estimate(x) for x in operands if x.dtype == spec.dtype]
        if op in (prims.reshape, prims.transpose, prims.clone, prims.stop_gradient):
            return moved[0].map(functools.partial(op.kernel, **attrs), spec.shape)
        places = iter(estimates.positions(*moved))
        if op is prims.pad:
            moved.append(Estimate.of(self.arithmetic, cast_number(attrs["value"], spec.dtype)))
            attrs = dict(attrs) | {"value": -1}
        given = [next(places) if x.dtype == spec.dtype else self._array(x) for x in operands]
        return estimates.pool(*moved).take(op.execute(given, attrs))

    def _inexact(
        self, op: Prim, operands: Sequence[Value], attrs: Attrs, spec: Spec
    ) -> Array | Estimate:
        x = operands[0]
        if op is prims.where:
            a, b = (self._estimate(y, y.dtype not in dtypes.HALF) for y in operands[1:])
            return estimates.select(self._array(x), a, b, getattr(x, "may_flip", False))
        if op is prims.convert_element_type:
            return self._convert(x, spec.dtype)
        if op is prims.bitcast:
            return self._bitcast(x, spec)
        if op in (prims.floor, prims.round):
            whole = self._whole(operation_of(op), self._estimate(x))
            held = whole.centre.astype(np.float64).astype(x.dtype)
            is_held = not whole.error.any() and (held == whole.centre).all()
            return held.reshape(x.shape) if is_held else whole
        if op in (prims.argreduce, prims.argsort):
            estimate = self._estimate(x)
            self._require_known(estimate)
            return np.asarray(
                op.execute([estimates.ranks(parts(estimate.box)[0].middle)[1]], attrs)
            )
        moves = op.traits.rounding is Rounding.NEVER and not op.pointwise
        if moves or op in (prims.clone, prims.stop_gradient) or attrs.get("combiner") == "set":
            return self._move(op, operands, attrs, spec)
        xs = [self._estimate(y, computed_on=True) for y in operands if y.dtype == x.dtype]
        eps = computation_eps(x.dtype)
        self.finest = min(self.finest, eps)
        self.work += xs[0].error.size * (spec.shape[-1] if op is prims.matmul else 1)
        if op is prims.matmul:
            return estimates.matmul(xs[0], xs[1], spec.shape, eps)
        if op is prims.fft:
            self.work += xs[0].error.size * spec.shape[attrs["dim"]]
            return estimates.fft(xs[0], **attrs)
        if op.pointwise:
            return estimates.pointwise(op, xs, eps, *attrs.values())
        index = self._array(operands[1]) if op is prims.scatter else None
        return estimates.combine(op, xs, index, attrs, spec.shape, eps)
