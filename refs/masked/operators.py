"""The masked ops that fill in the masked-out elements with an identity, then run the plain op."""

import math
from collections.abc import Callable

from refs import reductions
from refs.core import NEVER, Dims, DType, Result, Rounding, Tensor, cast, ref, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.creation.filling import or_default
from refs.dtypes import promote_types
from refs.masked.masks import filled
from refs.nn.functional import softmin as plain_softmin
from refs.reductions.axes import reduce, reduced_dims, summand
from refs.reductions.norms import vector_norm

__all__ = [
    "amax", "amin", "argmax", "argmin", "cumprod", "cumsum", "log_softmax", "logaddexp",
    "logsumexp", "norm", "normalize", "prod", "softmax", "softmin", "sum",
]  # fmt: skip

Plain = Callable[..., Tensor]


def _doc(name: str, fill: float, dtype: str, example: str) -> str:
    extreme = ", or for integers their extreme" if math.isinf(fill) else ""
    return f"""`{name}`, with each element where `mask` is zero taken as {fill}{extreme}.

    `mask` broadcasts to the shape of `input`. The result has `dtype`, by default {dtype}.

    >>> masked.{name}(tensor([3.0, 9.0, 2.0]), 0, mask=tensor([True, False, True]))
    tensor({example})
    """


def _reduction(
    plain: Plain, fill: float, example: str, rounding: Rounding = Rounding.SEVERAL
) -> RefFunction[..., Tensor]:
    name = plain.__name__
    accumulates = name in ("sum", "prod")

    def body(
        input: Tensor,
        dim: Dims | None = None,
        *,
        keepdim: bool | None = False,
        dtype: DType | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        x = filled(name, input, mask, fill)
        if accumulates:  # The plain `prod` takes only one dim.
            dims = reduced_dims(f"masked.{name}", x, dim)
            x = summand(x, dtype)
            is_itself = name == "prod" and not dims and dim in (None, (), [])
            return x if is_itself else reduce(x, dims, name, bool(keepdim))
        return cast(plain(x, dim, bool(keepdim)), or_default(dtype, input.dtype))

    default = "int64 for bools and integers" if accumulates else "that of `input`"
    result = Result.VIEW if name == "prod" else Result.FRESH  # As in PyTorch, for a 0-d input.
    return ref(result=result, rounding=rounding)(
        named(name, body, _doc(name, fill, default, example))
    )


def _along_a_dim(plain: Plain, fill: float, example: str) -> RefFunction[..., Tensor]:
    name = plain.__name__

    def body(
        input: Tensor, dim: int, *, dtype: DType | None = None, mask: Tensor | None = None
    ) -> Tensor:
        return plain(filled(name, input, mask, fill), dim, dtype=or_default(dtype, input.dtype))

    return ref()(named(name, body, _doc(name, fill, "that of `input`", example)))


sum = _reduction(reductions.sum, 0, "5.")
prod = _reduction(reductions.prod, 1, "6.")
amax = _reduction(reductions.amax, -math.inf, "3.", NEVER)
amin = _reduction(reductions.amin, math.inf, "2.", NEVER)
argmax = _reduction(reductions.argmax, -math.inf, "0.", NEVER)
argmin = _reduction(reductions.argmin, math.inf, "2.", NEVER)
logsumexp = _reduction(reductions.logsumexp, -math.inf, "3.3133")
cumsum = _along_a_dim(reductions.cumsum, 0, "[3., 3., 5.]")
cumprod = _along_a_dim(reductions.cumprod, 1, "[3., 3., 6.]")
softmax = _along_a_dim(reductions.softmax, -math.inf, "[0.7311, 0.0000, 0.2689]")
log_softmax = _along_a_dim(reductions.log_softmax, -math.inf, "[-0.3133,    -inf, -1.3133]")
softmin = _along_a_dim(plain_softmin, math.inf, "[0.2689, 0.0000, 0.7311]")


@ref(result=Result.STRIDED)
def logaddexp(
    input: Tensor,
    other: Tensor,
    *,
    dtype: DType | None = None,
    input_mask: Tensor | None = None,
    other_mask: Tensor | None = None,
) -> Tensor:
    """`logaddexp`, with each element where its own mask is zero taken as -inf.

    The result has `dtype`, by default that of `input`.

    >>> masked.logaddexp(zeros(2), zeros(2), other_mask=tensor([True, False]))
    tensor([0.6931, 0.0000])
    """
    a = filled("logaddexp", input, input_mask, -math.inf)
    b = filled("logaddexp", other, other_mask, -math.inf)
    return cast(a.logaddexp(b), or_default(dtype, input.dtype))


@ref()
def norm(
    input: Tensor,
    ord: float = 2.0,
    dim: Dims | None = None,
    *,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """`linalg.vector_norm`, with each element where `mask` is zero taken as 0.

    For `ord = -inf` it is taken as inf instead. So, as in PyTorch, a masked-out element makes a
    norm of any other negative order 0. `mask` broadcasts to the shape of `input`.

    >>> masked.norm(tensor([3.0, 9.0, 4.0]), mask=tensor([True, False, True]))
    tensor(5.)
    """
    x = filled("norm", input, mask, math.inf if ord == -math.inf else 0)
    return vector_norm(x, ord, dim, bool(keepdim), dtype=dtype)


@ref(result=Result.STRIDED)
def normalize(
    input: Tensor,
    ord: float,
    dim: int,
    *,
    eps: float = 1e-12,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """`input / max(masked.norm(input, ord, dim), eps)`, and 0 where `mask` is zero.

    >>> masked.normalize(tensor([3.0, 9.0, 4.0]), 2, 0, mask=tensor([True, False, True]))
    tensor([0.6000, 0.0000, 0.8000])
    """
    dtype = promote_types(input.dtype, or_default(dtype, input.dtype))
    x = widened(cast(input, dtype))
    size = norm(x, ord, dim, keepdim=True, mask=mask)
    return cast(filled("normalize", x, mask, 0) / size.clamp(min=eps), dtype)
