"""Calls of the ops that rearrange one tensor."""

from typing import Any

from decomp.oracle.calls import call
from decomp.oracle.inputs.draws import Calls, Draw, family
from prims import dtypes

SHAPES = ((3, 4), (5,), (2, 3, 4), (3, 3), (), (1, 1), (0,), (2, 0, 3), (2, 1, 3, 2), (33, 17))


def _on(shape: tuple[int, ...], *arguments: Any) -> list[tuple[Any, ...]]:
    """A row for each entry of `arguments`, which is a list of the arguments after the tensor."""
    return [(shape, *rest) for rest in arguments]


_CUBE = (2, 3, 4)
_RESHAPES = [
    *_on(
        _CUBE,
        [(6, 4)],
        [(-1,)],
        [(4, -1, 2)],
        [(2, 3, 1, 4)],
        [(5, 5)],
        [(-1, -1)],
        [(-1, 5)],
        [(0, 12)],
    ),
    *_on((), [(1, 1)], [()]),
    ((1,), ()),
    *_on((2, 0), [(0, 5)], [(3, -1)], [(-1, 0)]),
]
_EXPANSIONS = [
    *_on(
        (3, 1), [(3, 4)], [(2, 3, 2)], [(-1, 5)], [(3, 0)], [(3, 1)], [(4, 4)], [(3,)], [(-1, 3, 1)]
    ),
    *_on((), [(2, 2)], [()]),
]
_DIAGONALS = [
    *_on((3, 5), [], [1], [-1], [4], [7], [-3], [1, 1, 0], [0, 0, 0], [0, 0, 2]),
    *_on(_CUBE, [], [1, -1, 0], [-1, 1, 2]),
    ((3,),),
    ((0, 3),),
]
_SECTIONS = [*_on((4, 6, 2), [2], [1], [[1, 3]], [[3, 9]], [5], [0]), ((4,), 2), ((), 1)]

