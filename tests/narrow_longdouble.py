"""A pytest plugin that makes longdouble float64, as it is on Windows and Apple silicon."""

import sys

# These keep the real type, for which they were compiled.
import ml_dtypes  # noqa: F401
import numpy as np
import scipy.fft
import scipy.special  # noqa: F401

assert "decomp" not in sys.modules, "the oracle has already seen the platform's longdouble"
np.longdouble, np.clongdouble = np.float64, np.complex128
