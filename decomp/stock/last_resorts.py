"""The rules that lowering tries when no decomposition of a prim ends in supported ops."""

from types import NotImplementedType

import prims
from prims import dtypes
from prims.core import Rule
from prims.dtypes import DType
from prims.prim import Prim
from prims.symbolic import definitely
from refs.core import Tensor, cast, widened


def dropped(x: Tensor) -> Tensor:
    """`stop_gradient` for a back end that cannot reinterpret bits. Only the value is kept."""
    return x


def outer_product(a: Tensor, b: Tensor, **attrs: object) -> Tensor | NotImplementedType:
    """A sum of one term needs no matrix unit. Adding 0 turns -0 into 0, as a sum does."""
    return a * b + 0 if definitely(a.shape[-1] == 1) and not attrs else NotImplemented


def rounded_product(
    a: Tensor, b: Tensor, *, dtype: DType | None = None
) -> Tensor | NotImplementedType:
    """`matmul` for a back end that gives a sum of half precision only in half precision."""
    return NotImplemented if dtype is None else cast(prims.matmul(a, b), dtype)


def last_resorts(prim: Prim) -> list[Rule]:
    """The last resorts of `prim`, in order."""
    if prim is prims.stop_gradient:
        return [dropped]
    return [_widening(prim), *([outer_product, rounded_product] if prim is prims.matmul else [])]


def _widening(prim: Prim) -> Rule:
    """The rule for a back end that has `prim` in single precision but not in half."""

    def in_single_precision(*operands: Tensor, **attrs: object) -> Tensor | NotImplementedType:
        is_narrow = any(x.dtype in dtypes.HALF for x in operands)
        if not is_narrow or prim.effectful or prim in (prims.convert_element_type, prims.bitcast):
            return NotImplemented  # type: ignore[no-any-return]
        dtype = prim.infer(prim.values(operands), attrs).dtype
        return cast(prim(*map(widened, operands), **attrs), dtype)

    return in_single_precision
