"""PyTorch's operators as readable Python on NumPy: `import refs as torch` runs tensor code.

Every op takes Tensors, NumPy arrays or numbers, and returns Tensors.
"""

from refs import _pickling as _pickling
from refs import _printing as _printing
from refs import _tensor as _tensor
from refs import autograd as autograd
from refs import fft as fft
from refs import foreach as foreach
from refs import func as func
from refs import linalg as linalg
from refs import nn as nn
from refs import special as special
from refs.autograd.methods import *
from refs.autograd.modes import *
from refs.core import Tensor as Tensor
from refs.core.namespaces import export
from refs.creation import *
from refs.dtypes import *
from refs.elementwise import *
from refs.func import vmap as vmap
from refs.indexing import *
from refs.nn.top_level import *
from refs.nn.weights import *
from refs.products import *
from refs.reductions import *
from refs.sampling import *
from refs.shapes import *
from refs.spectral import *
from refs.symbolic import *

# isort: split
from refs._in_place import *  # Last, since it reads the methods that the others declare.

_FOREACH = {f"_foreach_{name}": getattr(foreach, name) for name in vars(foreach)["__all__"]}
globals().update(_FOREACH)

export(
    __name__,
    *("Tensor", "autograd", "fft", "foreach", "func", "linalg", "nn", "special", "vmap"),
    *_FOREACH,
)
