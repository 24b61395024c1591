"""Checking and normalising the arguments that many refs share: tensors, dtypes, dims and sizes."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

import prims
from prims import dtypes
from prims.core import Array, Number, Shape
from prims.dtypes import DType
from prims.errors import DTypeError, OutOfRangeError
from prims.graph import leaves
from prims.transforms.tape import recorded_layers
from prims.values import as_value, number_type, scalar
from refs.core.tensor import Tensor, wrap

Dims: TypeAlias = int | Sequence[int]
#: What may stand where an op takes a tensor.
Operand: TypeAlias = Tensor | Array | np.generic | Number


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, Tensor)


def tensors_in(arguments: object) -> list[Tensor]:
    """The Tensors among `arguments`, however nested."""
    return [x for x in leaves(arguments) if isinstance(x, Tensor)]


def records_gradient(arguments: object) -> bool:
    """Whether a tape would now record an op on a Tensor among `arguments`."""
    values = [x._current() for x in tensors_in(arguments)]
    return any(type(value) is not np.ndarray and recorded_layers(value) for value in values)


def is_int(x: object) -> TypeGuard[int]:
    """Whether `x` is an int, which under a trace may be symbolic. A bool is none."""
    return number_type(x) is int or isinstance(x, np.integer)


def is_number(x: object) -> TypeGuard[Number]:
    """Whether `x` is a Python number, which under a trace may be symbolic."""
    return number_type(x) is not None


def as_tensor(x: object) -> Tensor:
    """A Tensor itself, an array without a copy, or a number in the default dtype of its type."""
    if is_tensor(x):
        return x
    kind = number_type(x)
    return wrap(scalar(x, dtypes.default_of(kind)) if kind else as_value(x))


def constant(number: Number, dtype: DType, checked: bool = False) -> Tensor:
    """`number` as a 0-d tensor. If `checked`, it is an error that `dtype` cannot hold it."""
    return wrap(scalar(number, dtype, checked))


def cast(x: Tensor, dtype: DType | None) -> Tensor:
    """`x` in `dtype`: itself if it has that dtype, or if `dtype` is None."""
    if dtype is None or x.dtype == dtype:
        return x
    converted: Tensor = prims.convert_element_type(x, dtype=dtype)
    return converted


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype that it is computed in: single precision, if it has less."""
    return cast(x, dtypes.computation(x.dtype))


def carried(x: Tensor) -> Tensor:
    """`x` in a dtype that has arithmetic: its own, unless that is a storage dtype."""
    return cast(x, dtypes.INFO[x.dtype].carrier)


def require_dtype(op: str, dtype: DType, accepted: frozenset[DType], what: str = "input") -> None:
    """Refuse a `dtype` outside `accepted`, with an error that is also a RuntimeError."""
    if dtype not in accepted:
        raise DTypeError(
            f"{op}: not implemented for {what} of dtype {dtype}. "
            f"Convert it to one of: {dtypes.listed(accepted)}."
        )


def refuse_if(
    condition: object, message: str, *shown: object, error: type[Exception] = RuntimeError
) -> None:
    """Raise `message`, formatted with `shown`. A traced or batched condition is checked later."""
    if is_tensor(condition):
        prims.check(~condition, message=message.format(*shown), error=error)
    elif condition:
        raise error(message.format(*shown))


def require_same_dtype(op: str, *operands: Tensor | None) -> None:
    """For an op that does not promote. An operand that is None is passed over."""
    found = [x.dtype for x in operands if x is not None]
    if len(set(found)) > 1:
        given = " and ".join(map(str, found))
        raise RuntimeError(f"{op}: the operands must have the same dtype, got {given}. Use .to().")


def canonical_dim(op: str, dim: int, ndim: int) -> int:
    """`dim`, counted from 0. As in PyTorch, a 0-d tensor takes 0 and -1."""
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise TypeError(f"{op}: a dim must be an int, got {dim!r}.")
    rank, dim = max(ndim, 1), operator.index(dim)
    if not -rank <= dim < rank:
        raise OutOfRangeError(
            f"{op}: dim {dim} is out of range for {ndim} dimensions; use {-rank} to {rank - 1}."
        )
    return dim % rank


def canonical_dims(op: str, dims: Dims, ndim: int) -> tuple[int, ...]:
    """One dim or several, each counted from 0, in the order given. None may repeat."""
    given = dims if isinstance(dims, Sequence) else (dims,)
    found = tuple(canonical_dim(op, dim, ndim) for dim in given)
    if len(set(found)) < len(found):
        raise RuntimeError(f"{op}: a dim appears more than once in {tuple(given)}.")
    return found


def index_of(x: Tensor) -> int:
    """The only element of an integer tensor, which under a trace stays symbolic."""
    if x.dtype.kind not in "biu" or math.prod(x.shape) != 1:
        raise TypeError("only an integer tensor of one element can be used as an index")
    number: int = x.item()
    return number


def sizes(op: str, given: Any) -> Shape:
    """Ints from one, from a sequence, or from `*args` that hold either. They may be negative."""
    items = given if isinstance(given, Sequence) else (given,)
    if len(items) == 1 and isinstance(items[0], Sequence) and not isinstance(items[0], str):
        items = items[0]
    if not all(hasattr(n, "__index__") and not isinstance(n, bool) for n in items):
        raise TypeError(f"{op}: expected ints, got {tuple(items)!r}.")
    numbers = (index_of(n) if is_tensor(n) else n for n in items)
    return tuple(n if number_type(n) is int else operator.index(n) for n in numbers)
