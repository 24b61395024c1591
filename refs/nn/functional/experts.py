"""The product that a mixture of experts is run with."""

from refs.core import DType, Tensor, standing_for
from refs.low_precision import _grouped_mm

__all__ = ["grouped_mm"]


@standing_for(_grouped_mm)
def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
) -> Tensor:
    """`refs._grouped_mm`, which defines it."""
    return _grouped_mm(mat_a, mat_b, offs, bias, out_dtype)
