"""The members of `refs` that load on first use. Every name here is public."""

from refs import fft as fft
from refs import foreach as foreach
from refs import linalg as linalg
from refs import masked as masked
from refs import quantized_decomposed as quantized_decomposed
from refs import signal as signal
from refs.backward import *
from refs.control import *
from refs.indexing.combinatorics import *
from refs.indexing.positions import *
from refs.indexing.segments import *
from refs.linalg.lowrank import *
from refs.linalg.top_level import *
from refs.low_precision import *
from refs.nn.native import *
from refs.reductions.calculus import *
from refs.reductions.covariance import *
from refs.reductions.histograms import *
from refs.reductions.quantiles import *
from refs.shapes.packing import *
from refs.signal.top_level import *
from refs.special.bessel import i0 as i0
from refs.spectral import *

# isort: split
from refs._in_place import *  # Last, since it reads the methods that the others declare.

globals().update({f"_foreach_{name}": getattr(foreach, name) for name in vars(foreach)["__all__"]})
