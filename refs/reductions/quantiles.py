"""Quantiles."""

import math

import prims
from prims.dtypes import float32, float64, int64
from prims.symbolic import expect
from prims.values import number_type
from refs.core import (
    Result,
    Tensor,
    cast,
    constant,
    is_tensor,
    ref,
    refuse_if,
    require_dtype,
)
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.elementwise import lerp, where
from refs.reductions.axes import along, reduced_dims

__all__ = ["nanquantile", "quantile"]

#: float32 holds every rank in a row of this length.
_LONGEST = 2**24


def _shares(op: str, q: Tensor | float, input: Tensor) -> Tensor:
    """`q` as a tensor, once it is checked."""
    if not isinstance(q, Tensor) and number_type(q) in (int, float):
        refuse_if(not expect(q >= 0) or not expect(q <= 1), "{}: q={} is not from 0 to 1.", op, q)
        return constant(q, input.dtype)
    if not is_tensor(q):
        raise TypeError(f"{op}: q must be a real number or a tensor, got {q!r}.")
    if q.ndim > 1 or q.dtype != input.dtype:
        raise RuntimeError(
            f"{op}: q must be 0-d or 1-d {input.dtype}, got {q.dtype}{list(q.shape)}."
        )
    refuse_if(~((q >= 0) & (q <= 1)), "{}: each q must be from 0 to 1.", op)
    return q


def _interpolated(rows: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    """Each of the sorted `rows` at its `ranks`, which need not be whole."""

    def at(whole: Tensor) -> Tensor:
        return prims.gather(rows, cast(whole, int64), rows.ndim - 1)

    if interpolation == "nearest":
        return at(ranks.round())
    below, above = prims.stop_gradient(ranks).floor(), ranks.ceil()
    if interpolation in ("lower", "higher"):
        return at(below if interpolation == "lower" else above)
    return lerp(at(below), at(above), 0.5 if interpolation == "midpoint" else ranks - below)


def _quantile(op: str, doc: str) -> RefFunction[..., Tensor]:
    def body(
        input: Tensor,
        q: Tensor | float,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        require_dtype(op, input.dtype, frozenset((float32, float64)))
        shares, dims = _shares(op, q, input), reduced_dims(op, input, dim)
        rows = input.flatten() if dim is None else along(op, input, dim)[0].movedim(dim, -1)
        *lanes, length = rows.shape
        if not (expect(math.prod(input.shape) > 0) and expect(length <= _LONGEST)):
            raise RuntimeError(
                f"{op}: a row needs 1 to {_LONGEST} elements, and there must be one; "
                f"got shape {input.shape}."
            )
        rows, nans = rows.sort().values, rows.isnan().sum(-1, keepdim=True)
        if op == "nanquantile":
            ranks = shares.flatten() * (length - 1 - nans).clamp(min=0)
        else:
            ranks = where(nans > 0, length - 1, shares.flatten() * (length - 1))
        shape = [1 if d in dims else n for d, n in enumerate(input.shape)] if keepdim else lanes
        found = _interpolated(rows, ranks, interpolation).contiguous()
        return found.movedim(-1, 0).reshape([*shares.shape, *shape])

    modes = {"interpolation": ("linear", "lower", "higher", "midpoint", "nearest")}
    return ref(result=Result.STRIDED, out="exact", method=True, modes=modes)(named(op, body, doc))


quantile = _quantile(
    "quantile",
    """The value at rank `q * (n - 1)` among the `n` sorted elements along `dim`, or among all.

    The rank is rounded to the input's dtype, float32 or float64. Between two ranks, `interpolation`
    takes the 'lower' or the 'higher' element, the 'nearest' (the even rank at a tie), their
    'midpoint', or their 'linear' mix. A row with a NaN gives NaN. A 1-d `q` adds a first dim.

    >>> quantile(tensor([4.0, 1.0, 2.0]), tensor([0.25, 0.75]))
    tensor([1.5000, 3.0000])
    """,
)
nanquantile = _quantile(
    "nanquantile",
    """The `quantile` of the elements that are not NaN. It is NaN if all of them are.

    >>> nanquantile(tensor([4.0, nan, 2.0]), 0.5)
    tensor(3.)
    """,
)
