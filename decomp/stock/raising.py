"""Rules that write a prim as refs, for a back end that has PyTorch's operators and not our prims.

Lowering takes such a rule only if the target has its refs as they stand. They are never opened,
which would lead back to the prim. A few refs have one too, for when their own bodies are blocked.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import TypeVar

import prims
import refs
from decomp.names import find, resolve
from prims import dtypes
from prims.core import Number, Op, Shape
from prims.dtypes import DType
from prims.generator import Generator
from prims.ops.rules import replaced
from prims.ops.shapes import pad_along, slice_along
from prims.prim import PRIMS, Prim
from prims.symbolic import definitely, same_shape, sym_min
from prims.values import array_under
from refs.core import Tensor, as_tensor, cast, is_int, value_of
from refs.core.ref import Ref

F = TypeVar("F", bound=Callable[..., object])

#: What a rule returns for a call that it leaves to the next rule.
_DECLINED: Tensor = NotImplemented


class RaisingRule:
    """A decomposition into other prims and into refs, of which it `needs` at least one."""

    def __init__(self, body: Callable[..., object], needs: Collection[Op]) -> None:
        functools.update_wrapper(self, body)
        self.body, self.needs = body, needs

    def __call__(self, *args: object, **attrs: object) -> object:
        return self.body(*args, **attrs)


_RULES: dict[Op, list[RaisingRule]] = {}


def raising_rules(op: Op, supported: Collection[Op]) -> list[RaisingRule]:
    """The rules of `op` that may end in the `supported` ops, the preferred one first."""
    return [rule for rule in _RULES.get(op, ()) if any(x in supported for x in rule.needs)]


def raising(op: object, *needs: object) -> Callable[[F], F]:
    """Declare a rule of `op`, which is tried if the target has one of the refs that it `needs`."""

    def declare(body: F) -> F:
        _RULES.setdefault(resolve(op), []).append(RaisingRule(body, [*map(resolve, needs)]))
        return body

    return declare


for _prim in PRIMS.values():
    _ref = find(_prim.__name__)
    _has_attributes = any(p.kind is p.KEYWORD_ONLY for p in _prim.signature.parameters.values())
    # The ref of polygamma's name takes the order as a number.
    if (
        _prim.pointwise
        and isinstance(_ref, Ref)
        and not (_has_attributes or _prim is prims.polygamma)
    ):
        raising(_prim, _ref)(_ref.function)

raising(prims.lt, refs.gt)(lambda a, b: refs.gt(b, a))
raising(prims.le, refs.ge)(lambda a, b: refs.ge(b, a))
raising(prims.idiv, refs.div)(lambda a, b: refs.div(a, b, rounding_mode="trunc"))
raising(prims.shift_left, refs.bitwise_left_shift)(refs.bitwise_left_shift)
raising(prims.shift_right, refs.bitwise_right_shift)(refs.bitwise_right_shift)
raising(prims.convert_element_type, "to")(lambda x, dtype: x.to(dtype))
raising(prims.real, "to")(lambda z: z.to(dtypes.INFO[z.dtype].real))
raising(prims.reshape, "view")(lambda x, shape: x.view(shape))
raising(prims.reshape, refs.reshape)(lambda x, shape: x.reshape(shape))
raising(prims.transpose, refs.permute)(lambda x, order: x.permute(order))
raising(prims.flip, refs.flip)(lambda x, dims: x.flip(dims))
raising(prims.cat, refs.cat)(lambda *operands, dim: refs.cat(operands, dim))
raising(prims.iota, refs.arange)(lambda length, dtype: refs.arange(0, length, dtype=dtype))
raising(prims.item, "item")(lambda x: x.item())


def _by_kind(prim: Prim, name: Callable[[str], str], order: int = 1) -> None:
    """A prim that stands for a family of special functions, each of which is a ref."""
    members = {
        kind: resolve(f"special.{name(kind)}") for kind in map(str, prim.traits.modes["kind"])
    }

    def member(*operands: Tensor, kind: str) -> object:
        return members[kind].function(*operands[::order])

    raising(prim, *members.values())(member)


_BESSEL = {"j": "bessel_{}", "y": "bessel_{}", "i": "{}e", "k": "scaled_modified_bessel_{}"}
_by_kind(prims.bessel, lambda kind: _BESSEL[kind[0]].format(kind[:2]))
_by_kind(prims.polynomial, lambda kind: kind.replace("_", "_polynomial_"), order=-1)


@raising(prims.polygamma, refs.polygamma)
def polygamma(a: Tensor, b: Tensor) -> Tensor:
    """`polygamma`, if the order is one constant."""
    order = array_under(value_of(a))
    is_fixed = order is not None and not order.ndim and 0 < order < 2**31 and order % 1 == 0
    return refs.polygamma(int(order), b) if order is not None and is_fixed else _DECLINED


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if not definitely(size == 1))


@raising(prims.reshape, refs.squeeze, refs.unsqueeze)
def reshape_by_ones(x: Tensor, *, shape: Shape) -> Tensor:
    """Drop and add dims of size 1, if that is all there is to do."""
    if not same_shape(_without_ones(x.shape), _without_ones(shape)):
        return _DECLINED
    for dim in range(x.ndim + len(shape)):
        wanted = dim < len(shape) and definitely(shape[dim] == 1)
        while not wanted and dim < x.ndim and definitely(x.shape[dim] == 1):
            x = x.squeeze(dim)
        if wanted and not (dim < x.ndim and definitely(x.shape[dim] == 1)):
            x = x.unsqueeze(dim)
    return x


@raising(prims.transpose, refs.t)
def transpose_a_matrix(x: Tensor, *, order: Shape) -> Tensor:
    """`t`, for a matrix."""
    return x.t() if order == (1, 0) else _DECLINED


@raising(prims.transpose, refs.transpose)
def transpose_by_swaps(x: Tensor, *, order: Shape) -> Tensor:
    """Bring each dim to its place in turn."""
    current = list(range(x.ndim))
    for place, dim in enumerate(order):
        if (other := current.index(dim)) != place:
            x, current[other], current[place] = x.transpose(place, other), current[place], dim
    return x


@raising(prims.broadcast_in_dim, "expand")
def broadcast_in_dim(x: Tensor, *, shape: Shape, dims: Shape) -> Tensor:
    """Add the dims of size 1 that `expand` would not, and expand."""
    sizes = dict(zip(dims, x.shape, strict=True))
    aligned = [sizes.get(dim, 1) for dim in range(min(dims, default=len(shape)), len(shape))]
    return (x if len(aligned) == x.ndim else prims.reshape(x, aligned)).expand(shape)


@raising(prims.slice, "__getitem__")
def slice_by_dims(x: Tensor, *, starts: Shape, stops: Shape, steps: Shape) -> Tensor:
    """Cut one dim at a time."""
    for dim, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if not same_shape((start, stop, step), (0, x.shape[dim], 1)):
            x = x[(*[slice(None)] * dim, slice(start, stop, step))]
    return x


@raising(prims.pad, refs.constant_pad_nd)
def pad(x: Tensor, *, low: Shape, high: Shape, interior: Shape, value: Number) -> Tensor:
    """`constant_pad_nd`, which puts nothing between elements."""
    amounts = [n for pair in zip(low[::-1], high[::-1], strict=True) for n in pair]
    return _DECLINED if any(interior) else refs.constant_pad_nd(x, amounts, value)


@raising(prims.unfold, "unfold")
def unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Tensor:
    """`Tensor.unfold`, whose windows have no gaps."""
    return x.unfold(dim, size, step) if dilation == 1 else _DECLINED


@raising(prims.bitcast, "view_dtype")
def bitcast(x: Tensor, *, dtype: DType) -> Tensor:
    """`view(dtype)`, which grows or shrinks the last dim where the prim adds or drops one."""
    if dtype.itemsize < x.dtype.itemsize:
        return prims.reshape(x, (*x.shape, 1)).view(dtype)
    bits = x.view(dtype)
    return prims.reshape(bits, x.shape[:-1]) if dtype.itemsize > x.dtype.itemsize else bits


@raising(prims.gather, refs.gather)
def gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    """`gather`."""
    return x.gather(dim, cast(index, dtypes.int64))


@raising(prims.scatter, refs.scatter)
def scatter(x: Tensor, index: Tensor, source: Tensor, *, dim: int, combiner: str) -> Tensor:
    """`scatter`, to set."""
    return x.scatter(dim, cast(index, dtypes.int64), source) if combiner == "set" else _DECLINED


@raising(prims.scatter, refs.scatter_add)
def scatter_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int, combiner: str) -> Tensor:
    """`scatter_add`, to sum."""
    return x.scatter_add(dim, cast(index, dtypes.int64), source) if combiner == "sum" else _DECLINED


@raising(prims.scatter, refs.scatter_reduce)
def scatter_reduce(x: Tensor, index: Tensor, source: Tensor, *, dim: int, combiner: str) -> Tensor:
    """`scatter_reduce`, to combine."""
    mode = {"max": "amax", "min": "amin"}.get(combiner, combiner)
    places = cast(index, dtypes.int64)
    return _DECLINED if combiner == "set" else x.scatter_reduce(dim, places, source, mode)


def _own_dtype(x: Tensor) -> DType | None:
    """The `dtype` that keeps a sum or a product from promoting integers."""
    return None if x.dtype in dtypes.INEXACT else x.dtype


@raising(prims.reduce, refs.sum, refs.prod, refs.amax, refs.amin)
def reduce(x: Tensor, *, dims: Shape, combiner: str) -> Tensor:
    """`sum`, `amax`, `amin` or `prod`. The first three read no dims as all; `prod` takes one."""
    if not dims:
        return x
    if combiner == "sum":
        return x.sum(dims, dtype=_own_dtype(x))
    if combiner != "prod":
        return x.amax(dims) if combiner == "max" else x.amin(dims)
    if len(dims) == 1:
        return x.prod(dims[0], dtype=_own_dtype(x))
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    shape = (*(x.shape[dim] for dim in kept), math.prod(x.shape[dim] for dim in dims))
    return prims.reshape(prims.transpose(x, (*kept, *dims)), shape).prod(-1, dtype=_own_dtype(x))


@raising(prims.scan, refs.cumsum, refs.cumprod, refs.cummax, refs.cummin)
def scan(x: Tensor, *, dim: int, combiner: str) -> Tensor:
    """`cumsum`, `cumprod`, `cummax` or `cummin`, which do not add or multiply bools."""
    if combiner in ("max", "min"):
        extrema: Tensor = (refs.cummax if combiner == "max" else refs.cummin)(x, dim)[0]
        return extrema
    running = refs.cumsum if combiner == "sum" else refs.cumprod
    return _DECLINED if x.dtype == dtypes.bool_ else running(x, dim, dtype=_own_dtype(x))


def _indices(found: Tensor, dtype: DType | None) -> Tensor:
    return cast(found, dtype or dtypes.int64)


@raising(prims.argreduce, refs.argmax, refs.argmin)
def argreduce(x: Tensor, *, dim: int, combiner: str, dtype: DType | None = None) -> Tensor:
    """`argmax` or `argmin`, which take no bools."""
    x = cast(x, dtypes.uint8) if x.dtype == dtypes.bool_ else x
    return _indices(x.argmax(dim) if combiner == "max" else x.argmin(dim), dtype)


@raising(prims.argsort, refs.argsort)
def argsort(x: Tensor, *, dim: int, descending: bool, dtype: DType | None = None) -> Tensor:
    """A stable `argsort`."""
    return _indices(refs.argsort(x, dim=dim, descending=descending, stable=True), dtype)


@raising(prims.argsort, refs.sort)
def argsort_by_two_sorts(
    x: Tensor, *, dim: int, descending: bool, dtype: DType | None = None
) -> Tensor:
    """Core ATen's `sort` need not keep equals in order, so sort again by rank and then position."""
    values, order = refs.sort(x, dim, descending)
    length = x.shape[dim]
    places = prims.broadcast_in_dim(as_tensor(prims.iota(length)), x.shape, [dim])
    before = prims.gather(values, prims.maximum(prims.sub(places, 1), 0), dim)
    both_nan = prims.eq(prims.add(prims.eq(values, values), prims.eq(before, before)), False)
    is_new = prims.eq(prims.add(prims.eq(values, before), both_nan), False)
    rank = prims.scan(cast(is_new, dtypes.int64), dim, "sum")
    ranked = refs.sort(prims.add(prims.mul(rank, length), order), dim)[1]
    return _indices(prims.gather(order, ranked, dim), dtype)


