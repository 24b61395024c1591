"""Stock rules for making and parting complex numbers, whose bits are two floats side by side."""

import prims
from decomp.stock.rules import rule
from prims.dtypes import COMPLEX, INFO
from prims.ops.shapes import slice_along
from refs.core import Tensor


@rule(prims.complex, frozenset(INFO[dtype].real for dtype in COMPLEX))
def complex(a: Tensor, b: Tensor) -> Tensor:
    """Pair the parts along a new last dimension, and read each pair as one number."""
    shape = (*(a.shape or b.shape), 1)
    parts = (prims.broadcast_in_dim(x, shape, range(x.ndim)) for x in (a, b))
    return prims.bitcast(prims.cat(*parts, dim=len(shape) - 1), INFO[a.dtype].complex)


def _part(z: Tensor, position: int) -> Tensor:
    pairs = prims.bitcast(z, INFO[z.dtype].real)
    part: Tensor = slice_along(pairs, z.ndim, position, position + 1)  # type: ignore[arg-type]
    return prims.reshape(part, z.shape)


@rule(prims.real, COMPLEX)
def real(z: Tensor) -> Tensor:
    """The first float of each pair."""
    return _part(z, 0)


@rule(prims.imag, COMPLEX)
def imag(z: Tensor) -> Tensor:
    """The second float of each pair."""
    return _part(z, 1)
