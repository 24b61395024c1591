"""Calls of the ops that take several tensors and join, embed or compare them."""

from typing import Any

from decomp.oracle.calls import call
from decomp.oracle.inputs.draws import Calls, Draw, family, regimes


@family("cat stack")
def _joined_along(d: Draw) -> Calls:
    for dim in (0, 1, -1, -2, 2, -3, 3):
        yield call([d(2, 3), d(2, 3), d(2, 3)], dim)
        yield call((d(2, 3), d(2, 1), d(2, 0)), dim=dim)
    yield from _joined(d)
    yield call([d(0), d(2, 3)], 1)


@family("hstack vstack dstack column_stack")
def _joined(d: Draw) -> Calls:
    for shapes in _GROUPS:
        yield call([d(*shape) for shape in shapes])
    yield call([])


_GROUPS: list[list[tuple[int, ...]]] = [
    [(3,), (3,)], [(2, 3), (2, 3)], [(2, 1, 2), (2, 1, 2)], [(), ()], [(0,), (0,)],
    [(0, 2), (0, 2)], [(2, 3)], [(2,), (3,)], [(2,), (2, 3)], [(3,), (2, 3), ()], [(2, 1), (1, 3)],
    [(4,)] * 40,
]  # fmt: skip


@family("broadcast_tensors block_diag")
def _several(d: Draw) -> Calls:
    yield from (call(*(d(*shape) for shape in shapes)) for shapes in _GROUPS[:-1])


@family("meshgrid")
def _meshgrid(d: Draw) -> Calls:
    for indexing in ("ij", "xy", "yx"):
        for shapes in ([(2,), (3,)], [(2,), (3,), (4,)], [(3,)], [(), (2,)], [(2, 2), (2,)]):
            yield call(*(d(*shape) for shape in shapes), indexing=indexing)


@family("broadcast_shapes", ())
def _broadcast_shapes(d: Draw) -> Calls:
    yield from (call(*shapes) for shapes in _GROUPS)


@family("repeat_interleave")
def _repeat_interleave(d: Draw) -> Calls:
    yield from (call(d(2, 3), n, dim) for n in (2, 1, 0, -1) for dim in (None, 0, -1))
    yield from (call(d(2, 3), d.index(4, n), dim=1) for n in (3, 1, 2))
    yield call(d(2, 3), d.index(3, 6))


@family("select_scatter slice_scatter diagonal_scatter as_strided_scatter")
def _embedded(d: Draw) -> Calls:
    rows: dict[str, list[tuple[Any, ...]]] = {
        "select_scatter": [((4,), 0, 1), ((3,), -1, -1), ((3,), 1, 4), ((2,), 0, 0)],
        "slice_scatter": [
            ((3, 2), 1, 1, 3),
            ((3, 2), -1, None, None, 2),
            ((2, 4), 0, -2, 9),
            ((0, 4), 0, 2, 1),
            ((3, 4),),
            ((3, 3), 1, 0, 2),
        ],
        "diagonal_scatter": [((3,),), ((2,), 2), ((2,), -1), ((2,), 1, 1, 0), ((4,),)],
        "as_strided_scatter": [((2, 2), (2, 2), (4, 1)), ((3,), (3,), (3,), 2), ((2,), (3,), (1,))],
    }
    yield from (call(d(3, 4), d(*shape), *rest) for shape, *rest in rows[d.op])


@family("equal allclose", regimes("special"))
def _same(d: Draw) -> Calls:
    x = d(3, 4)
    yield from (call(x, other) for other in (x.copy(), d(3, 4), x[:1].copy(), x.T.copy()))
    yield call(d(0), d(0))
    if d.op == "allclose":
        yield call(x, x.copy(), equal_nan=True)
        yield call(d.of([1, 2]), d.of([1, 4]), rtol=0.625, atol=0.0)
        yield call(d.of([1, 4]), d.of([1, 2]), rtol=0.625, atol=0.0)
