"""Entries of the ops that rearrange one tensor."""

from collections.abc import Mapping, Sequence

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from prims import dtypes
from prims.core import Shape
from refs import Tensor
from refs.nn import functional as F

SHAPES = ((3, 4), (5,), (2, 3, 4), (3, 3), (), (1, 1), (0,), (2, 0, 3), (2, 1, 3, 2), (33, 17))
_CUBE = (2, 3, 4)

_RESHAPES: dict[Shape, list[list[Shape]]] = {
    _CUBE: [[(6, 4)], [(-1,)], [(4, -1, 2)], [(2, 3, 1, 4)], [(5, 5)], [(-1, -1)], [(-1, 5)],
            [(0, 12)]],
    (): [[(1, 1)], [()]], (1,): [[()]], (2, 0): [[(0, 5)], [(3, -1)], [(-1, 0)]],
}  # fmt: skip
_EXPANSIONS: dict[Shape, list[list[Shape]]] = {
    (3, 1): [[(3, 4)], [(2, 3, 2)], [(-1, 5)], [(3, 0)], [(3, 1)], [(4, 4)], [(3,)], [(-1, 3, 1)]],
    (): [[(2, 2)], [()]],
}


def _listed(ops: Sequence[object], table: Mapping[Shape, Sequence[Sequence[object]]]) -> None:
    """For each shape of the tensor, `table` has the other arguments of calls to take or refuse."""
    family(*ops)(lambda d: (call(d(*shape), *rest) for shape in table for rest in table[shape]))


@family(refs.clone, refs.alias_copy, Tensor.contiguous, refs.positive, refs.ravel)
@family(refs.atleast_1d, refs.atleast_2d, refs.atleast_3d, refs.fliplr, refs.flipud)
@family(refs.t, refs.t_copy, "T", "mT", "H", "mH", refs.linalg.diagonal)
@family(refs.conj, refs.real, refs.imag, refs.resolve_conj, refs.resolve_neg)
@family(refs.view_as_real, refs.view_as_real_copy, refs.zero_, refs.zeros_like, refs.ones_like)
def _alone(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in SHAPES)


