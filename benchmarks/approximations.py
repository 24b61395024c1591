"""The worst error of each jitted approximation over all 2^32 float32 values, against float64.

Arguments name the functions to sweep, if not all.
"""

import math
import sys

import numpy as np
from scipy import special

import decomp
import prims
import refs
from benchmarks.timing import print_table

TRUTHS = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "tanh")}
TRUTHS |= {"erf": special.erf, "erfc": special.erfc}
BLOCK = 2**15


@decomp.jit
def ulp_errors(found, exact):
    """A NaN, an infinity or a sign of zero that is wrong counts as an infinite error."""
    rounded = exact.float()
    binade = (exact.view(refs.int64) & 0x7FF << 52).view(refs.float64).clamp(min=2.0**-126)
    errors = (found - exact).abs() / binade * 2.0**23
    same = (found.view(refs.int32) == rounded.view(refs.int32)) | (found.isnan() & exact.isnan())
    must_match = ~rounded.isfinite() | (exact == 0) | errors.isnan()
    errors = refs.where(must_match, refs.where(same, 0.0, math.inf), errors)
    return errors, errors.amax()


def worst(name):
    function, offsets = decomp.jit(prims.PRIMS[name]), np.arange(BLOCK, dtype=np.uint32)
    error, place = 0.0, None
    for start in range(0, 2**32, BLOCK):
        x = (offsets + np.uint32(start)).view(np.float32)
        errors, greatest = ulp_errors(function(x), TRUTHS[name](x.astype(np.float64)))
        if greatest.numpy() > error:
            error, place = greatest.item(), x[errors.numpy().argmax()]
    return name, f"{error:.2f}", str(place)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        print_table(["function", "worst error, ULP", "at"], map(worst, sys.argv[1:] or TRUTHS))
