"""The filters that resampling weighs its samples by, as functions of the distance to them."""

from refs.core import Tensor
from refs.elementwise import where


def triangle(distance: Tensor) -> Tensor:
    """Linear interpolation, for distances from 0 to 1."""
    return 1 - distance


def cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys's cubic, with slope `a` at 1, for distances from 0 to 2."""
    d = distance
    return (d - 1) * where(d <= 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) * (d - 2))


def lanczos(distance: Tensor) -> Tensor:
    """Three lobes of sinc under a window of one, for distances from 0 to 3."""
    return distance.sinc() * (distance / 3).sinc()
