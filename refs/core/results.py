"""How the tensors that a ref returns lie in memory, whatever its body happened to return."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import prims
from prims.core import STATE, Value
from prims.graph import substitute
from prims.memory import have_same_owner
from prims.symbolic import same_shape
from prims.values import array_under
from refs.core.aliasing import View
from refs.core.tensor import Tensor, wrap_new


class Result(enum.Enum):
    """What a ref's declaration promises of its results."""

    #: Row-major, in memory of their own. Whatever else the body returns is copied.
    FRESH = enum.auto()
    #: In memory of their own, with the strides that the body gave them (clone, empty_strided).
    STRIDED = enum.auto()
    #: As the body returns them: views of an argument, an argument itself, or new.
    VIEW = enum.auto()
    #: Several views, to which autograd cannot follow a write (unbind, split).
    VIEWS = enum.auto()


def laid_out(result: object, promised: Result, arguments: Sequence[Tensor]) -> Any:
    """`result`, lying in memory as `promised`."""
    given = {id(x._root()) for x in arguments}
    returned: set[int] = set()

    def lay_out(x: object) -> object:
        if not isinstance(x, Tensor):
            return x
        root, value = x._root(), x._current()
        borrowed = id(root) in given or shares_memory(value, arguments)
        if promised in (Result.VIEW, Result.VIEWS) and borrowed:
            if promised is Result.VIEWS and isinstance(view := x._source, View):
                view.creation_meta = view.creation_meta or "one of multiple views returned together"
            return x
        borrowed = borrowed or id(root) in returned
        returned.add(id(root))
        if borrowed or (promised is Result.FRESH and not _fills_its_memory(x)):
            return wrap_new(prims.clone(value))
        if x._source is None and not (x._branch or STATE.get().inference):
            return x
        tensor = wrap_new(value)
        if promised is Result.VIEW and x._branch:
            tensor._branch = x._branch
        tensor._strides = None if array_under(value) is not None else x._layout().strides
        return tensor

    return substitute(result, lay_out)


def shares_memory(value: Value, tensors: Sequence[Tensor]) -> bool:
    """Whether `value` is a view of the memory of one of `tensors`."""
    array = array_under(value)
    is_view = array is not None and array.base is not None
    return is_view and any(have_same_owner(value, x._value) for x in tensors)


def _fills_its_memory(x: Tensor) -> bool:
    root = x._root()
    whole = root is x or same_shape(
        (math.prod(x.shape) * x.dtype.itemsize,), (math.prod(root.shape) * root.dtype.itemsize,)
    )
    return whole and x._is_row_major()