def _multiplying(product: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """ATen's products have their operands' dtype. One that states another is widened first."""

    @functools.wraps(product, assigned=("__qualname__", "__doc__"))
    def matmul(a: Tensor, b: Tensor, *, dtype: DType | None = None) -> Tensor:
        return _DECLINED if dtype else product(a, b)

    return matmul


@raising(prims.matmul, refs.mm)
@_multiplying
def mm(a: Tensor, b: Tensor) -> Tensor:
    """`mm`, for one pair of matrices."""
    if not same_shape(_without_ones(a.shape[:-2]), ()):
        return _DECLINED
    product = prims.reshape(a, a.shape[-2:]).mm(prims.reshape(b, b.shape[-2:]))
    return prims.reshape(product, replaced(a.shape, a.ndim - 1, b.shape[-1]))


@raising(prims.matmul, refs.bmm)
@_multiplying
def bmm(a: Tensor, b: Tensor) -> Tensor:
    """`bmm`, with the leading dims merged into one."""
    left, right = (prims.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:])) for x in (a, b))
    return prims.reshape(left.bmm(right), replaced(a.shape, a.ndim - 1, b.shape[-1]))


raising(prims.matmul, refs.matmul)(_multiplying(refs.matmul))


@raising(prims.fft, refs.fft.fft, refs.fft.ifft)
def fft(x: Tensor, *, dim: int, inverse: bool) -> Tensor:
    """`fft`, or `ifft` with no scaling."""
    return refs.fft.ifft(x, None, dim, "forward") if inverse else refs.fft.fft(x, None, dim)


