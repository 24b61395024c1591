"""Forward-mode differentiation with dual tensors, as in `torch.autograd.forward_ad`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import prims
from prims import dtypes
from prims.core import STATE, Attrs, Op, Scope, Value, bind
from prims.layout import equal_shapes
from prims.ops.rules import constant
from prims.ops.shapes import full
from prims.transforms.jvp import Dual, Jvp, is_differentiable
from prims.values import layers
from refs.autograd.modes import Modes
from refs.core import Tensor, value_of
from refs.core.access import linked
from refs.core.arguments import as_tensor, cast
from refs.core.tensor import wrap

__all__ = ["dual_level", "make_dual", "unpack_dual"]


class _Level(Jvp):
    """The Jvp of `dual_level`. Results of dual tensors stay dual even if their tangent is zero."""

    def pair(self, primal: Value, tangent: Value | None) -> Value:
        is_zero = tangent is None and is_differentiable(primal)
        return Dual(self, primal, None) if is_zero else super().pair(primal, tangent)

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        if op.jvp is not constant and any(self.tangent(x) is not None for x in operands):
            return super().process(op, operands, attrs)
        out = bind(op, [self.strip(x) for x in operands], attrs)
        return out if op.jvp is constant else self.pair(out, None)


class UnpackedDualTensor(NamedTuple):
    """The two parts of a dual tensor."""

    primal: Tensor
    tangent: Tensor | None


def _new_level() -> Attrs:
    if STATE.get().dual_level:
        raise RuntimeError("dual_level: levels cannot be nested. Nest refs.func.jvp instead.")
    return {"dual_level": _Level()}


def dual_level() -> Scope:
    """The block in which dual tensors carry their tangents."""
    return Modes(_new_level, lambda changes: setattr(changes["dual_level"], "finished", True))


def paired(name: str, jvp: Jvp, primal: Tensor, tangent: Tensor) -> Tensor:
    """A tensor on the memory of `primal`, which carries a copy of `tangent`."""
    primal, tangent = as_tensor(primal), as_tensor(tangent)
    if primal.dtype not in dtypes.ANY_INEXACT or tangent.dtype not in dtypes.ANY_INEXACT:
        raise ValueError(
            f"{name}: a primal and its tangent must be floating point or complex, "
            f"got {primal.dtype} and {tangent.dtype}."
        )
    if not equal_shapes(primal.shape, tangent.shape):
        raise RuntimeError(
            f"{name}: a tangent of shape {tangent.shape} does not fit a primal of {primal.shape}."
        )
    latest: Value | None = prims.clone(jvp.strip(value_of(cast(tangent, primal.dtype))))

    def put(new: Value) -> Value:
        nonlocal latest
        latest = jvp.tangent(new)
        return jvp.strip(new)  # type: ignore[no-any-return]

    return linked(primal, lambda value: jvp.pair(jvp.strip(value), latest), put)


def _level(name: str, tensor: Tensor) -> Jvp | None:
    jvp = STATE.get().dual_level
    assert jvp is None or isinstance(jvp, Jvp)
    owners = (getattr(layer, "owner", None) for layer in layers(value_of(tensor)))
    if jvp and any(owner and owner.level > jvp.level for owner in owners):
        raise RuntimeError(
            f"{name}: the tensor belongs to a transform that began inside dual_level. "
            "Call it outside that transform, or use refs.func.jvp."
        )
    return jvp


def make_dual(tensor: Tensor, tangent: Tensor) -> Tensor:
    """A tensor on the memory of `tensor`, whose tangent is a copy of `tangent`."""
    _level("make_dual", as_tensor(tangent))
    if (jvp := _level("make_dual", as_tensor(tensor))) is None:
        raise RuntimeError("make_dual: there is no level. Call it inside `with dual_level():`.")
    return paired("make_dual", jvp, tensor, tangent)


def unpack_dual(tensor: Tensor) -> UnpackedDualTensor:
    """`tensor` without its tangent, and a copy of that tangent; None if it has none."""
    tensor = as_tensor(tensor)
    jvp = _level("unpack_dual", tensor)
    if jvp is None or not jvp.owns(value_of(tensor)):
        return UnpackedDualTensor(tensor, None)
    if (tangent := jvp.tangent(value_of(tensor))) is None:
        tangent = full(tensor.shape, 0, tensor.dtype)
    primal = linked(tensor, jvp.strip, lambda new: jvp.pair(new, jvp.tangent(value_of(tensor))))
    return UnpackedDualTensor(primal, wrap(prims.clone(tangent)))
