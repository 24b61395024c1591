"""Weight normalisation, which gives a weight as a direction and a length."""

from prims.errors import OutOfRangeError
from prims.symbolic import same_shape
from refs.core import (
    INEXACT,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.dtypes import result_type
from refs.reductions.norms import vector_norm

__all__ = ["_weight_norm"]


def norm_except_dim(v: Tensor, dim: int) -> Tensor:
    """The 2-norm of each slice of `v` along `dim`, which broadcasts with `v`; of all for -1."""
    if dim == -1:
        return vector_norm(v)
    dims = [d for d in range(v.ndim) if d != canonical_dim("_weight_norm", dim, v.ndim)]
    return vector_norm(v, 2, dims, True) if dims else v.abs()


@ref()
def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """`v * g / norm(v)`, with one 2-norm for each index of `dim`, or one of all of `v` for -1.

    `g` has the shape of those norms, with a size of 1 in every other dim.

    >>> _weight_norm(tensor([[3.0, 4.0], [0.0, 2.0]]), tensor([[10.0], [1.0]]))
    tensor([[6., 8.],
            [0., 1.]])
    """
    require_dtype("_weight_norm", v.dtype, INEXACT)
    if not v.ndim:
        raise OutOfRangeError("_weight_norm: a 0-d tensor has no dim to take a norm over.")
    norm = norm_except_dim(widened(v), dim)
    if dim in (0, v.ndim - 1):  # There PyTorch has a kernel that reads `g` flat.
        require_same_dtype("_weight_norm", v, g)
        g = g if same_shape(g.shape, norm.shape) else g.reshape(norm.shape)
    return cast(v * (g / norm), result_type(v, g))
