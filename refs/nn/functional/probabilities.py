"""Softmax and its relatives under the signatures of `torch.nn.functional`."""

from refs import reductions
from refs.core import DType, Tensor, ref

__all__ = ["log_softmax", "softmax", "softmin"]

_ALONG_A_DIM = """
The result has the shape of `input`, and `dtype` or else the input's, which must be floating. A
`dim` of None is 0 for an input of 0, 1 or 3 dims, and 1 for any other. `_stacklevel` is not read.
"""


def _class_dim(x: Tensor, dim: int | None) -> int:
    """Without a dim, PyTorch takes the channels of a vector or an image, batched or not."""
    return dim if dim is not None else 0 if x.ndim in (0, 1, 3) else 1


@ref(notes=_ALONG_A_DIM)
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`, after a cast to `dtype`.

    Large inputs do not overflow, and `-inf` gives 0. A row that holds NaN or `inf`, or only `-inf`,
    is all NaN.

    >>> softmax(tensor([1000.0, 1000.0, -inf]), 0)
    tensor([0.5000, 0.5000, 0.0000])
    """
    return reductions.softmax(input, _class_dim(input, dim), dtype)


@ref(notes=_ALONG_A_DIM)
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`softmax(-x)` along `dim`. The input is negated before its cast to `dtype`.

    >>> softmin(tensor([1000.0, 1000.0, inf]), 0)
    tensor([0.5000, 0.5000, 0.0000])
    """
    return reductions.softmax(-input, _class_dim(input, dim), dtype)


@ref(notes=_ALONG_A_DIM)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`x - log(sum(exp(x)))` along `dim`, after a cast to `dtype`.

    It stays finite where `softmax` underflows to 0, and is NaN where that is.

    >>> log_softmax(tensor([1000.0, 0.0, -inf]), 0)
    tensor([    0., -1000.,   -inf])
    """
    return reductions.log_softmax(input, _class_dim(input, dim), dtype)
