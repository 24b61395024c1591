"""PyTorch's operators as readable Python on NumPy: `import refs as torch` runs tensor code.

Every op takes Tensors, NumPy arrays or numbers, and returns Tensors.
"""

from typing import TYPE_CHECKING

from refs import _pickling as _pickling
from refs import _printing as _printing
from refs import _tensor as _tensor
from refs import autograd as autograd
from refs import func as func
from refs import nn as nn
from refs import special as special
from refs.autograd.methods import *
from refs.autograd.modes import *
from refs.core import Tensor as Tensor
from refs.core.namespaces import export
from refs.core.ref import REFS, RESERVED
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
from refs.symbolic import *

if TYPE_CHECKING:
    from refs._deferred import *

export(__name__, "Tensor", "autograd", "func", "nn", "special", "vmap", deferred=True)
RESERVED.update(REFS.values())
del REFS, RESERVED
