"""The prims that round, on values that carry a box around the exact result and an error bound.

That is a running error bound, on how far an honest kernel can be from the exact value: each operand
is moved by its own bound, the result's greatest change is taken, and one more rounding is added.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

import prims
from decomp.oracle.formulas.applying import operation_of
from decomp.oracle.numerics import complexes, linear
from decomp.oracle.numerics.complexes import Box, centre, from_parts, parts
from decomp.oracle.numerics.hardware import KERNELS, complex_kernel
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from prims.core import Array, Attrs, Shape
from prims.lazy import lazy
from prims.prim import Prim


@dataclass(frozen=True)
class Estimate:
    """A tensor of floats or complex numbers. All of its arrays have its shape, or (1,) for ()."""

    box: Box
    #: The running error bound.
    error: Array
    shape: Shape

    @classmethod
    def of(cls, arithmetic: Arithmetic, x: Array, eps: float = 0.0) -> Estimate:
        """An array, whose error is one rounding to a relative `eps`."""
        box = complexes.enclose(arithmetic, x)
        return cls(box, _rounding(centre(box), eps), x.shape)

    @lazy
    def centre(self) -> Array:
        """Hardware numbers near the exact ones."""
        return centre(self.box)

    def map(self, change: Callable[[Array], Array], shape: Shape) -> Estimate:
        """The estimate with its elements rearranged into `shape`."""

        def changed(x: Array) -> Array:
            return np.reshape(change(x.reshape(self.shape)), shape or (1,))

        return Estimate(self.box.map(changed), changed(self.error), shape)

    def take(self, positions: Array) -> Estimate:
        """The elements at these row-major positions."""
        flat = np.atleast_1d(positions)
        return self.map(lambda x: x.reshape(-1)[flat], positions.shape)

    def rounded(self, eps: float) -> Estimate:
        """The estimate after one more rounding."""
        return Estimate(self.box, self.error + _rounding(self.centre, eps), self.shape)


def _rounding(x: Array, eps: float) -> Array:
    size = np.abs(x)
    return np.where(size < np.inf, size * eps, 0)


def _broadcast(box: Box, error: Array, shape: Shape) -> Estimate:
    def full(x: Array) -> Array:
        return x if x.shape == (shape or (1,)) else np.broadcast_to(x, shape or (1,))

    return Estimate(box.map(full), full(error), shape)


def pool(*estimates: Estimate) -> Estimate:
    """The elements of all, one after another."""
    if len(estimates) == 1:
        return estimates[0].map(np.ravel, (math.prod(estimates[0].shape),))

    def join(arrays: Iterable[Array]) -> Array:
        return np.concatenate([x.reshape(-1) for x in arrays])

    def merged(xs: Sequence[Interval]) -> Interval:
        lo = join(x.lo for x in xs)
        exact = all(x.lo is x.hi for x in xs)
        return Interval(xs[0].arithmetic, lo, lo if exact else join(x.hi for x in xs))

    box = from_parts(*map(merged, zip(*(parts(x.box) for x in estimates), strict=True)))
    error = join(x.error for x in estimates)
    return Estimate(box, error, error.shape)


def positions(*estimates: Estimate) -> list[Array]:
    """For each estimate, where its elements lie in the `pool` of all."""
    ends = list(itertools.accumulate((math.prod(x.shape) for x in estimates), initial=0))
    spans = zip(estimates, ends, ends[1:], strict=False)
    return [np.arange(start, stop).reshape(x.shape) for x, start, stop in spans]


def pointwise(prim: Prim, xs: Sequence[Estimate], eps: float, *attrs: object) -> Estimate:
    """A pointwise prim, of which a kernel's result is good to a relative `eps`."""
    shape, name = xs[0].shape or xs[-1].shape, operation_of(prim, *attrs)
    boxes = [xs[0].box, -xs[1].box] if prim is prims.sub else [x.box for x in xs]
    if prim in (prims.maximum, prims.minimum):
        box = complexes.apply(name, *boxes)
        return _broadcast(box, _error_of_choice(centre(box), xs), shape)
    if prim in (prims.add, prims.sub, prims.neg, prims.abs, prims.real, prims.imag, prims.complex):
        # These move by no more than their operands do.
        error = functools.reduce(np.add, (x.error for x in xs))
        result = _broadcast(complexes.apply(name, *boxes), error, shape)
        return result.rounded(eps) if prim in (prims.add, prims.sub) else result
    return applied(name, xs, eps)


def applied(name: str, xs: Sequence[Estimate], eps: float) -> Estimate:
    """The function that formulas call `name`, rounded to a relative `eps`."""
    shape, box = xs[0].shape or xs[-1].shape, complexes.apply(name, *(x.box for x in xs))
    is_complex = xs[0].centre.dtype.kind == "c"
    function = complex_kernel(name) if is_complex else KERNELS[name].function
    y = function(*(x.centre for x in xs))
    corners = itertools.product(*((x.centre - x.error, x.centre + x.error) for x in xs))
    error = functools.reduce(np.fmax, (np.abs(function(*corner) - y) for corner in corners), 0.0)
    unbounded = xs[0].error + xs[-1].error == np.inf
    if name == "div":
        unbounded |= (xs[1].error > np.abs(xs[1].centre)) & (xs[0].error > 0)
    return _broadcast(box, np.where(unbounded, np.inf, error), shape).rounded(eps)