# fmt: off
_listed([Tensor.item], {(): [[]], (1, 1): [[]], (2,): [[]], (0,): [[]]})
_listed([refs.view_as_complex, refs.view_as_complex_copy], {
    (3, 2): [[]], (2,): [[]], (2, 3): [[]], (): [[]],
})
_listed([refs.reshape, Tensor.view, refs.view_copy], _RESHAPES)
_listed([Tensor.expand, refs.expand_copy, refs.broadcast_to], _EXPANSIONS)
_listed([refs.flatten], {
    _CUBE: [[], [1], [0, 1], [-2, -1], [1, 1], [2, 1], [3]], (): [[]], (2, 0, 3): [[1]],
})
_listed([refs.unflatten], {
    (2, 6): [[1, (2, 3)], [-1, (-1, 2)], [0, (1, 2, 1)], [1, (4, 2)], [1, ()], [2, (1,)]],
})
_listed([refs.squeeze, refs.squeeze_copy], {
    (1, 3, 1): [[], [0], [-1], [1], [(0, 2)], [(0, 1)], [(0, 0)], [3]], (): [[], [0]], (1, 0): [[]],
})
_listed([refs.unsqueeze, refs.unsqueeze_copy], {
    (2, 3): [[1], [0], [2], [-1], [-3], [3], [-4]], (): [[0], [-1]], (0,): [[1]],
})
_listed([refs.permute, refs.permute_copy], {
    _CUBE: [[(2, 0, 1)], [(1, 2, 0)], [(-1, 1, 0)], [(0, 1, 2)], [(0, 0, 1)], [(0, 1)]],
    (3, 3, 3): [[(1, 2, 0)]], (): [[()]],
})
_listed([refs.transpose, refs.transpose_copy], {
    _CUBE: [[0, 2], [-1, -2], [1, 1], [0, 3]], (33, 17): [[0, 1]], (): [[0, -1]], (0, 2): [[1, 0]],
})
_listed([refs.movedim], {
    _CUBE: [[0, 2], [-1, 0], [1, 1], [(0, 1), (2, 0)], [(0, 0), (1, 2)], [(0,), (1, 2)], [0, 3]],
})
_listed([refs.narrow, refs.narrow_copy], {
    _CUBE: [[2, 1, 2], [-2, -2, 2], [0, 0, 2], [1, 3, 0], [1, 2, 2], [1, 0, -1], [3, 0, 1]],
    (): [[0, 0, 1]],
})
_listed([refs.slice_copy], {
    (3, 7): [[1, 1, 6, 2], [], [-1, -3], [0, None, 9], [1, 5, 2], [1, 0, 3, 0]],
})
_listed([refs.select, refs.select_copy], {
    _CUBE: [[1, 2], [-1, -4], [0, -1], [0, 2], [0, -3], [3, 0]], (3,): [[0, 1]], (): [[0, 0]],
})
_listed([refs.unbind, refs.unbind_copy], {
    _CUBE: [[], [1], [-1], [3]], (3,): [[]], (0, 2): [[]], (2, 0): [[]], (): [[]],
})
_listed([refs.split], {
    (7, 4): [[3], [7], [9], [2, -1], [[1, 0, 6]], [[1, 3], 1], [[1, 2]], [0], [-1]], (0, 2): [[2]],
    (): [[1]],
})
_listed([refs.split_copy], {(7, 4): [[3], [9], [2, -1], [0]]})
_listed([refs.split_with_sizes, refs.split_with_sizes_copy], {
    (7, 4): [[[1, 0, 6]], [[7]], [[1, 3], -1], [[1, 2]], [[8, -1]]],
})
_listed([refs.chunk], {
    (7, 6): [[3], [1], [9], [4, 1], [5, -1], [0], [2, 2]], (0, 2): [[3]], (): [[1]],
})
_listed([refs.tensor_split], {
    (7, 6): [[3], [9], [4, -1], [[1, 5]], [[5, 2, 9]], [[-2], 1], [[]], [0]],
})
_listed([refs.hsplit, refs.vsplit, refs.dsplit], {
    (4, 6, 2): [[2], [1], [[1, 3]], [[3, 9]], [5], [0]], (4,): [[2]], (): [[1]],
})
_listed([Tensor.unfold, refs.unfold_copy], {
    (3, 7): [[1, 3, 2], [-1, 2, 3], [0, 3, 1], [1, 0, 1], [1, 8, 1], [1, 2, 0]], (): [[0, 1, 1]],
})
_listed([refs.diagonal, refs.diagonal_copy], {
    (3, 5): [[], [1], [-1], [4], [7], [-3], [1, 1, 0], [0, 0, 0], [0, 0, 2]],
    _CUBE: [[], [1, -1, 0], [-1, 1, 2]], (3,): [[]], (0, 3): [[]],
})
_listed([refs.diag], {
    (3,): [[], [1], [-2]], (3, 5): [[], [1], [-1], [6]], (0,): [[1]], _CUBE: [[]],
})
_listed([refs.diagflat], {(2, 2): [[], [1], [-2]], (): [[]]})
_listed([refs.diag_embed], {
    (2, 3): [[], [1], [-2], [1, 0, 2], [1, -1, -2], [0, 1, 1]], (0,): [[1]],
})
_listed([refs.tril, refs.triu], {
    (4, 5): [[], [1], [-1], [9], [-9]], (2, 5, 3): [[], [-2]], (33, 35): [[1]], (0, 3): [[]],
    (3,): [[]],
})
_listed([refs.flip], {
    _CUBE: [[(0,)], [(-1,)], [(0, 2)], [()], [(1, 1)], [(3,)]], (): [[(0,)]], (0, 2): [[(0,)]],
    (2, 35): [[(1,)]], (1, 3): [[(0,)]],
})
_listed([refs.roll], {
    _CUBE: [[1], [1, 1], [-1, -1], [9, 2], [-9, 1],
            [0, 0], [(1, 2), (0, 2)], [(1, 1), (1, 1)], [(1, 2), 0], [1, 3]],
    (0, 2): [[1, 0]], (): [[1]],
})
_listed([refs.rot90], {
    _CUBE: [[], [2], [3], [0], [-1], [5, (2, 1)], [1, (0, -1)], [1, (1, 1)], [1, (0, 3)]],
    (3,): [[]],
})
_listed([Tensor.repeat, refs.tile], {
    (2, 3): [[(2, 2)], [(1, 1)], [(2, 1, 3)], [(0, 2)], [(2,)], [(-1, 2)]], (): [[(3,)]],
    (0,): [[(2, 2)]],
})
_listed([refs.as_strided, refs.as_strided_copy], {
    (12,): [[(3, 2), (2, 1)], [(2, 2), (1, 3), 2], [(3, 2), (0, 1)],
            [(), ()], [(4, 4), (4, 1)], [(2,), (-1,)]],
})
_listed([refs.constant_pad_nd], {
    (3, 4): [[(1, 2)], [(1, 0, 2, 1), 1], [(-1, 2), 1], [(-1, -1, 1, -2)],
             [(0, 0)], [(-3, -2)], [(1,)], [(1, 1, 1, 1, 1, 1)]],
    (2, 0): [[(1, 1), 1]],
})
_listed([F.pixel_shuffle], {(2, 8, 2, 3): [[2], [1], [3], [0]], (9, 1, 2): [[3]], (4, 2): [[2]]})
_listed([F.pixel_unshuffle], {(2, 2, 4, 6): [[2], [1], [3], [0]], (1, 3, 6): [[3]], (4, 2): [[2]]})
_listed([F.channel_shuffle], {
    (2, 6, 2, 2): [[2], [3], [1], [4], [0]], (1, 4, 3): [[2]], (2, 4): [[2]],
})
# fmt: on


@family(Tensor.reshape_as, Tensor.view_as, Tensor.expand_as)
def _like_another(d: Draw) -> Calls:
    for shape, rows in (_EXPANSIONS if d.serves(Tensor.expand_as) else _RESHAPES).items():
        yield from (call(d(*shape), d(*size)) for (size,) in rows if -1 not in size)


@family("view_dtype")
def _reinterpreted(d: Draw) -> Calls:
    yield from (call(d(2, 8), dtype) for dtype in (dtypes.int32, dtypes.int8, dtypes.int64))
