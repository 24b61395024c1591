"""What each prim adds to the error of an honest kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import prims
from decomp.oracle.noise import sums
from decomp.oracle.noise.ensembles import RUNS, Chain, Ensemble, Noise, distinct, eps_of
from decomp.oracle.noise.formats import Format, Precision
from decomp.oracle.noise.sums import Deviation, square_of
from prims import dtypes
from prims.core import Array, Attrs
from prims.dtypes import DType
from prims.prim import Prim
from prims.traits import Rounding

#: The standard deviation of one rounding and of a library function's error, in unit roundoffs.
_ONCE, _LIBRARY = 0.5, 1.75
#: Equal operands of a matrix product may still round apart, as when tiles are scaled differently.
#: This is the standard deviation of that, in the format's epsilons.
_APART = 0.15
#: A decision is taken on errors this many times as large, so that a few runs see both sides.
_MAGNIFIED = 6
#: A kernel merges the sums of several prims into chains of at most this many terms.
_LONGEST_MERGED = 2**15


@dataclass(frozen=True, slots=True)
class BoundPrim:
    """One prim with its attributes, as a function of float64 arrays."""

    op: Prim
    attrs: Attrs
    #: The dtype of the result in the reference.
    dtype: DType
    rounding: Rounding

    def __call__(self, *operands: Array) -> Array:
        return np.asarray(self.op.kernel_for(operands)(*operands, **self.attrs))

    @property
    def unit(self) -> float:
        """The unit roundoff of the dtype that it computes in.

        In float64 that is doubled, because the exact run errs as much as a kernel does.
        """
        eps = eps_of(dtypes.computation(self.dtype))
        return eps if eps == eps_of(dtypes.float64) else eps / 2

    @property
    def smallest_normal(self) -> float:
        """Of the dtype that it computes in."""
        return Format.of(dtypes.computation(self.dtype)).smallest_normal

    def propagated(self, xs: Sequence[Ensemble]) -> Ensemble:
        """The result with the errors of its operands, and none of its own."""
        operands, noisy = [x.exact for x in xs], []
        kernel = self.op.kernel_for(operands)
        exact = np.asarray(kernel(*operands, **self.attrs))
        for run in zip(*[x.runs() for x in xs], strict=True) if any(x.noisy for x in xs) else ():
            try:
                noisy.append(np.asarray(kernel(*run, **self.attrs)))
            except IndexError:  # An index that noise moved out of range is no honest kernel's.
                noisy.append(exact.copy())
        return Ensemble(exact, noisy)


@dataclass
class Model:
    """Applies prims to ensembles."""

    precision: Precision
    noise: Noise
    #: Whether the graph is of a backward kernel. That computes again what the forward one had, gets
    #: it otherwise, and combines it with what was saved: a maximum, a total or a result.
    recomputes: bool = False
    #: How many elements have fallen on the other side of a jump so far.
    flips: int = 0
    #: Whether it has rounded the operand of a product.
    rounds_operands: bool = False
    #: Whether that graph has had an exponential, as one with a softmax does.
    _has_softmax: bool = False

    def computed(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """A prim that rounds."""
        if f.op in (prims.add, prims.sub, prims.mul) and all(x.is_whole for x in xs):
            y = f.propagated(xs)
            if np.abs(y.exact).max(initial=0) * f.unit <= 1:
                y.is_whole = True
                return y
        if self.recomputes and any(x.backward for x in xs):
            own = self.noise.mirrored if f.op in (prims.mul, prims.div) else lambda x: x
            xs = [own(x) if x.backward else self.noise.redrawn(x) for x in xs]
        elif self.recomputes and f.op is prims.div:
            xs = [xs[0], self.noise.redrawn(xs[1])]
        if self.precision.factors and f.op.traits.elementwise:
            xs = [self._number(x) for x in xs]
        rule = _RULES.get(f.op, Model.other)
        return rule(self, f, xs)

    def decided(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """A prim that jumps. The runs fall on both sides of a jump that an operand is near."""
        if self.precision.factors and f.op.traits.elementwise:
            xs = [self._number(x) for x in xs]
        if f.op is prims.eq:
            y, (a, b) = f.propagated(xs), xs
            for run, equal in enumerate(y.noisy):
                reach = _MAGNIFIED * np.abs(a.deviation(run) - b.deviation(run))
                equal |= np.abs(a.exact - b.exact) < reach
        else:
            y = f.propagated([self._magnified(x, f.op.traits.elementwise) for x in xs])
        flips = sum(int(np.count_nonzero(x != y.exact)) for x in y.noisy)
        self.flips += flips
        return y if flips else Ensemble(y.exact)

    def prescaled(self, f: BoundPrim, x: Ensemble) -> Ensemble:
        """The queries of attention, which a kernel may multiply by the scale of their scores.

        Half precision then holds them no more, and the matrix product rounds them.
        """
        if self.precision.factors is None or x.noisy:
            return x
        return replace(self._jittered(x, _ONCE * f.unit), eps=0.0)

    def _operand(self, x: Ensemble, format: Format, apart: float = 0.0) -> Ensemble:
        rounded = self.noise.rounded(x, format)
        if rounded is x:
            return x
        self.rounds_operands = True
        return self._jittered(rounded, apart) if apart else rounded

    def _jittered(self, x: Ensemble, sigma: float) -> Ensemble:
        def change(_: int, run: Array) -> Array:
            found = np.asarray(self.noise.like(run) * sigma)
            found += 1
            found *= run
            return found

        return x.map(change)

    def _magnified(self, x: Ensemble, elementwise: bool) -> Ensemble:
        if not x.is_float or (elementwise and (x.is_whole or not x.noisy)):
            return x
        noisy = []
        for run in range(RUNS // 2):
            shift = _MAGNIFIED * x.deviation(run)
            if not elementwise:  # Of several equal elements, any may come first.
                size = np.nan_to_num(np.abs(x.exact), posinf=0)
                shift = shift + (size * 2.0**-48 + 1e-300) * self.noise.like(shift)
            noisy += [np.asarray(x.exact + shift), np.asarray(x.exact - shift)]
        return replace(x, noisy=noisy)

    def _number(self, x: Ensemble) -> Ensemble:
        """Beside half precision, a Python number may be rounded to it."""
        if self.precision.factors is None or not (_is_number(x) and x.is_float):
            return x
        digits = replace(self.precision.factors, smallest_normal=1e-300)
        # Only a quarter, so that the whole is within the bound and a gain of 1% is not.
        error = (digits.rounded(x.exact) - x.exact) / 4
        if not abs(error) > 0:
            return x
        return x.map(lambda run, value: value + error * (1 if run % 2 else -1))

    def _with(self, f: BoundPrim, y: Ensemble, deviation: Deviation) -> Ensemble:
        """`y`, which nothing else holds yet, with an error of its own."""
        random, bias = deviation
        size, least = np.abs(y.exact), f.smallest_normal
        if np.fmin.reduce(size, None, initial=least) < least:
            # A subnormal result may be flushed to zero.
            random = np.maximum(random, np.minimum(2 * size, least))
        if not size.max(initial=0) < np.inf:
            finite = np.isfinite(size)
            random = np.where(finite, random, 0)
            bias = None if bias is None else np.where(finite, bias, 0)
        y.noisy, error = y.noisy or [y.exact.copy() for _ in range(RUNS)], np.empty_like(y.exact)
        for x, normal in zip(y.noisy, self.noise.runs(y.exact), strict=True):
            x += np.multiply(normal, random, out=error)
            if bias is not None:
                x += np.multiply(bias, self.noise.number(), out=error)
        return y

    def other(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """A function of a library. On a GPU, a quotient and a square root are no better."""
        if f.op is prims.div and _is_number(xs[1]):
            return self._scaled(f, xs, 2 * _ONCE)
        if f.rounding is not Rounding.ONCE:
            # A fast function first scales its argument, as in `exp2(x * log2(e))`.
            xs = [self._jittered(xs[0], _ONCE * f.unit), *xs[1:]]
        y = f.propagated(xs)
        if self.recomputes and f.op is prims.exp:
            self._has_softmax = True
            # If scores differ from their saved maximum by more than 1, no digit of a weight holds.
            for run in y.noisy:
                run[np.abs(run) > math.e * np.maximum(np.abs(y.exact), 1)] = np.nan
        error = y.exact * (_LIBRARY * f.unit)
        return self._with(f, y, Deviation(np.abs(error), error * 0.5))

    def _scaled(self, f: BoundPrim, xs: Sequence[Ensemble], sigma: float) -> Ensemble:
        """A product or a quotient. Scaling a sum by a number leaves it a sum."""
        y = f.propagated(xs)
        y.chain = xs[0].chain if _is_number(xs[1]) else y.chain
        # Flash attention scales its queries by `log2(e)` too, and then rounds them.
        if _is_power_of_two(xs[1]) and self.precision.matrices is None:
            return y
        return self._with(f, y, Deviation(np.abs(y.exact) * (sigma * f.unit)))

    def add(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """Each operand counts as rounded anew, as it is in `x * s - mean * s`.

        If one is a sum, a kernel may add its terms one by one on top of the other.
        """
        a, b = xs
        of_a, of_b = (sums.on_top(x.chain.terms, f.unit, self.precision.matrices) for x in (b, a))
        random = np.abs(distinct(a.exact)) * of_a + np.abs(distinct(b.exact)) * of_b
        y = self._with(f, f.propagated(xs), Deviation(random))
        y.chain = Chain(max(a.chain.terms, b.chain.terms))
        return y

    def mul(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """In half precision, each factor may be rounded to it first."""
        xs = xs[::-1] if _is_number(xs[0]) else xs
        if (format := self.precision.factors) is not None:
            xs = [x if _is_number(x) else self._operand(x, format) for x in xs]
        return self._scaled(f, xs, _ONCE)

    def matmul(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """In a low precision, a matrix unit may round the operands and truncate the terms."""
        if (format := self.precision.matrices) is not None:
            xs = [self._operand(x, format, _APART * format.eps) for x in xs]
        if self._has_softmax and self.precision.factors and any(x.backward for x in xs):
            # Flash attention takes `sum(P * (dO @ V.T))` as `sum(dO * O)`, from the rounded `O`.
            sigma = self.precision.factors.eps / 4
            xs = [x if x.backward or x.noisy else self._jittered(x, sigma) for x in xs]
        y, count = f.propagated(xs), max(xs[0].shape[-1], 1)
        squares = f(*(np.broadcast_to(square_of(distinct(x.exact)), x.shape) for x in xs))
        deviation = sums.of_chain(y.exact, squares, count, f.unit, 1, format)
        return replace(self._with(f, y, deviation), chain=Chain(count, count))

    def combine(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """A sum or a product by `reduce`, `scan`, `fold` or `scatter`."""
        y, x = f.propagated(xs), xs[-1]
        add = replace(f, attrs={**f.attrs, "combiner": "sum"}) if "combiner" in f.attrs else f

        def summed(term: Callable[[Array], Array]) -> Array:
            return add(*(term(x.exact) if x.is_float else x.exact for x in xs))

        count: Array | int = max(x.exact.size // max(y.exact.size, 1), 1)
        if f.op is not prims.reduce:
            count = np.maximum(summed(lambda x: np.broadcast_to(1.0, x.shape)), 1)
        if f.attrs.get("combiner") == "prod":
            error = y.exact * (_ONCE * f.unit * np.sqrt(count))
            return self._with(f, y, Deviation(np.abs(error), error))
        terms = int(np.max(count, initial=1))
        inner = min(x.chain.inner, max(_LONGEST_MERGED // terms, 1))
        squares, on = summed(square_of), self.precision.matrices if inner > 1 else None
        random, bias = sums.of_chain(y.exact, squares, count, f.unit, inner, on)
        if f.op is not prims.fold and x.exact.dtype.kind == "f" and terms > sums.SHORT:
            lost = _lost(f, xs, y) / 2
            bias = lost if bias is None else np.hypot(bias, lost) * np.sign(y.exact)
        if f.op is prims.scan:  # An error stays in all the totals that follow.
            steps = np.nan_to_num(np.abs(y.exact), posinf=0) * (_ONCE * f.unit)
            y.noisy = [np.asarray(run + f(steps * self.noise.like(steps))) for run in y.runs()]
        y = self._with(f, y, Deviation(random, bias))
        # A ref adds up what must be zero to find its own rounding error, and takes that out.
        # A kernel with the textbook's formula keeps the error, so here it must not cancel.
        if f.op is prims.reduce and _vanishes(y):
            y = self.noise.redrawn(y)
        return replace(y, chain=Chain(terms * inner, terms * inner))

    def fft(self, f: BoundPrim, xs: Sequence[Ensemble]) -> Ensemble:
        """Each result errs as a plain sum of all the elements would."""
        y, dim = f.propagated(xs), f.attrs["dim"]
        squares = square_of(xs[0].exact).sum(dim, keepdims=True)
        count = max(y.shape[dim], 1)
        chain = sums.of_chain(y.exact, squares, count, f.unit, 1, None).random
        twiddles = np.sqrt(squares * math.log2(2 * count)) * f.unit
        return self._with(f, y, Deviation(chain + twiddles))


_RULES: dict[Prim, Callable[[Model, BoundPrim, Sequence[Ensemble]], Ensemble]] = {
    prims.add: Model.add,
    prims.sub: Model.add,
    prims.mul: Model.mul,
    prims.matmul: Model.matmul,
    prims.fft: Model.fft,
    **dict.fromkeys((prims.reduce, prims.scan, prims.fold, prims.scatter), Model.combine),
}


def _lost(f: BoundPrim, xs: Sequence[Ensemble], y: Ensemble) -> Array:
    """The sum of what the terms of a `reduce`, a `scan` or a `scatter` lose beside their total."""
    terms = xs[-1].exact
    if f.op is prims.scatter:
        index = xs[1].exact
        totals = np.asarray(prims.gather.execute([y.exact, index], {"dim": f.attrs["dim"]}))
        return f(np.zeros_like(y.exact), index, sums.residues(terms, totals, f.unit))
    dims = f.attrs["dims"] if f.op is prims.reduce else f.attrs["dim"]
    return f(sums.residues(terms, terms.sum(dims, keepdims=True), f.unit))


def _vanishes(x: Ensemble) -> bool:
    """Whether it is no larger than its own errors."""
    errors = sum(np.nansum(square_of(x.deviation(run))) for run in range(RUNS))
    return bool(np.nansum(square_of(x.exact)) < errors)


def _is_number(x: Ensemble) -> bool:
    return x.constant is not None and not x.shape


def _is_power_of_two(x: Ensemble) -> bool:
    return _is_number(x) and x.exact.dtype.kind == "f" and abs(math.frexp(x.exact)[0]) == 0.5
