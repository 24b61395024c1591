"""Running a graph of prims in float64, exactly and with the errors of an honest kernel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import prims
from decomp.oracle.arrays import wide_dtype, widened
from decomp.oracle.noise.ensembles import RUNS, Chain, Ensemble, Noise, eps_of
from decomp.oracle.noise.formats import Format, Precision
from decomp.oracle.noise.roundings import BoundPrim, Model
from decomp.oracle.noise.spreads import Assessment, Spread
from prims import dtypes
from prims.compile.call import CallOp
from prims.control.ops import ControlOp, Runner
from prims.core import Array, Attrs, Shape, Spec
from prims.graph import FlatGraph, Node, Variable
from prims.lazy import lazy
from prims.prim import Prim
from prims.traits import Rounding
from prims.transforms.tracing import trace_values

#: The most memory that a check may take, in bytes.
_MOST_MEMORY = 8 * 2**30
#: What it takes for each element of an input, of an intermediate that is live, and of an output.
_INPUT_BYTES, _LIVE_BYTES, _OUTPUT_BYTES = 48, 80, 160
#: With fewer flips than this in all runs, it is most unlikely that a kernel has one that they lack.
_FEW_FLIPS = 200


class TooLargeToCheckError(ValueError):
    """A call would take more memory than a check may."""


def require_memory(inputs: int, live: int = 0, outputs: int = 0) -> None:
    """Refuse a call with so many elements that its check would take more than _MOST_MEMORY."""
    needed = _INPUT_BYTES * inputs + _LIVE_BYTES * live + _OUTPUT_BYTES * outputs
    if needed > _MOST_MEMORY:
        raise TooLargeToCheckError(
            f"check: this call would take {needed / 2**30:,.1f} GiB or more to check, and the "
            f"limit is {_MOST_MEMORY // 2**30} GiB. Use smaller sizes, as `--set batch_size=4` "
            "does on the command line."
        )


def size_of(x: Variable) -> int:
    """How many elements it has. A size that depends on data counts as 1."""
    return math.prod(n for n in x.shape if isinstance(n, int))


def require_fits(graph: FlatGraph) -> None:
    """Refuse a graph that is too large to simulate."""
    free, live, peak = set(graph.inputs), 0, 0
    for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
        if getattr(node.op, "layout", None) and free.issuperset(node.reads()):
            free.update(x for x in node.writes() if size_of(x) <= sum(map(size_of, node.reads())))
        live += sum(size_of(x) for x in node.writes() if x not in free)
        peak = max(peak, live)
        live -= sum(size_of(x) for x in dying if x not in free)
    require_memory(sum(map(size_of, graph.inputs)), peak, sum(map(size_of, graph.outputs)))


class Simulation:
    """The exact results of one call, and as many noisy runs as it takes to judge a kernel's.

    The last `cotangents` of the inputs start a backward pass.
    """

    def __init__(
        self,
        graph: FlatGraph,
        inputs: Sequence[Array],
        precision: Precision,
        seed: int = 0,
        cotangents: int = 0,
    ) -> None:
        first = len(inputs) - cotangents
        self._inputs: list[Any] = [
            Ensemble.of(x, backward=i >= first) for i, x in enumerate(inputs)
        ]
        self._graph = graph
        self._model = Model(precision, Noise(seed), recomputes=cotangents > 0)
        self._runs = 0
        self._spreads: list[Spread] = []
        self._refine()

    @property
    def exact(self) -> list[Array]:
        """Each output, in float64 or complex128 if it is inexact."""
        return [spread.exact for spread in self._spreads]

    @property
    def exceeds_worst_case(self) -> bool:
        """Whether a run did what no worst-case bound covers: round an operand or cross a jump."""
        return self._model.flips > 0 or self._model.rounds_operands

    def assess(self, output: int, actual: Array, written: Array) -> Assessment:
        """The verdict on a kernel's value of one output, where the reference gives `written`."""
        # Errors that are mirrored at random may all cancel in a few runs.
        enough = 4 * RUNS if self._model.recomputes else 2 * RUNS
        while True:
            is_smooth = self._model.flips < _FEW_FLIPS
            with np.errstate(all="ignore"):
                found = self._spreads[output].assess(actual, written, is_smooth)
            if found and (self._runs >= enough or not found.wrong.any()):
                return found
            for _ in range(self._runs // RUNS):
                self._refine()

    @lazy
    def _computed_on(self) -> set[Variable]:
        """The values that are not just moved to an output, whose last rounding is judged apart."""
        found: set[Variable] = set()
        for node in reversed(self._graph.nodes):
            operands = [x for x in node.args if isinstance(x, Variable)]
            moves = isinstance(node.result, Variable) and _rounding(node) is Rounding.NEVER
            if not moves or node.op.traits.jumps or node.result in found:
                found.update(operands)
            else:
                found.update(x for x in operands if x.dtype != node.result.dtype)
        return found

    @lazy
    def _exponents(self) -> set[Variable]:
        """The values that go into an exponential with no matrix product in between."""
        found: set[Variable] = set()
        for node in reversed(self._graph.nodes):
            goes_on = node.op is not prims.matmul and not found.isdisjoint(node.writes())
            if node.op is prims.exp or goes_on:
                found.update(node.reads())
        return found

    def _refine(self) -> None:
        with np.errstate(all="ignore"):
            outputs = list(map(_ensemble, self._graph.evaluate(*self._inputs, step=self._step)))
            if not self._spreads:
                pairs = zip(outputs, self._graph.outputs, strict=True)
                kind = self._model.rounds_operands, self._model.recomputes
                self._spreads = [Spread(y.exact, traced.dtype, *kind) for y, traced in pairs]
            for spread, y in zip(self._spreads, outputs, strict=True):
                spread.add(y)
        self._runs += RUNS

    def _step(self, node: Node, args: tuple[Ensemble | Array, ...], attrs: Attrs) -> object:
        op, xs = node.op, list(map(_ensemble, args))
        if isinstance(op, ControlOp):  # Every run takes the way of the exact one.
            return tuple(op.run(Runner(self._region, lambda x: x.exact), *xs, **attrs))
        if node.effectful or not isinstance(op, Prim):
            # A check, or a size that depends on data, is the same in every run.
            found = op.execute([x.exact for x in xs], attrs)
            return Ensemble.of(found) if isinstance(found, np.ndarray) else found
        constants = [x.constant for x in xs if x.constant is not None]
        constant = op.execute(constants, attrs) if len(constants) == len(xs) else None
        dtype = node.result.dtype
        if constant is not None and (not xs or op.traits.jumps or dtype not in dtypes.ANY_INEXACT):
            # An index that follows from sizes alone is rounded as the reference rounds it.
            return Ensemble.of(constant, constant=True)
        y = self._apply(node, BoundPrim(op, attrs, dtype, _rounding(node)), xs)
        y.constant, y.backward = constant, any(x.backward for x in xs)
        return y

    def _region(self, region: CallOp, inputs: Sequence[Any]) -> list[Ensemble]:
        count = sum(isinstance(x, Variable) for x in region.graph.inputs)
        shapes = tuple(x.exact.shape for x in inputs[:count])
        graph, computed_on = region.derived(_in_prims, shapes, *inputs[count:])
        self._computed_on |= computed_on
        return list(map(_ensemble, graph.evaluate(*inputs[:count], step=self._step)))

    def _apply(self, node: Node, f: BoundPrim, xs: list[Ensemble]) -> Ensemble:
        floats = [x for x in xs if x.is_float]
        if f.op is prims.bitcast:
            return _bitcast(f, xs[0], node.args[0].dtype)
        if floats and (f.op.traits.jumps or f.dtype not in dtypes.ANY_INEXACT):
            y = self._model.decided(f, xs)
            y.is_whole = f.rounding is Rounding.NEVER
            return y
        if f.dtype not in dtypes.ANY_INEXACT:
            return f.propagated(xs)
        if f.op is prims.matmul and node.result in self._exponents:
            xs = [self._model.prescaled(f, xs[0]), xs[1]]
        if f.op is prims.convert_element_type:
            y = _moved(replace(f, attrs={"dtype": wide_dtype(f.dtype)}), xs)
            y = _in_range(y, f.dtype) if f.dtype in dtypes.FLOAT8 else y
        elif f.op is prims.stop_gradient and self._model.recomputes:
            return replace(self._model.noise.redrawn(xs[0]))
        elif f.rounding is Rounding.NEVER:
            return _moved(f, xs)
        else:
            y = self._model.computed(f, xs)
            if f.dtype not in dtypes.HALF:
                y.eps = eps_of(f.dtype)
                return y
        if y.eps < eps_of(f.dtype) and node.result in self._computed_on:
            y = replace(
                self._model.noise.rounded(y, Format.of(f.dtype)), chain=Chain(y.chain.terms)
            )
        y.eps = max(y.eps, eps_of(f.dtype))
        return y


def _in_prims(
    region: CallOp, shapes: Sequence[Shape], *sizes: Any
) -> tuple[FlatGraph, set[Variable]]:
    """A region at fixed sizes, and all of its values."""
    specs = [Spec(shape, x.dtype) for shape, x in zip(shapes, region.graph.inputs, strict=False)]
    graph = trace_values(lambda *values: region.graph.evaluate(*values, *sizes), specs, "prims")
    return graph, graph.used()


def _ensemble(x: Ensemble | Array) -> Ensemble:
    return x if isinstance(x, Ensemble) else Ensemble.of(x, constant=True)


def _rounding(node: Node) -> Rounding:
    rounding = node.op.traits.rounding
    if isinstance(rounding, Rounding):
        return rounding
    return node.op.traits.rounding_for(node.op.arguments(node.args, node.kwargs))


def _moved(f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
    """A prim that only moves or picks values."""
    y, floats = f.propagated(xs), [x for x in xs if x.is_float]
    y.is_whole = all(x.is_whole for x in floats)
    y.eps = min((x.eps for x in floats if x.shape or x.exact != 0), default=0.0)
    # Picking the greater of two values ends a chain of additions; moving them does not.
    is_choice = (f.op.traits.elementwise and len(xs) > 1) or "combiner" in f.attrs
    if not is_choice:
        y.chain = max((x.chain for x in floats), default=y.chain)
    return y


def _in_range(x: Ensemble, dtype: dtypes.DType) -> Ensemble:
    """What a conversion to float8 does beside rounding: it may saturate, or drop the sign."""
    (low, high), overflow = dtypes.limits(dtype), dtypes.INFO[dtype].overflow
    high = overflow if math.isfinite(overflow) else math.inf

    def limited(run: Array) -> Array:
        return np.asarray(np.maximum(np.abs(run), low) if low > 0 else np.clip(run, -high, high))

    return replace(x, exact=limited(x.exact), noisy=[*map(limited, x.noisy)])


def _bitcast(f: BoundPrim, x: Ensemble, source: dtypes.DType) -> Ensemble:
    """Bits mean something only in the reference's own dtype, unless they are a complex's parts."""
    if (
        source in dtypes.ANY_INEXACT
        and f.dtype in dtypes.ANY_INEXACT
        and eps_of(source) == eps_of(f.dtype)
    ):
        return _moved(replace(f, attrs={"dtype": wide_dtype(f.dtype)}), [x])
    exact, *noisy = (widened(f(np.array(run, source))) for run in (x.exact, *x.noisy))
    return Ensemble(exact, noisy, eps_of(f.dtype))
