"""Entries of statistics of samples, of integrals and derivatives from them, and of their tuples."""

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import SUMMED, regimes
from prims import dtypes
from prims.core import Array


@family(refs.mode, regimes=regimes("ties negative large constant infinite"))
def _mode(d: Draw) -> Calls:
    """NaN has no place in PyTorch's order."""
    shape, dim = d.along()
    few = d.pick("values", False, True)
    x = d.of(d.rng.choice(d(5), d.afforded(shape))) if few else d(*shape)
    yield call(x, dim=dim, **d.options("keepdim"))
    yield from (call(d(3, 40)), call(d()), call(d(), 1), call(d.of([3, 1, 3, 2, 1])))


@family(refs.quantile, refs.nanquantile, regimes=regimes("ties negative offset constant nan"))
def _quantile(d: Draw) -> Calls:
    """Each `q` has few bits, so that no rank is rounded."""
    shape, dim = d.along(least=1, lanes=1)
    q = d.pick("q", 0.375, 0.5, 0, 1, d.of(0.75), d.of([0.125, 1, 0.5, 0]))
    yield call(d(*shape), q, **d.options("keepdim", "interpolation", dim=[dim]))
    yield from (call(d(5), q) for q in (-0.5, 1.5, d.of([0, 2]), d.of([[1]])))
    yield from (call(d(), 0.5), call(d(0), 0.5), call(d(3, 2), d.of([]), 1))


@family(refs.cov, refs.corrcoef, regimes=regimes("negative offset large small nan"))
def _covariance(d: Draw) -> Calls:
    count, real = d.size("observations", least=3), dtypes.INFO[d.dtype].real
    x = d(*d.pick("rank", (d.size("variables", 1, 521),), ()), count)
    if d.dtype in dtypes.INTEGRAL:
        x[..., 0], x[..., 1], real = 0, 1, dtypes.float32  # No row is constant.
    aweights = d.rng.uniform(0.5, 2, count).astype(real)
    weights = d.optional(fweights=d.index(4, count, low=1), aweights=aweights)
    yield call(x, **weights, **d.options(correction=(0, -1)))
    yield from (call(d(2, 2, 2)), call(d(2, 1)), call(d()))
    if d.takes("fweights"):
        yield from (call(d(3), fweights=np.array(w)) for w in ([1, 2], [0, 0, 0], [1, -1, 2]))


def _points(d: Draw, *shape: int) -> Array:
    """Unevenly spaced along the last dim, and distinct for as long as the dtype can count."""
    steps = d.rng.integers(1, 4, d.afforded(shape))
    return d.of((np.cumsum(steps, -1) % 101) / (1 if d.dtype in dtypes.INTEGRAL else 4))


@family(refs.trapezoid, refs.cumulative_trapezoid, regimes=SUMMED)
def _trapezoid(d: Draw) -> Calls:
    shape, dim = d.along()
    spacing = d.options(x=(_points(d, shape[dim]), d.plain(*shape))) or d.options(dx=[0.375])
    yield call(d(*shape), **spacing, dim=dim)
    yield from (call(d(2, 3), d.plain(*shape)) for shape in ((2,), (1, 3), (4, 3)))
    yield from (call(d()), call(d(2, 3, 4), d.plain(3, 4)))


@family(refs.gradient, regimes=regimes("ties offset large small constant nan"))
def _gradient(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, least=3)
    dims = d.pick("dims", range(len(shape)), [len(shape) - 1], range(len(shape))[::-1])
    steps, points = [0.5 + dim for dim in dims], [_points(d, shape[dim]) for dim in dims]
    options = d.options(spacing=(0.375, steps, points), edge_order=[2])
    yield call(d(*shape), **options, **({"dim": [*dims]} if d.picked["dims"] else {}))
    yield from (
        call(d(2)),
        call(d(2), edge_order=2),
        call(d(4), edge_order=3),
        call(d(3, 4), dim=1),
    )
    yield from (call(d(3, 4), spacing=[1.0]), call(d(4), spacing=[_points(d, 5)]))


def _off_the_edges(d: Draw, count: int, *shape: int) -> Array:
    """Points from -4 to 4, both included. No rounding moves one across an edge of equal bins."""
    x = (2 * d.rng.integers(-128, 128, d.afforded((count, *shape))) + 1) / 64
    x[-1], x[-2] = 4, -4
    return d.of(x)


@family(refs.histc, regimes=())
def _histc(d: Draw) -> Calls:
    x = _off_the_edges(d, d.size("length", least=2), *d.pick("rank", (), (3,)))
    bins = d.pick("bins is", {"bins": d.size("bins", 1, 521)}, {})
    ends = d.pick("range", (), (-2, 2), (0.0, 8.0))
    yield call(x, **bins, **dict(zip(("min", "max"), ends, strict=False)))
    yield call(d.of([0, 1, 2, 2, 4, 5, -1, np.nan, np.inf]), 4, 0, 4)
    yield from (call(d.of(x), 3) for x in ([2, 2], [], 1, [1, np.nan], [1, np.inf]))
    yield from (call(d(3), 0), call(d(3), 2, 1, -1), call(d(3), 2, 0, np.inf))


@family(refs.histogram, refs.histogramdd, regimes=regimes("large nan"))
def _histogram(d: Draw) -> Calls:
    """The regime is that of the weights."""
    is_joint = d.serves(refs.histogramdd)
    count, bins = d.size("length", least=2), d.size("bins", 1, 521)
    shape = (*d.pick("rank", (), (2,)), *[2] * is_joint)
    x, edges = _off_the_edges(d, count, *shape), d.of([-4, -1, 0.5, 0.75, 4])
    ends = [-4.0, 4.0, -4.0, 12.0] if is_joint else [-4.0, 12.0]
    given = d.pick(
        "bins is", bins, [edges, edges[::2]] if is_joint else edges, *[[bins, 3]] * is_joint
    )
    options = {} if d.picked["bins is"] == 1 else d.options(range=[ends])
    weight = np.abs(d(*x.shape[: x.ndim - is_joint]))
    yield call(x, bins=given, **options, **d.options("density"), **d.optional(weight=weight))
    on_edges = d.of([-4, -1, 0.5, 4, 4, 5, -5, np.nan])
    yield call(on_edges[:, None], [edges]) if is_joint else call(on_edges, edges)
    yield from (call(d.of([[2], [2]]), 3), call(d(0, 1), 2), call(d(3, 1), 0))
    yield from (call(d.of([[np.nan]]), 2), call(d(3, 1), 2, weight=d(2)))
    yield call(d(3, 1), 2, range=[1.0, 0.0])


@family(refs.cartesian_prod)
def _cartesian_prod(d: Draw) -> Calls:
    lengths = (d.size("first"), d.size("second"), 2)[: d.pick("count", 2, 1, 3)]
    yield call(*map(d, d.afforded(lengths)))
    yield from (call(d(2), d(2, 2)), call(d(2), d()))


@family(refs.combinations)
def _combinations(d: Draw) -> Calls:
    yield call(d(d.size("length", most=131)), **d.options("with_replacement", r=(1, 0)))
    yield from (call(d(5), r, repeats) for r in (3, 5, 6) for repeats in (False, True))
    yield from (call(d(2, 2)), call(d(3), -1))
