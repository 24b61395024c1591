"""Windows, as in `torch.signal.windows`."""

import math
from collections.abc import Sequence

from prims.dtypes import float32, float64
from prims.errors import ArgumentError
from refs.core import DType, Tensor, ref
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.creation.filling import or_default
from refs.signal.tapers import BLACKMAN, TRIANGLE, Taper, cosines, kaiser_of, sampled

__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine",
    "general_hamming", "hamming", "hann", "kaiser", "nuttall",
]  # fmt: skip

_PLACES = """
The result is `(M,)`, with `k` from 0 to `M - 1`. `n` is `M - 1` if `sym`, which makes the window
symmetric, and else `M`, which makes it periodic. A window of one element has `n = 0`. `dtype` is
float32 or float64, by default the default dtype.
"""


def _require(name: str, condition: bool, message: str) -> None:
    if not condition:
        raise ArgumentError(f"signal.windows.{name}: {message}.")


def _window(name: str, taper: Taper, length: int, sym: bool, dtype: DType | None) -> Tensor:
    dtype = or_default(dtype)
    _require(name, dtype in (float32, float64), f"dtype must be float32 or float64, got {dtype}")
    return sampled(f"signal.windows.{name}", taper, length, sym, dtype)


def _fixed(name: str, taper: Taper, formula: str, inner: str) -> RefFunction[..., Tensor]:
    """A window with no parameter. `inner` are the three values in the middle of five."""

    def body(M: int, *, sym: bool = True, dtype: DType | None = None) -> Tensor:
        return _window(name, taper, M, sym, dtype)

    doc = f"""`{formula}`.

    It is 1 if `n` is 0.

    >>> signal.windows.{name}(5)[1:4]
    tensor([{inner}])
    """
    return ref(factory=True, notes=_PLACES)(named(name, body, doc))


bartlett = _fixed("bartlett", TRIANGLE, "1 - |2k / n - 1|", "0.5000, 1.0000, 0.5000")
hann = _fixed("hann", cosines(0.5, 0.5), "0.5 - 0.5 cos(2 pi k / n)", "0.5000, 1.0000, 0.5000")
hamming = _fixed(
    "hamming", cosines(0.54, 0.46), "0.54 - 0.46 cos(2 pi k / n)", "0.5400, 1.0000, 0.5400"
)
blackman = _fixed(
    "blackman",
    BLACKMAN,
    "0.42 - 0.5 cos(2 pi k / n) + 0.08 cos(4 pi k / n)",
    "0.3400, 1.0000, 0.3400",
)
nuttall = _fixed(
    "nuttall",
    cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411),
    "0.3635819 - 0.4891775 cos(2 pi k / n) + 0.1365995 cos(4 pi k / n) - 0.0106411 cos(6 pi k / n)",
    "0.2270, 1.0000, 0.2270",
)
cosine = _fixed(
    "cosine",
    lambda k, n: ((k.minimum(n - k) + 0.5) * (math.pi / (n + 1))).sin(),
    "sin(pi (k + 0.5) / (n + 1))",
    "0.8090, 1.0000, 0.8090",
)


@ref(factory=True, notes=_PLACES)
def general_cosine(
    M: int, *, a: Sequence[float], sym: bool = True, dtype: DType | None = None
) -> Tensor:
    """The sum over `i` of `(-1)^i * a[i] * cos(2 pi i k / n)`, or 1 if `n` is 0.

    >>> signal.windows.general_cosine(3, a=[0.75, 0.25])
    tensor([0.5000, 1.0000, 0.5000])
    """
    if not isinstance(a, Sequence):
        raise TypeError(f"signal.windows.general_cosine: a must be a list or tuple, got {a!r}.")
    _require("general_cosine", len(a) > 0, "a needs at least one coefficient")
    return _window("general_cosine", cosines(*a), M, sym, dtype)


@ref(factory=True, notes=_PLACES)
def general_hamming(
    M: int, *, alpha: float = 0.54, sym: bool = True, dtype: DType | None = None
) -> Tensor:
    """`alpha - (1 - alpha) cos(2 pi k / n)`, or 1 if `n` is 0.

    >>> signal.windows.general_hamming(3, alpha=0.75)
    tensor([0.5000, 1.0000, 0.5000])
    """
    return _window("general_hamming", cosines(alpha, 1 - alpha), M, sym, dtype)


@ref(factory=True, notes=_PLACES)
def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: DType | None = None,
) -> Tensor:
    """`exp(-|k - center| / tau)`, for a positive `tau`.

    `center` is `n / 2`, unless it is given, which needs `sym=False`.

    >>> signal.windows.exponential(3)
    tensor([0.3679, 1.0000, 0.3679])
    """
    _require("exponential", tau > 0, f"tau must be positive, got {tau}")
    _require("exponential", center is None or not sym, "a center needs sym=False")

    def taper(k: Tensor, n: int) -> Tensor:
        return (abs(k - (n / 2 if center is None else center)) / -tau).exp()

    return _window("exponential", taper, M, sym, dtype)


@ref(factory=True, notes=_PLACES)
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, dtype: DType | None = None) -> Tensor:
    """`exp(-((k - n / 2) / std)^2 / 2)`, for a positive `std`.

    >>> signal.windows.gaussian(3)
    tensor([0.6065, 1.0000, 0.6065])
    """
    _require("gaussian", std > 0, f"std must be positive, got {std}")
    return _window(
        "gaussian", lambda k, n: (((k - n / 2) / std).square() / -2).exp(), M, sym, dtype
    )


@ref(factory=True, notes=_PLACES)
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, dtype: DType | None = None) -> Tensor:
    """`i0(beta * sqrt(1 - (2k / n - 1)^2)) / i0(beta)`, or 1 if `n` is 0.

    `beta` cannot be negative.

    >>> signal.windows.kaiser(3, beta=1)
    tensor([0.7898, 1.0000, 0.7898])
    """
    _require("kaiser", beta >= 0, f"beta cannot be negative, got {beta}")
    return _window("kaiser", kaiser_of(beta), M, sym, dtype)
