"""Check a C kernel in place. It needs a C compiler: python examples/c_kernel/through_ctypes.py"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import decomp

with tempfile.TemporaryDirectory() as folder:
    source, built = Path(__file__).with_name("sigmoid.c"), Path(folder, "sigmoid.so")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", built], check=True)
    library = ctypes.CDLL(built)

floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
library.sigmoid.argtypes, library.sigmoid.restype = [floats, floats, ctypes.c_size_t], None


def sigmoid(x):
    if not x.flags.c_contiguous:
        raise decomp.Unsupported("it takes no strides")
    y = np.empty_like(x)
    library.sigmoid(x, y, x.size)
    return y


# With isolate=True, a stray pointer is a finding and not the end of this program.
report = decomp.check("sigmoid", sigmoid, dtypes=["float32"], isolate=True)
print(report)
report.raise_if_failed()