def _error_of_choice(chosen: Array, operands: Sequence[Estimate]) -> Array:
    """An extremum moves as far as another operand can pass it."""
    reaches = (x.error - np.abs(x.centre - chosen) for x in operands)
    return functools.reduce(np.fmax, reaches, np.zeros_like(chosen))


def select(condition: Array, a: Estimate, b: Estimate, may_flip: Array | bool) -> Estimate:
    """`a` where `condition` holds, else `b`. Where it `may_flip`, a kernel may take the other."""
    shape = condition.shape or a.shape or b.shape
    error = np.where(may_flip, np.maximum(a.error, b.error), np.where(condition, a.error, b.error))
    return _broadcast(complexes.choose(condition, a.box, b.box), error, shape)


def matmul(a: Estimate, b: Estimate, shape: Shape, eps: float) -> Estimate:
    """The matrix product."""
    a_size, b_size = (_rounding(x.centre, 1) for x in (a, b))
    error = a.error @ (b_size + b.error) + a_size @ b.error
    error = np.where(np.isnan(error), np.inf, error)
    return Estimate(linear.matmul(a.box, b.box), error, shape).rounded(eps)


def fft(z: Estimate, dim: int, inverse: bool) -> Estimate:
    """The Fourier transform, each of whose results is a sum of all the elements."""
    error = np.sum(z.error, dim, keepdims=True)
    return _broadcast(linear.fft(z.box, dim, inverse), error, z.shape)


def ranks(x: Array) -> tuple[Array, Array]:
    """The distinct numbers in `x` in order, then NaN; and each element's place among them."""
    ordered = x == x
    distinct, places = np.unique(x[ordered], return_inverse=True)
    found = np.full(x.shape, np.nan)
    found[ordered] = places
    return np.append(distinct, np.nan), found


def combine(
    prim: Prim, xs: Sequence[Estimate], index: Array | None, attrs: Attrs, shape: Shape, eps: float
) -> Estimate:
    """The prim reduce, scan, fold or scatter, the last of which takes an `index` between `xs`."""
    combiner, places, whole = attrs.get("combiner", "sum"), positions(*xs), pool(*xs)

    def run(flat: Array, **changes: str) -> Array:
        first, *rest = (flat[np.atleast_1d(p)].reshape(p.shape) for p in places)
        operands = [first] if index is None else [first, index, *rest]
        return np.reshape(prim.kernel(*operands, **(dict(attrs) | changes)), shape or (1,))

    if combiner == "prod":
        return _product(prim, xs, index, attrs, eps).map(lambda x: x, shape)
    if combiner == "sum":
        terms = int(run(np.ones(whole.shape)).max(initial=1))
        return Estimate(linear.summed(run, terms, whole.box), run(whole.error), shape)

    def extremum(ends: Array) -> Array:
        if ends.dtype != object:
            return run(ends)
        distinct, places = ranks(ends)  # Comparing objects would lose a NaN.
        return np.asarray(distinct[np.nan_to_num(run(places), nan=-1).astype(np.int64)])

    (x,) = parts(whole.box)
    box = x.map(extremum).unless(run(np.broadcast_to(x.lost, whole.shape), combiner="max"))
    outward = whole.error if combiner == "max" else -whole.error
    error = np.abs(run(whole.centre + outward) - run(whole.centre))
    return Estimate(box, np.fmax(error, 0), shape)


def _product(
    prim: Prim, xs: Sequence[Estimate], index: Array | None, attrs: Attrs, eps: float
) -> Estimate:
    """A product, by rounds in which each element takes on one more factor, or a factor of 1."""
    x, places = xs[0], positions(*xs)
    unit = [Interval.of(part.arithmetic, 1.0 - i) for i, part in enumerate(parts(x.box))]
    one = Estimate(from_parts(*unit), np.zeros(1, x.error.dtype), (1,))

    def times(y: Estimate, factors: Estimate, chosen: Array) -> Estimate:
        product = applied("mul", [y, pool(factors, one).take(chosen)], eps)
        return select(chosen >= 0, product, y, False)

    if prim is prims.scatter:
        assert index is not None
        whole, pending = pool(*xs), places[1]
        while (pending >= 0).any():
            chosen = prim.kernel(
                -np.ones_like(places[0]), index, pending, dim=attrs["dim"], combiner="max"
            )
            x, pending = times(x, whole, chosen), np.where(np.isin(pending, chosen), -1, pending)
        return x
    dims = attrs["dims"] if prim is prims.reduce else (attrs["dim"],)
    length = math.prod(x.shape[dim] for dim in dims)
    rows = np.moveaxis(places[0], dims, range(len(dims)))
    rows = rows.reshape(length, math.prod(rows.shape[len(dims) :]))
    if prim is prims.reduce:
        x = pool(x, one).take(rows if length else np.full((1, rows.shape[1]), -1))
        while x.shape[0] > 1:
            (at,) = positions(x)
            partners = np.pad(at[1::2], ((0, len(at) % 2), (0, 0)), constant_values=-1)
            x = times(x.take(at[::2]), x, partners)
        return x
    for span in (2**k for k in range(max(length - 1, 0).bit_length())):
        earlier = np.full(places[0].size, -1)
        earlier[rows[span:]] = rows[:-span]
        x = times(x, x, earlier.reshape(x.shape))
    return x
