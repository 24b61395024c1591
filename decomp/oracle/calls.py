"""The arguments of one call of an op, and their spelling as Python that can be pasted."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from decomp.oracle.arrays import is_numpys
from prims import dtypes
from prims.core import Array, Number
from prims.graph import leaves, substitute

#: A tensor or a number among the arguments.
Operand: TypeAlias = Array | Number
#: The label of a call from `inputs=`.
GIVEN = "your input"


@dataclass(frozen=True)
class Call:
    """Arguments in which every tensor is a NumPy array."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The parameters and buffers of a module, by name.
    state: dict[str, Array] = field(default_factory=dict)
    #: Its name in a report, if it is a user's call or a trial. An op's own calls have none.
    label: str = ""
    #: Whether the state differs from what the module holds.
    varies_state: bool = False

    @property
    def is_trial(self) -> bool:
        """Whether it is a user's example, or was made from one."""
        return self.label not in ("", GIVEN)

    def leaves(self) -> list[object]:
        """The arguments, with lists and tuples opened."""
        return leaves((self.args, self.kwargs))

    def arrays(self) -> list[Array]:
        """The tensors among the arguments."""
        return [x for x in self.leaves() if isinstance(x, np.ndarray)]

    def inputs(self) -> list[Array]:
        """The arrays, and then the state."""
        return [*self.arrays(), *self.state.values()]

    def map(self, change: Callable[[Any], object], kind: type | UnionType = np.ndarray) -> Call:
        """The call with `change` applied to each argument of type `kind`."""
        args, kwargs = substitute(
            (self.args, self.kwargs), lambda x: change(x) if isinstance(x, kind) else x
        )
        return Call(args, kwargs, self.state, self.label, self.varies_state)

    def source(self, function: str) -> str:
        """The call as Python, which needs only `np` and `refs` imported."""
        named = (f"{key}={spelled(x)}" for key, x in self.kwargs.items())
        return f"{function}({', '.join([*map(spelled, self.args), *named])})"


def call(*args: object, **kwargs: object) -> Call:
    """A Call, written as one would write the call itself."""
    return Call(args, kwargs)


def described(error: BaseException) -> str:
    """An error's class and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def spelled(x: object) -> str:
    """An argument or a result as Python."""
    if isinstance(x, np.ndarray):
        return _spelled_array(x)
    if isinstance(x, np.dtype):
        return f"np.{x.name}" if is_numpys(x) else f"refs.{x.name}"
    if isinstance(x, list):
        return f"[{', '.join(map(spelled, x))}]"
    if isinstance(x, tuple):
        return f"({', '.join(map(spelled, x))}{',' * (len(x) == 1)})"
    if isinstance(x, complex):
        return f"complex({spelled(x.real)}, {spelled(x.imag)})"
    if isinstance(x, float) and not math.isfinite(x):
        return str(x).replace("inf", "np.inf").replace("nan", "np.nan")
    return x.__name__ if isinstance(x, type) else repr(x)


def shortest(x: Array) -> object:
    """The elements as nested lists of Python numbers, with no more digits than the dtype needs."""
    if x.dtype in dtypes.COMPLEX:
        return x.astype(np.complex128).tolist()
    if x.dtype not in dtypes.ANY_FLOATING:
        return x.tolist()
    digits = x if is_numpys(x.dtype) else x.astype(np.float32)
    return digits.astype(str).astype(np.float64).tolist()


def _spelled_array(x: Array) -> str:
    if not x.flags.c_contiguous:
        dense = _spelled_array(np.ascontiguousarray(x))
        if x.flags.f_contiguous:
            return f"np.asfortranarray({dense})"
        if x.ndim > 3 and (last := np.moveaxis(x, 1, -1)).flags.c_contiguous:
            return f"np.moveaxis({_spelled_array(last)}, -1, 1)"
        return f"np.repeat({dense}, 2, -1)[..., ::2]"
    if not x.size:
        return f"np.zeros({x.shape}, {spelled(x.dtype)})"
    first = x.reshape(-1)[:1].reshape(())
    if x.size > 3 and x.tobytes() == first.tobytes() * x.size:
        return f"np.full({x.shape}, {spelled(shortest(first))}, {spelled(x.dtype)})"
    return f"np.array({spelled(shortest(x))}, {spelled(x.dtype)})"