def _real_transforms(name: str) -> None:
    """Core ATen has these, though not the complex transform that their bodies are made of."""
    transform, is_inverse = resolve(f"fft.{name}n").function, name == "irfft"

    def over_dims(input: Tensor, s: Shape | None, dim: Shape | None, norm: str | None) -> Tensor:
        """Crop or pad the signal first, which ATen's kernel does not."""
        s, dim = ((x,) if is_int(x) else x for x in (s, dim))
        dims = range(-len(s or input.shape), 0) if dim is None else dim
        for place, (d, size) in enumerate(zip(dims, s or (), strict=False), 1 - len(dims)):
            length = size // 2 + 1 if is_inverse and not place else size
            if not definitely(size == -1):
                kept = slice_along(
                    value_of(input), d % input.ndim, 0, sym_min(length, input.shape[d])
                )
                input = as_tensor(pad_along(kept, d % input.ndim, 0, length - kept.shape[d]))
        result: Tensor = transform(input, s if is_inverse else None, [*dims], norm)
        return result

    def along_one(input: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
        return over_dims(input, None if n is None else (n,), (dim,), norm)

    for suffix, rule in (("", along_one), ("2", over_dims), ("n", over_dims)):
        raising(f"fft.{name}{suffix}", transform)(rule)


_real_transforms("rfft")
_real_transforms("irfft")


@raising(refs.signbit, refs.lt, refs.gt)
def signbit(input: Tensor) -> Tensor:
    """With no way to read bits, `1 / x` tells the zeros apart. A NaN counts as positive."""
    if input.dtype not in dtypes.FLOATING:
        return _DECLINED
    return prims.lt(prims.where(prims.eq(input, 0), prims.div(1, input), input), 0)


@raising(prims.random, refs.rand, refs.randn, refs.poisson)
def random(
    *rate: Tensor, distribution: str, shape: Shape, dtype: DType, generator: Generator | None
) -> Tensor:
    """`rand`, `randn` or `poisson`. Two uniform draws give 32 bits each."""
    if distribution == "poisson":
        return refs.poisson(*rate, generator=generator)
    if distribution != "bits":
        draw = refs.rand if distribution == "uniform" else refs.randn
        return draw(shape, dtype=dtype, generator=generator)
    halves = (refs.rand(shape, dtype=dtypes.float64, generator=generator) for _ in range(2))
    high, low = (cast(prims.mul(half, 2.0**32), dtype) for half in halves)
    return prims.add(prims.mul(prims.sub(high, 2**31), 2**32), low)


@raising(prims.nonzero, refs.nonzero)
def nonzero(mask: Tensor, *, dtype: DType | None = None) -> Tensor:
    """`nonzero`, which gives a column."""
    column = mask.nonzero()
    return _indices(prims.reshape(column, column.shape[:1]), dtype)


@raising(prims.check, prims.check)
def check(condition: Tensor, *, message: str, error: type[Exception]) -> object:
    """ATen asserts a single element: that no element is false."""
    failures = cast(prims.eq(condition, False), dtypes.int64)
    holds = prims.eq(prims.reduce(failures, range(condition.ndim), "sum"), 0)
    return prims.check(holds, message, error) if condition.ndim else NotImplemented


@raising(prims.check, refs.gather)
def check_by_indexing(condition: Tensor, *, message: str, error: type[Exception]) -> None:
    """With no assertion, read past the end of one element if any fails. The message is lost."""
    failures = cast(prims.eq(condition, False), dtypes.int64)
    index = prims.reshape(prims.reduce(failures, range(condition.ndim), "sum"), (1,))
    prims.item(prims.reshape(index.gather(0, index), ()))
