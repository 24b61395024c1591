"""Which elements of a result are wrong, given eager's result and the witnesses of the exact one."""

import numpy as np

from prims import dtypes

#: Relative tolerances: those of `torch.testing.assert_close`, but for float64, where its 1e-7 would
#: pass a constant that was rounded to float32.
RELATIVE = {
    dtypes.float16: 1e-3,
    dtypes.bfloat16: 1.6e-2,
    dtypes.float32: 1.3e-6,
    dtypes.float64: 1e-9,
}
#: Cancellation accounts for an error no greater than this, or than eager's own error.
_MOST_NOISE = 1e-5


def widened(array):
    """`array` in double precision."""
    return array.astype(np.complex128 if array.dtype in dtypes.COMPLEX else np.float64)


def bits(array):
    """The bytes of `array`, as an array that compares quickly."""
    return array.view(f"u{array.itemsize}" if array.itemsize < 16 else "V16")


def is_identical(a, b):
    """Whether two arrays of one dtype and shape have the same bits."""
    if a.size < 4096 or a.itemsize == 16:
        return a.tobytes() == b.tobytes()
    return np.array_equal(bits(a), bits(b))


def _parts(array):
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _is_close(got, want, noise=0.0):
    """Relatively close, by the modulus if complex. A part that is not finite must be the same."""
    real = dtypes.INFO[got.dtype].real
    same, error, size = True, 0.0, float(dtypes.finfo(real).smallest_normal)
    for x, y in zip(_parts(widened(got)), _parts(widened(want)), strict=True):
        finite = np.isfinite(y)
        same = same & (finite | (x == y) | (np.isnan(x) & np.isnan(y)))
        error = np.hypot(error, np.where(finite, x - y, 0))
        size = np.maximum(size, np.where(finite, abs(y), 0))
    return same & (error <= RELATIVE[real] * size + noise)


@np.errstate(all="ignore")
def wrong_values(got, want, witnesses, rounds=True):
    """The flat positions at which `got` is neither eager's value nor right by a witness.

    Unless the op `rounds`, no tolerance applies.
    """
    at = np.flatnonzero(got != want)
    got, want = np.ravel(got), np.ravel(want)

    def agrees(other, noise=0.0):
        if got.dtype in dtypes.INEXACT and rounds:
            return _is_close(got[at], other, noise)
        return (got[at] == other) | ((got[at] != got[at]) & (other != other))

    at = at[~agrees(want[at])]
    for witness in witnesses:
        if not at.size or (exact := witness.exact(at)) is None:
            continue
        # Rounding it first makes an exact value that is out of range infinite.
        doubtful = ~agrees(exact.astype(got.dtype))
        at, exact = at[doubtful], exact[doubtful]
        for noise in witness.noises if got.dtype in dtypes.INEXACT and rounds else ():
            if not at.size:
                break
            eager_error = np.nan_to_num(abs(widened(want[at]) - widened(exact)), nan=0, posinf=0)
            most = np.maximum(_MOST_NOISE, eager_error)
            doubtful = ~agrees(exact, np.minimum(np.nan_to_num(noise(at), nan=0), most))
            at, exact = at[doubtful], exact[doubtful]
    return at


def wrong_zeros(got, want):
    """The flat positions of real zeros that have the other sign."""
    if got.dtype not in dtypes.FLOATING:
        return np.empty(0, int)
    sign = 1 << (8 * got.itemsize - 1)
    ours, theirs = bits(got), bits(want)
    return np.flatnonzero(((ours | theirs) == sign) & (ours != theirs))
