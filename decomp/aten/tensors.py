"""ATen's views, copies, queries and assertions that no ref spells in the same way.

Each function has the parameters of ATen's schema.
"""

import functools
import math
from collections.abc import Callable, Sequence

import prims
import refs
from decomp.aten.declaration import Function, Overload, Overloads, call_of
from decomp.aten.program import ProgramError, quoted
from decomp.names import resolve
from prims.layout import dense_strides
from prims.symbolic import definitely, example_of, expect
from refs.core import DType, Shape, Tensor
from refs.core.access import is_alias, rebind
from refs.shapes.queries import MemoryFormat

_ALL = slice(None)


def _slice(
    self: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    before = [_ALL] * range(self.ndim)[dim]
    start = None if start is not None and definitely(start == 0) else start
    end = None if end is not None and definitely(end >= 2**62) else end
    return self[(*before, slice(start, end, None if definitely(step == 1) else step))]


def _index(self: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return self[tuple(_ALL if index is None else index for index in indices)]


def _to(
    self: Tensor,
    dtype: DType | None = None,
    other: Tensor | None = None,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    dtype = dtype if other is None else other.dtype
    return self.to(dtype=dtype, copy=copy, memory_format=memory_format)


def _resized(self: Tensor, size: Shape, memory_format: MemoryFormat | None = None) -> Tensor:
    """The first elements in memory, and zeros for any that are new."""
    if memory_format not in (None, refs.contiguous_format) or not self.is_contiguous():
        raise ProgramError("only a contiguous tensor can be resized.")
    if math.prod(size) <= self.numel():
        return self.as_strided(size, dense_strides(size))
    if is_alias(self):
        raise ProgramError("a view cannot be resized past its end.")
    return refs.constant_pad_nd(self.flatten(), (0, math.prod(size) - self.numel())).view(size)


def _resize_(self: Tensor, size: Shape, memory_format: MemoryFormat | None = None) -> Tensor:
    rebind(self, lambda old: _resized(old, size, memory_format))
    return self


def _fill_diagonal_(self: Tensor, fill_value: float) -> Tensor:
    self[(refs.arange(min(self.shape)),) * self.ndim] = fill_value
    return self


def _unique(ref: Callable[..., Sequence[Tensor]]) -> Overload:
    def unique(
        self: Tensor, return_inverse: bool = False, return_counts: bool = False, **options: object
    ) -> list[object]:
        results = ref(self, return_inverse=True, return_counts=True, **options)
        pairs = zip(results, (True, return_inverse, return_counts), strict=True)
        return [x if wanted else NotImplemented for x, wanted in pairs]

    return call_of(ref, unique)


def _tensordot(self: Tensor, other: Tensor, dims_self: Shape, dims_other: Shape) -> Tensor:
    return refs.tensordot(self, other, (dims_self, dims_other))


def _assert_scalar(self: object, assert_msg: str) -> None:
    if not expect(self):
        raise ProgramError(f"its assertion never holds: {quoted(assert_msg)}.")


def _assert_async(self: Tensor, assert_msg: str = "an assertion of the model failed.") -> None:
    prims.check(self.bool(), assert_msg)


def _assert_metadata(
    a: Tensor, size: Shape | None = None, stride: Shape | None = None, dtype: DType | None = None
) -> None:
    pairs = [*zip(a.shape, a.shape if size is None else size, strict=True)]
    pairs += () if stride is None else zip(a.stride(), stride, strict=True)
    holds = all(expect(m == n) for m, n in pairs) and (dtype is None or a.dtype == dtype)
    _assert_scalar(holds, f"a tensor has the sizes {size}, the strides {stride} and {dtype}")


def _constrain_range(size: int, min: int | None = None, max: int | None = None) -> None:
    _assert_scalar(min is None or size >= min, f"{size} >= {min}")
    _assert_scalar(max is None or size <= max, f"{size} <= {max}")


def _filling(method: Function) -> Overload:
    """An op that export makes of a method that fills a tensor, and that has no functional ref."""

    @functools.wraps(method)
    def on_a_copy(self: Tensor, *args: object, **kwargs: object) -> object:
        return method(self.clone(), *args, **kwargs)

    return Overload(on_a_copy, in_place=method)


def _pieces(self: Tensor, split_size: int | Shape = 1, dim: int = 0, **_: object) -> int:
    if isinstance(split_size, Sequence) or not self.ndim:
        return 0
    return int(example_of(self.shape[dim]) // (example_of(split_size) or 1))


def _cutting(ref: Function) -> Overload:
    return call_of(ref, steps=lambda chunks=0, sections=0, **_: chunks + sections)


_view = resolve("view").function

TABLE: Overloads = {
    # Views
    "alias": lambda self: self[...],
    "slice": _slice,
    "view": _view,
    "view.dtype": lambda self, dtype: self.view(dtype),
    "view_copy.dtype": lambda self, dtype: self.view(dtype).clone(),
    "_unsafe_view": _view,
    "_reshape_alias": lambda self, size, stride: self.as_strided(size, stride),
    "_reshape_copy": lambda self, size: self.reshape(size).clone(),
    "unfold": Tensor.unfold,
    "numpy_T": lambda self: self.T,
    "matrix_H": lambda self: self.H,
    "mT": lambda self: self.mT,
    "mH": lambda self: self.mH,
    "detach": lambda self: self.detach(),
    "detach_": lambda self: self.detach(),
    "lift_fresh": lambda self: self,
    "chunk": _cutting(refs.chunk),
    "unsafe_chunk": _cutting(refs.unsafe_chunk),
    "tensor_split": _cutting(refs.tensor_split),
    "hsplit": _cutting(refs.hsplit),
    "vsplit": _cutting(refs.vsplit),
    "dsplit": _cutting(refs.dsplit),
    "split": call_of(refs.split, steps=_pieces),
    "unsafe_split": call_of(refs.unsafe_split, steps=_pieces),
    "split_copy": call_of(refs.split_copy, steps=_pieces),
    "unbind": call_of(refs.unbind, steps=_pieces),
    "unbind_copy": call_of(refs.unbind_copy, steps=_pieces),
    "unsafe_split_with_sizes": refs.split_with_sizes,
    # Copies
    "to": _to,
    "type_as": Tensor.type_as,
    "_to_copy": functools.partial(_to, copy=True),
    "lift_fresh_copy": refs.clone,
    "detach_copy": lambda self: self.detach().clone(),
    "_conj": refs.conj,
    "_conj_physical": refs.conj_physical,
    "_neg_view": refs.neg,
    "resize": lambda self, size, memory_format=None: _resized(self, size, memory_format).clone(),
    "resize_": _resize_,
    "resize_as": lambda self, the_template: _resized(self, the_template.shape).clone(),
    "resize_as_": lambda self, the_template: _resize_(self, the_template.shape),
    "_efficientzerotensor": refs.zeros,
    "fill_diagonal_": _fill_diagonal_,
    "copy": _filling(Tensor.copy_),
    "zero": _filling(Tensor.zero_),
    "cauchy": _filling(Tensor.cauchy_),
    "exponential": _filling(Tensor.exponential_),
    "geometric": _filling(Tensor.geometric_),
    "log_normal": _filling(Tensor.log_normal_),
    "normal_functional": _filling(Tensor.normal_),
    "uniform": _filling(Tensor.uniform_),
    "random": _filling(lambda self, from_=0, to=None: self.random_(from_, to)),
    "randint": lambda high, size, low=0, dtype=None: refs.randint(low, high, size, dtype=dtype),
    "randint_like": lambda self, high, low=0, dtype=None, memory_format=None: refs.randint_like(
        self, low, high, dtype=dtype, memory_format=memory_format
    ),
    "arange.default": lambda end, dtype=None: refs.arange(end, dtype=dtype),
    # Indexing
    "index": _index,
    "_unsafe_index": _index,
    "_unsafe_index_put": refs.index_put,
    "nonzero_numpy": lambda self: self.nonzero(as_tuple=True),
    "repeat_interleave.Tensor": lambda repeats, output_size=None: refs.repeat_interleave(
        repeats, output_size=output_size
    ),
    "_unique": _unique(refs.unique),
    "_unique2": _unique(refs.unique),
    "unique_dim": _unique(refs.unique),
    "unique_consecutive": _unique(refs.unique_consecutive),
    "unique_dim_consecutive": _unique(refs.unique_consecutive),
    # Arithmetic
    "__and__": refs.bitwise_and,
    "__or__": refs.bitwise_or,
    "__xor__": refs.bitwise_xor,
    "__lshift__": refs.bitwise_left_shift,
    "__rshift__": refs.bitwise_right_shift,
    "__iand__": Tensor.bitwise_and_,
    "__ior__": Tensor.bitwise_or_,
    "__ixor__": Tensor.bitwise_xor_,
    "__ilshift__": Tensor.bitwise_left_shift_,
    "__irshift__": Tensor.bitwise_right_shift_,
    "diff": call_of(refs.diff, steps=lambda n=1, **_: n),
    "mvlgamma": call_of(refs.mvlgamma, steps=lambda p, **_: p),
    "special_multigammaln": call_of(refs.special.multigammaln, steps=lambda p, **_: p),
    "einsum": call_of(refs.einsum, lambda equation, tensors: refs.einsum(equation, *tensors)),
    "tensordot": call_of(refs.tensordot, _tensordot),
    "norm": lambda self, p=2, dim=None, keepdim=False, dtype=None: refs.linalg.vector_norm(
        self, 2 if p is None else p, dim, keepdim, dtype=dtype
    ),
    "frobenius_norm": lambda self, dim, keepdim=False: refs.norm(self, "fro", dim, keepdim),
    "_is_all_true": refs.all,
    "_is_any_true": refs.any,
    # Numbers and assertions
    "item": Tensor.item,
    "_local_scalar_dense": Tensor.item,
    "is_nonzero": lambda self: self.bool().item(),
    "sym_size": Tensor.size,
    "sym_stride": Tensor.stride,
    "sym_numel": Tensor.numel,
    "sym_storage_offset": Tensor.storage_offset,
    "sym_is_contiguous": Tensor.is_contiguous,
    "_assert_scalar": _assert_scalar,
    "_assert_async": _assert_async,
    "_assert_tensor_metadata": _assert_metadata,
    "sym_constrain_range": _constrain_range,
    "sym_constrain_range_for_size": lambda size, min=0, max=None: _constrain_range(size, min, max),
}
