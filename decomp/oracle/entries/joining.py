"""Entries of the ops that take several tensors and join or compare them."""

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.regimes import Regime, regimes
from prims import dtypes
from prims.core import Shape

#: The shapes of tensors that only some of the ops take together.
_GROUPS: list[list[Shape]] = [
    [(), ()], [(0,), (2, 3)], [(2,), (3,)], [(2,), (2, 3)], [(3,), (2, 3), ()], [(2, 1), (1, 3)],
]  # fmt: skip


@family(refs.cat, refs.stack, refs.hstack, refs.vstack, refs.dstack, refs.column_stack)
def _joined(d: Draw) -> Calls:
    (shape, dim), count = d.along(), d.count("tensors", 1, 131, usual=3)
    more = (0, 2, -shape[dim]) if d.serves(refs.cat) else (0, 0, 0)
    count += count == 2 and max(shape) > 32  # A long tensor also stands between two others.
    d.afforded((count // 3, *shape))
    tensors = [d(*resized(shape, dim, shape[dim] + more[i % 3])) for i in range(count)]
    yield call(
        d.pick("sequence", tensors, tuple(tensors)), **{"dim": dim} if d.takes("dim") else {}
    )
    yield from (call([d(*shape) for shape in shapes]) for shapes in ([], *_GROUPS))


@family(refs.broadcast_tensors, refs.block_diag)
def _several(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3)
    for shapes in ([shape, d.broadcasting("other", shape), (1,)], *_GROUPS):
        yield call(*(d(*shape) for shape in shapes))


@family(refs.broadcast_shapes, regimes=())
def _broadcast_shapes(d: Draw) -> Calls:
    shape = d.shape()
    yield from (call(*shapes) for shapes in ([d.broadcasting("other", shape), shape], *_GROUPS))


@family(refs.meshgrid)
def _meshgrid(d: Draw) -> Calls:
    lengths = (d.size("first"), d.size("second"), 2)[: d.pick("tensors", 2, 1, 3)]
    yield call(*map(d, lengths), indexing=d.pick("indexing", "ij", "xy"))
    yield from (call(d(*shape), d(2), indexing="xy") for shape in ((), (2, 2)))


@family(refs.repeat_interleave)
def _repeat_interleave(d: Draw) -> Calls:
    shape, dim = d.along(least=1)
    x, along, times = d(*shape), d.pick("dim", {"dim": dim}, {}), d.count("times", most=4099)
    each = d.index(4, shape[dim] if along else x.size)
    yield call(x, d.pick("repeats", times, each, each[:1]), **along)
    yield from (call(x, -1), call(x, d.index(4, 7), dim=1))
    yield from (call(d(3), d.index(3, 3, low=2), output_size=n) for n in (6, 5))


@family(refs.equal, refs.allclose, regimes=regimes("special"))
def _same(d: Draw) -> Calls:
    x = d(*d.shape())
    other = x.copy()
    if d.pick("differs", False, True) or d.plan.regime is Regime.LATE:
        other.flat[-1:] = d.of(x.flat[-1:] == 0)
    yield call(x, other, **d.options("equal_nan", rtol=[0.0], atol=[0.0]))
    yield from (call(x, other) for other in (x[:1].copy(), x.T.copy()))
    if d.takes("rtol"):
        yield call(d.of([1, 2]), d.of([1, 4]), rtol=0.625, atol=0.0)
        yield call(d.of([1, 4]), d.of([1, 2]), rtol=0.625, atol=0.0)
        yield call(d.of([1, 4]), d.of([1, 2]), atol=3.0)
        x = d.under(Regime.NAN if d.dtype in dtypes.FLOATING else Regime.ORDINARY, 9)
        yield from (call(x, x.copy(), equal_nan=flag) for flag in (False, True))


@family("_chunk_cat")
def _chunk_cat(d: Draw) -> Calls:
    leading, length = d.batch(d.pick("dim", 0, 1, 2), least=1), d.size("length", least=1)
    tensors = [d(*leading, length, d.size("width", least=1)), d(*leading, length + 1)]
    yield call(tensors, len(leading), d.pick("chunks", 2, 3, 1, 9))
    yield from (call([d(2, 3), d(3, 3)], *wrong) for wrong in ((1, 2), (0, 0)))
