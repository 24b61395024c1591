"""PyTorch's operators as readable Python on NumPy: `import refs as torch` runs tensor code.

Every op takes Tensors, NumPy arrays or numbers, and returns Tensors.
"""

from refs import autograd as autograd
from refs import fft as fft
from refs import foreach as foreach
from refs import func as func
from refs import linalg as linalg
from refs import nn as nn
from refs import special as special
from refs._tensor import Tensor as Tensor
from refs.autograd.methods import detach as detach
from refs.autograd.methods import detach_ as detach_
from refs.autograd.modes import *
from refs.core.namespaces import export
from refs.creation import *
from refs.dtypes import *
from refs.elementwise import *
from refs.func import vmap as vmap
from refs.indexing import *
from refs.nn.functional import celu as celu
from refs.nn.functional import celu_ as celu_
from refs.nn.functional import elu as elu
from refs.nn.functional import hardshrink as hardshrink
from refs.nn.functional import leaky_relu as leaky_relu
from refs.nn.functional import prelu as prelu
from refs.nn.functional import relu as relu
from refs.nn.functional import relu_ as relu_
from refs.nn.functional import selu as selu
from refs.nn.functional import selu_ as selu_
from refs.nn.functional import softplus as softplus
from refs.nn.functional import threshold as threshold
from refs.nn.functional import threshold_ as threshold_
from refs.nn.top_level import *
from refs.products import *
from refs.reductions import *
from refs.sampling import *
from refs.shapes import *

globals().update({f"_foreach_{name}": getattr(foreach, name) for name in vars(foreach)["__all__"]})

export(__name__, "autograd", "fft", "foreach", "func", "linalg", "nn", "special")
