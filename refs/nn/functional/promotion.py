"""Bringing the operands of a layer that is not pointwise to the dtype that it computes in."""

from prims.promotion import Kind, apply_kind, promoted_dtype
from refs.core import DType, Tensor, cast, require_dtype


def promoted(
    op: str, kind: Kind, accepted: frozenset[DType], *operands: Tensor
) -> tuple[list[Tensor], DType]:
    """`operands` in their computation dtype under `kind`, and the dtype of the result."""
    common = promoted_dtype(*operands)
    require_dtype(op, common, accepted)
    computation, result = apply_kind(common, kind)
    return [cast(x, computation) for x in operands], result
