"""Entries of the ops that take several tensors and join, embed or compare them."""

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, regimes
from prims.core import Shape


@family(refs.cat, refs.stack)
def _joined_along(d: Draw) -> Calls:
    for dim in (0, 1, -1, -2, 2, -3, 3):
        yield call([d(2, 3), d(2, 3), d(2, 3)], dim)
        yield call((d(2, 3), d(2, 1), d(2, 0)), dim=dim)
    yield from _joined(d)
    yield call([d(0), d(2, 3)], 1)


@family(refs.hstack, refs.vstack, refs.dstack, refs.column_stack)
def _joined(d: Draw) -> Calls:
    for shapes in _GROUPS:
        yield call([d(*shape) for shape in shapes])
    yield call([])


_GROUPS: list[list[tuple[int, ...]]] = [
    [(3,), (3,)], [(2, 3), (2, 3)], [(2, 1, 2), (2, 1, 2)], [(), ()], [(0,), (0,)],
    [(0, 2), (0, 2)], [(2, 3)], [(2,), (3,)], [(2,), (2, 3)], [(3,), (2, 3), ()], [(2, 1), (1, 3)],
    [(4,)] * 40,
]  # fmt: skip


@family(refs.broadcast_tensors, refs.block_diag)
def _several(d: Draw) -> Calls:
    yield from (call(*(d(*shape) for shape in shapes)) for shapes in _GROUPS[:-1])


@family(refs.meshgrid)
def _meshgrid(d: Draw) -> Calls:
    for indexing in ("ij", "xy", "yx"):
        for shapes in ([(2,), (3,)], [(2,), (3,), (4,)], [(3,)], [(), (2,)], [(2, 2), (2,)]):
            yield call(*(d(*shape) for shape in shapes), indexing=indexing)


@family(refs.broadcast_shapes, regimes=())
def _broadcast_shapes(d: Draw) -> Calls:
    yield from (call(*shapes) for shapes in _GROUPS)


@family(refs.repeat_interleave)
def _repeat_interleave(d: Draw) -> Calls:
    yield from (call(d(2, 3), n, dim) for n in (2, 1, 0, -1) for dim in (None, 0, -1))
    yield from (call(d(2, 3), d.index(4, n), dim=1) for n in (3, 1, 2))
    yield call(d(2, 3), d.index(3, 6))


def _embedded(op: object, *rows: tuple[Shape, *tuple[object, ...]]) -> None:
    """Each row has the shape of what is written into a (3, 4) tensor, then the other arguments."""
    family(op)(lambda d: (call(d(3, 4), d(*shape), *rest) for shape, *rest in rows))


_embedded(refs.select_scatter, ((4,), 0, 1), ((3,), -1, -1), ((3,), 1, 4), ((2,), 0, 0))
_embedded(
    refs.slice_scatter,
    ((3, 2), 1, 1, 3),
    ((3, 2), -1, None, None, 2),
    ((2, 4), 0, -2, 9),
    ((0, 4), 0, 2, 1),
    ((3, 4),),
    ((3, 3), 1, 0, 2),
)
_embedded(refs.diagonal_scatter, ((3,),), ((2,), 2), ((2,), -1), ((2,), 1, 1, 0), ((4,),))
_embedded(
    refs.as_strided_scatter, ((2, 2), (2, 2), (4, 1)), ((3,), (3,), (3,), 2), ((2,), (3,), (1,))
)


@family(refs.equal, refs.allclose, regimes=regimes("special"))
def _same(d: Draw) -> Calls:
    x = d(3, 4)
    yield from (call(x, other) for other in (x.copy(), d(3, 4), x[:1].copy(), x.T.copy()))
    yield call(d(0), d(0))
    if d.takes("rtol"):
        yield call(x, x.copy(), equal_nan=True)
        yield call(d.of([1, 2]), d.of([1, 4]), rtol=0.625, atol=0.0)
        yield call(d.of([1, 4]), d.of([1, 2]), rtol=0.625, atol=0.0)
