"""The record of a special function, and the prim that is made from one or from several."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from prims import dtypes
from prims.core import Array, Rule, Value
from prims.kernels.pointwise import Kernel, deliver
from prims.ops.arithmetic import mul
from prims.ops.rules import pointwise
from prims.prim import Prim
from prims.traits import Rounding

if TYPE_CHECKING:
    from mpmath import mpf
    from sympy import Expr

#: An open interval, and the function that is accurate on it.
Patch = tuple[float, float, Callable[[Array], Array]]

_SPECIAL = """
No value of an operand is an error. A NaN gives NaN, unless a rule above says otherwise.
"""


@dataclass(frozen=True)
class SpecialFunction:
    """A real function, as the prim computes it and as the oracle bounds and proves it."""

    kernel: Kernel
    #: `(mp, *operands)`: the value to the precision of `mp`, or a ValueError outside the domain.
    precise: Callable[..., mpf]
    #: The kernel's greatest relative error in float64, in machine epsilons.
    error: int
    #: `(sympy, *operands)`: the function in terms of those that SymPy can reason about, if it is.
    symbolic: Callable[..., Expr] | None = None
    #: The open interval of each operand, or if it has `poles` of the first. Outside it is NaN.
    domain: tuple[float, float] = (-math.inf, math.inf)
    #: Whether it has a pole wherever its last operand is 0 or a negative integer.
    poles: bool = False
    #: `(low, high)`: for an interval of its last operand that holds no pole, how far the function
    #: may stray outside its values at the two ends. None if it is monotonic between its poles.
    overshoot: Callable[[Array, Array], Array] | None = None
    #: Whether a result of 0 or infinity may be an underflow or an overflow, and so not exact.
    saturates: bool = False
    #: The size of the terms that cancel near its zeros. `error` is relative to this as well.
    cancelling: Callable[..., Array] | None = None


#: By the name of the prim, or by its `kind` if it has several.
SPECIAL_FUNCTIONS: dict[str, SpecialFunction] = {}


def special_prim(
    name: str,
    doc: str,
    function: SpecialFunction | Mapping[str, SpecialFunction],
    *slopes: Rule,
    rounding: Rounding = Rounding.SEVERAL,
    notes: str = "",
) -> Prim:
    """The prim, with its slope in each operand in terms of the operands and then the result.

    Given several functions, it has an attribute `kind` that picks one, which the slopes get too.
    """

    def term(slope: Rule) -> Rule:
        return lambda tangent, y, *xs, **attrs: mul(tangent, slope(*xs, y, **attrs))

    def of_kind(*operands: Array, kind: str, out: Array | None = None) -> object:
        return SPECIAL_FUNCTIONS[kind].kernel(*operands, out=out)

    if isinstance(function, SpecialFunction):
        SPECIAL_FUNCTIONS[name], kernel, kinds = function, function.kernel, []
    else:
        SPECIAL_FUNCTIONS.update(function)
        kernel, kinds = of_kind, [*function]
    terms = map(term, slopes)
    return pointwise(
        name,
        doc,
        kernel,
        dtypes.FLOATING,
        *terms,
        rounding=rounding,
        kinds=kinds,
        notes=notes + _SPECIAL,
    )


def no_slope(name: str, operand: str) -> Rule:
    """The slope in an operand in which the prim `name` has no derivative."""

    def refuse(*_: Value, **__: str) -> Value:
        raise NotImplementedError(f"prims.{name} is not differentiable in {operand}. Detach it.")

    return refuse


def scipy_special() -> ModuleType:
    """`scipy.special`, which is slow to import."""
    return importlib.import_module("scipy.special")


def in_double(function: Callable[..., Array]) -> Kernel:
    """The kernel that calls `function` on flat float64 arrays of one length, and then rounds."""

    def kernel(*operands: Array, out: Array | None = None) -> Array:
        whole = np.broadcast_arrays(*operands)
        result = function(*(np.asarray(x, np.float64).ravel() for x in whole))
        narrowed = result.astype(operands[0].dtype, copy=False)
        return np.asarray(deliver(narrowed.reshape(whole[0].shape), out))

    return kernel


def from_scipy(name: str, *patches: Patch) -> Kernel:
    """SciPy's function `name`, replaced by `patches` in float64. Narrower dtypes need none."""

    def kernel(x: Array, out: Array | None = None) -> Array:
        result = np.asarray(getattr(scipy_special(), name)(x, dtype=np.float64))
        for low, high, function in patches if x.dtype == dtypes.float64 else ():
            if (inside := (low < x) & (x < high)).any():
                result[inside] = function(x[inside])
        return result.astype(x.dtype, copy=False) if out is None else deliver(result, out)

    return kernel
