"""Softmax and its relatives under the signatures of `torch.nn.functional`."""

from refs import reductions
from refs.core import DType, Tensor, ref

__all__ = ["log_softmax", "softmax", "softmin"]


def _class_dim(x: Tensor, dim: int | None) -> int:
    """Without a dim, PyTorch takes the channels of a vector or an image, batched or not."""
    return dim if dim is not None else 0 if x.ndim in (0, 1, 3) else 1


@ref()
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`, after a cast to `dtype`."""
    return reductions.softmax(input, _class_dim(input, dim), dtype)


@ref()
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`softmax(-x)` along `dim`."""
    return reductions.softmax(-input, _class_dim(input, dim), dtype)


@ref()
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`x - log(sum(exp(x)))` along `dim`, after a cast to `dtype`."""
    return reductions.log_softmax(input, _class_dim(input, dim), dtype)
