"""Entries of the ops that rearrange one tensor."""

import math
from collections.abc import Sequence

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from prims import dtypes
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs import Tensor

_CUBE = (2, 3, 4)


def _on(d: Draw, shape: Shape, *rows: Sequence[object]) -> Calls:
    """Corner cases: each row has the arguments after a tensor of this shape."""
    return (call(d(*shape), *rest) for rest in rows)


@family(refs.clone, refs.alias_copy, Tensor.contiguous, refs.positive, refs.ravel)
@family(refs.atleast_1d, refs.atleast_2d, refs.atleast_3d, refs.fliplr, refs.flipud)
@family(refs.t, refs.t_copy, "T", "mT", "H", "mH")
@family(refs.conj, refs.real, refs.imag, refs.resolve_conj, refs.resolve_neg)
@family(refs.view_as_real, refs.view_as_real_copy, refs.zero_, refs.zeros_like, refs.ones_like)
def _alone(d: Draw) -> Calls:
    yield call(d(*d.shape()), **d.options(dtype=[d.wider]))


@family(Tensor.item)
def _item(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in (d.pick("shape", (), (1, 1)), (2,), (0,)))


@family(refs.view_as_complex, refs.view_as_complex_copy)
def _paired(d: Draw) -> Calls:
    yield from (call(d(*d.shape(1, 2, 3, 0, least=1), 2)), call(d(2, 3)), call(d()))