#: For ops of one tensor: its shape, then the other arguments, of calls to take and to refuse.
_ROWS: dict[str, list[tuple[Any, ...]]] = {
    "alias_copy atleast_1d atleast_2d atleast_3d clone conj contiguous fliplr flipud H imag mH mT "
    "ones_like positive ravel real resolve_conj resolve_neg T t view_as_real zero_ "
    "zeros_like": [(shape,) for shape in SHAPES],
    "item": [((),), ((1, 1),), ((2,),), ((0,),)],
    "view_as_complex": [((3, 2),), ((2,),), ((2, 3),), ((),)],
    "reshape view": _RESHAPES,
    "expand broadcast_to": _EXPANSIONS,
    "flatten": [*_on(_CUBE, [], [1], [0, 1], [-2, -1], [1, 1], [2, 1], [3]), ((),), ((2, 0, 3), 1)],
    "unflatten": _on(
        (2, 6), [1, (2, 3)], [-1, (-1, 2)], [0, (1, 2, 1)], [1, (4, 2)], [1, ()], [2, (1,)]
    ),
    "squeeze": [
        *_on((1, 3, 1), [], [0], [-1], [1], [(0, 2)], [(0, 1)], [(0, 0)], [3]),
        ((),),
        ((), 0),
        ((1, 0),),
    ],
    "unsqueeze": [
        *_on((2, 3), [1], [0], [2], [-1], [-3], [3], [-4]),
        ((), 0),
        ((), -1),
        ((0,), 1),
    ],
    "permute": [
        *_on(_CUBE, [(2, 0, 1)], [(1, 2, 0)], [(-1, 1, 0)], [(0, 1, 2)], [(0, 0, 1)], [(0, 1)]),
        ((3, 3, 3), (1, 2, 0)),
        ((), ()),
    ],
    "transpose": [
        *_on(_CUBE, [0, 2], [-1, -2], [1, 1], [0, 3]),
        ((33, 17), 0, 1),
        ((), 0, -1),
        ((0, 2), 1, 0),
    ],
    "movedim": _on(
        _CUBE, [0, 2], [-1, 0], [1, 1], [(0, 1), (2, 0)], [(0, 0), (1, 2)], [(0,), (1, 2)], [0, 3]
    ),
    "narrow": [
        *_on(_CUBE, [2, 1, 2], [-2, -2, 2], [0, 0, 2], [1, 3, 0], [1, 2, 2], [1, 0, -1], [3, 0, 1]),
        ((), 0, 0, 1),
    ],
    "slice_copy": _on((3, 7), [1, 1, 6, 2], [], [-1, -3], [0, None, 9], [1, 5, 2], [1, 0, 3, 0]),
    "select": [
        *_on(_CUBE, [1, 2], [-1, -4], [0, -1], [0, 2], [0, -3], [3, 0]),
        ((3,), 0, 1),
        ((), 0, 0),
    ],
    "unbind": [*_on(_CUBE, [], [1], [-1], [3]), ((3,),), ((0, 2),), ((2, 0),), ((),)],
    "split": [
        *_on((7, 4), [3], [7], [9], [2, -1], [[1, 0, 6]], [[1, 3], 1], [[1, 2]], [0], [-1]),
        ((0, 2), 2),
        ((), 1),
    ],
    "split_copy": _on((7, 4), [3], [9], [2, -1], [0]),
    "split_with_sizes": _on((7, 4), [[1, 0, 6]], [[7]], [[1, 3], -1], [[1, 2]], [[8, -1]]),
    "chunk": [*_on((7, 6), [3], [1], [9], [4, 1], [5, -1], [0], [2, 2]), ((0, 2), 3), ((), 1)],
    "tensor_split": _on((7, 6), [3], [9], [4, -1], [[1, 5]], [[5, 2, 9]], [[-2], 1], [[]], [0]),
    "hsplit vsplit dsplit": _SECTIONS,
    "unfold": [
        *_on((3, 7), [1, 3, 2], [-1, 2, 3], [0, 3, 1], [1, 0, 1], [1, 8, 1], [1, 2, 0]),
        ((), 0, 1, 1),
    ],
    "diagonal": _DIAGONALS,
    "linalg.diagonal": [(shape,) for shape in SHAPES],
    "diag": [*_on((3,), [], [1], [-2]), *_on((3, 5), [], [1], [-1], [6]), ((0,), 1), (_CUBE,)],
    "diagflat": [*_on((2, 2), [], [1], [-2]), ((),)],
    "diag_embed": [*_on((2, 3), [], [1], [-2], [1, 0, 2], [1, -1, -2], [0, 1, 1]), ((0,), 1)],
    "tril triu": [
        *_on((4, 5), [], [1], [-1], [9], [-9]),
        *_on((2, 5, 3), [], [-2]),
        ((33, 35), 1),
        ((0, 3),),
        ((3,),),
    ],
    "flip": [
        *_on(_CUBE, [(0,)], [(-1,)], [(0, 2)], [()], [(1, 1)], [(3,)]),
        ((), (0,)),
        ((0, 2), (0,)),
        ((2, 35), (1,)),
        ((1, 3), (0,)),
    ],
    "roll": [
        *_on(
            _CUBE,
            [1],
            [1, 1],
            [-1, -1],
            [9, 2],
            [-9, 1],
            [0, 0],
            [(1, 2), (0, 2)],
            [(1, 1), (1, 1)],
            [(1, 2), 0],
            [1, 3],
        ),
        ((0, 2), 1, 0),
        ((), 1),
    ],
    "rot90": [
        *_on(_CUBE, [], [2], [3], [0], [-1], [5, (2, 1)], [1, (0, -1)], [1, (1, 1)], [1, (0, 3)]),
        ((3,),),
    ],
    "repeat tile": [
        *_on((2, 3), [(2, 2)], [(1, 1)], [(2, 1, 3)], [(0, 2)], [(2,)], [(-1, 2)]),
        ((), (3,)),
        ((0,), (2, 2)),
    ],
    "as_strided": _on(
        (12,),
        [(3, 2), (2, 1)],
        [(2, 2), (1, 3), 2],
        [(3, 2), (0, 1)],
        [(), ()],
        [(4, 4), (4, 1)],
        [(2,), (-1,)],
    ),
    "constant_pad_nd": [
        *_on(
            (3, 4),
            [(1, 2)],
            [(1, 0, 2, 1), 1],
            [(-1, 2), 1],
            [(-1, -1, 1, -2)],
            [(0, 0)],
            [(-3, -2)],
            [(1,)],
            [(1,) * 6],
        ),
        ((2, 0), (1, 1), 1),
    ],
    "pixel_shuffle": [*_on((2, 8, 2, 3), [2], [1], [3], [0]), ((9, 1, 2), 3), ((4, 2), 2)],
    "pixel_unshuffle": [*_on((2, 2, 4, 6), [2], [1], [3], [0]), ((1, 3, 6), 3), ((4, 2), 2)],
    "channel_shuffle": [*_on((2, 6, 2, 2), [2], [3], [1], [4], [0]), ((1, 4, 3), 2), ((2, 4), 2)],
}


def _register(names: str, rows: list[tuple[Any, ...]]) -> None:
    family(names)(lambda d: (call(d(*shape), *rest) for shape, *rest in rows))


for _names, _rows in _ROWS.items():
    _register(_names, _rows)


@family("reshape_as view_as expand_as")
def _like_another(d: Draw) -> Calls:
    for shape, size in _EXPANSIONS if d.op == "expand_as" else _RESHAPES:
        if -1 not in size:
            yield call(d(*shape), d(*size))


@family("view_dtype")
def _reinterpreted(d: Draw) -> Calls:
    yield from (call(d(2, 8), dtype) for dtype in (dtypes.int32, dtypes.int8, dtypes.int64))