@family("view_dtype")
def _reinterpreted(d: Draw) -> Calls:
    *batch, width = d.shape(2, 1, 3, least=1)
    dtype = d.pick("dtype", dtypes.int32, dtypes.int8, dtypes.int64)
    yield call(d(*batch, width * max(dtype.itemsize // d.dtype.itemsize, 1)), dtype)
    yield call(d(2, 3), dtypes.int64)


def _to_size(d: Draw, *rows: tuple[Shape, Shape]) -> Calls:
    """Each row has a shape and the size to give it, by numbers or as that of another tensor."""
    for shape, size in rows:
        yield call(d(*shape), d(*map(abs, size)) if d.takes("other") else size)


@family(refs.reshape, Tensor.view, refs.view_copy, Tensor.reshape_as, Tensor.view_as)
def _reshape(d: Draw) -> Calls:
    shape = d.shape()
    sizes = [shape[::-1], (math.prod(shape),), (1, *shape, 1), (math.prod(shape[1:]), *shape[:1])]
    inferred = [] if d.takes("other") else [(-1,), (*shape[-1:], -1, 1)]
    wrong = [(_CUBE, size) for size in ((5, 5), (-1, -1), (-1, 5), (0, 12))]
    return _to_size(d, (shape, d.pick("size", *sizes, *inferred)), *wrong, ((1,), ()))


@family(Tensor.expand, refs.expand_copy, refs.broadcast_to, Tensor.expand_as)
def _expand(d: Draw) -> Calls:
    size = d.afforded(d.shape(2, 1, 3, 4))
    shape = d.pick("input", resized(size, -1, 1), resized(size, 0, 1), size[1:], size, ())
    corners = [((3, 1), size) for size in ((-1, 5), (4, 4), (3,), (-1, 3, 1))]
    return _to_size(d, (shape, size), *corners)


@family(refs.flatten)
def _flatten(d: Draw) -> Calls:
    yield call(d(*d.shape(3, 4, 5)), **d.options(start_dim=(1, -2), end_dim=(1, -2)))
    yield from (*_on(d, _CUBE, [2, 1], [3]), call(d()), call(d(3)), call(d(3, 2)))


@family(refs.unflatten)
def _unflatten(d: Draw) -> Calls:
    shape, dim = d.along(least=1)
    n = shape[dim]
    yield call(d(*resized(shape, dim, 2 * n)), dim, d.pick("sizes", (2, n), (-1, 2), (1, n, 2)))
    yield from _on(d, (2, 6), [1, (4, 2)], [1, ()])


@family(refs.squeeze, refs.squeeze_copy)
def _squeeze(d: Draw) -> Calls:
    yield call(d(1, *d.shape(2, 1, 3, 0), 1), **d.options(dim=(0, -1, 1, (0, -1), (1, 0))))
    yield from (*_on(d, (1, 3, 1), [(0, 0)]), *_on(d, (), [], [0]))


@family(refs.unsqueeze, refs.unsqueeze_copy)
def _unsqueeze(d: Draw) -> Calls:
    shape = d.shape()
    yield from _on(d, shape, [d.dim(len(shape) + 1)], [-len(shape) - 2])


def order_of(d: Draw, rank: int) -> Shape:
    """A permutation of so many dims."""
    dims = tuple(range(rank))
    return d.pick("order", (*dims[1:], *dims[:1]), (*dims[-1:], *dims[:-1]), dims[::-1], dims)


@family(refs.permute, refs.permute_copy)
def _permute(d: Draw) -> Calls:
    shape = d.shape(3, 2, 1, 4, 0, 5)
    yield call(d(*shape), order_of(d, len(shape)))
    yield from _on(d, _CUBE, [(-1, 1, 0)], [(0, 0, 1)], [(0, 1)])


@family(refs.transpose, refs.transpose_copy, refs.movedim)
def _transpose(d: Draw) -> Calls:
    shape = d.shape(3, 2, 1, 4)
    yield call(d(*shape), d.dim(len(shape), "source") - 1 if shape[2:] else 0, d.dim(len(shape)))
    yield from (*_on(d, _CUBE, [0, 3], [0, 2], [-1, 0]), call(d(), 0, -1))
    if d.serves(refs.movedim):
        yield from _on(d, _CUBE, [(0, 1), (2, 0)], [(0, 0), (1, 2)], [(0,), (1, 2)])


@family(refs.narrow, refs.narrow_copy)
def _narrow(d: Draw) -> Calls:
    shape, dim = d.along(least=1)
    n = shape[dim]
    yield call(d(*shape), dim, *d.pick("part", (1, n - 1), (0, n), (-1, 1), (n, 0), (0, n // 2)))
    yield from (*_on(d, _CUBE, [1, 2, 2], [1, 0, -1]), call(d(), 0, 0, 1))


def _sliced(d: Draw) -> tuple[Shape, Arguments, Shape]:
    """A shape, the arguments of a slice of it, and that slice's shape."""
    shape, dim = d.along()
    options = d.options(start=(1, -3), end=(-1, shape[dim] + 2, 1), step=(2, 3))
    kept = range(shape[dim])[slice(*map(options.get, ("start", "end", "step")))]
    return shape, {"dim": dim, **options}, resized(shape, dim, len(kept))


@family(refs.slice_copy, refs.slice_scatter)
def _slice(d: Draw) -> Calls:
    shape, options, part = _sliced(d)
    source = [d(*part)] if d.takes("src") else []
    yield call(d(*shape), *source, **options)
    yield from (call(d(*shape), *source, **wrong) for wrong in ({}, {"step": 0}))
    yield from (call(d(3, 4), d(3, 3), 1, 0, 2) for _ in source)


@family(refs.select, refs.select_copy, refs.select_scatter)
def _select(d: Draw) -> Calls:
    shape, dim = d.along(least=1)
    n, rest = shape[dim], [size for axis, size in enumerate(shape) if axis != dim % len(shape)]
    x, source = d(*shape), [d(*rest)] if d.takes("src") else []
    for index in (d.pick("index", n - 1, 0, -1, -n, n // 2), n, -n - 1):
        yield call(x, *source, dim, index)
    yield call(x, d(7), 0, 0) if source else call(d(), 0, 0)


@family(refs.unbind, refs.unbind_copy)
def _unbind(d: Draw) -> Calls:
    shape, dim = d.along(most=131)
    yield from (call(d(*shape), dim=dim), call(d(*shape)), call(d()))


@family(refs.split, refs.split_copy, refs.split_with_sizes, refs.split_with_sizes_copy)
@family(refs.chunk, refs.tensor_split, refs.unsafe_chunk, refs.unsafe_split)
def _split(d: Draw) -> Calls:
    shape, dim = d.along()
    n = shape[dim]
    lists, sizes = [[n // 3, 0, n - n // 3], [n]], [n // 3 + 1, n + 2, max(n // 5, 1)]
    hows: Sequence[object] = lists if d.takes("split_sizes") else sizes
    if d.serves(refs.split):
        hows = [*sizes, *lists]
    elif d.serves(refs.chunk, refs.unsafe_chunk, refs.tensor_split):
        hows = [3, 1, 9, *[[1, n - 1], [n // 2, 1, n + 2], [-2], []] * d.serves(refs.tensor_split)]
    yield call(d(*shape), d.pick("parts", *hows), dim=dim)
    yield from _on(
        d, (7, 4), *([[1, 2]], [[8, -1]]) if d.takes("split_sizes") else ([3], [0], [-1])
    )
    yield call(d(), hows[0])


@family(refs.hsplit, refs.vsplit, refs.dsplit)
def _split_by_name(d: Draw) -> Calls:
    yield call(d(*d.shape(3, 2, 1, 4)), d.pick("parts", [1, 3], [3, 9], 1))
    yield from (*_on(d, (4, 6, 2), [2], [5], [0]), call(d(), 1))


@family(Tensor.unfold, refs.unfold_copy)
def _windows(d: Draw) -> Calls:
    shape, dim = d.along(least=2)
    yield call(d(*shape), dim, d.pick("size", 2, shape[dim], 1, 0), d.pick("step", 1, 2, 3))
    yield from (*_on(d, (3, 7), [1, 8, 1], [1, 2, 0], [2, 1, 1]), call(d(), 0, 1, 1))


def _offset(d: Draw, *far: int) -> Arguments:
    offsets = (1, -2, 9, -9, *far)
    return d.options(offset=offsets, diagonal=offsets)


def _matrices(d: Draw, *ranks: int) -> Array:
    """Square ones too, since only their diagonal is long."""
    *batch, rows, columns = d.shape(*ranks)
    side = d.size("diagonal", most=521)
    return d(*batch, *d.pick("matrix", (rows, columns), (side, side + 1)))


@family(refs.diagonal, refs.diagonal_copy, refs.linalg.diagonal, refs.diagonal_scatter)
def _diagonal(d: Draw) -> Calls:
    x = _matrices(d, 2, 3, 4)
    dim1, dim2 = d.pick("dims", (-2, -1), (-1, -2), (0, 1), (-1, 0))
    options = _offset(d, x.shape[dim2] - 1, 1 - x.shape[dim1])
    diagonal = x.diagonal(options.get("offset", 0), dim1, dim2)
    source = [d(*diagonal.shape)] if d.takes("src") else []
    yield call(x, *source, **options, dim1=dim1, dim2=dim2)
    yield from (call(x, *source, **dims) for dims in ({}, {"dim1": 0, "dim2": 0}, {"dim2": 2}))
    yield from (call(d(3), *source), *(call(x, d(7)) for _ in source))


@family(refs.tril, refs.triu)
def _triangle(d: Draw) -> Calls:
    x = _matrices(d, 2, 3, 4)
    yield from (call(x, **_offset(d, x.shape[-1] - 2, 2 - x.shape[-2])), call(d(3)))


@family(refs.diag, refs.diagflat, refs.diag_embed)
def _to_a_diagonal(d: Draw) -> Calls:
    length = d.size("length", most=521)
    shape, options = d.pick("rank", (length,), (2, length)), _offset(d)
    if d.takes("dim1"):
        options |= d.pick("dims", {}, {"dim1": -1, "dim2": -2}, {"dim1": 0, "dim2": -1})
        shape = (*d.batch(len(shape) - 1), length)
    yield from (call(d(*shape), **options), call(d(*_CUBE)), call(d()))


@family(refs.flip)
def _flip(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 4)
    yield call(d(*shape), d.pick("dims", (-1,), (0,), tuple(range(len(shape)))[::-2], ()))
    yield from (*_on(d, _CUBE, [(1, 1)], [(3,)]), call(d(), (0,)))


@family(refs.roll)
def _roll(d: Draw) -> Calls:
    shape, dim = d.along()
    shift = d.pick("shift", 1, -2, 0, shape[dim] + 2, shape[dim] // 2)
    yield call(d(*shape), *d.pick("dims", (shift, dim), (shift,), ((shift, 3), (dim, 0))))
    yield from (*_on(d, _CUBE, [(1, 2), 0], [1, 3]), call(d(), 1))


@family(refs.rot90)
def _rot90(d: Draw) -> Calls:
    yield call(d(*d.shape(2, 3, 4)), **d.options(k=(2, 3, 0, -1, 5), dims=((1, 0), (0, -1))))
    yield from (*_on(d, _CUBE, [1, (1, 1)], [1, (0, 3)]), call(d(3)))


@family(Tensor.repeat, refs.tile)
def _repeat(d: Draw) -> Calls:
    shape, times = d.shape(2, 1, 3, 0), d.count("times", most=4099)
    yield call(d(*shape), (2, 1, 3, times)[-d.pick("more dims", 0, 1) - len(shape) or -1 :])
    yield from _on(d, (2, 3), [(2,)], [(-1, 2)])


@family(refs.as_strided, refs.as_strided_copy, refs.as_strided_scatter)
def _as_strided(d: Draw) -> Calls:
    size = rows, columns = d.size("rows"), d.size("columns")
    source = [d(*size)] if d.takes("src") else []
    overlapping = [] if source else [(1, 1), (0, 1)]
    stride = d.pick("stride", (columns, 1), (1, rows + 1), *overlapping)
    x = d((rows + 1) * columns + rows + 2)
    yield call(x, *source, size, stride, **d.options(storage_offset=[2]))
    yield from (call(x, *source, size, stride) for stride in ((99, 1), (1, -1), (1,)))


@family(refs.constant_pad_nd)
def _constant_pad(d: Draw) -> Calls:
    shape, amount = d.shape(2, 3, 4, least=1), d.count("amount")
    pad = d.pick("pad", (1, amount), (amount, 0, 2, 1), (-1, 2), (0, -1, -1, 1), (0, 0))
    yield call(d(*shape), pad, **d.options(value=[d.number(1)]))
    yield from (*_on(d, (3, 4), [(-3, -2)], [(1,)], [(1,) * 6]), call(d(2, 0), (1, 1), 1))
