"""Transforms of functions, as in `torch.func`. They nest in any order, over nested containers."""

from refs.core.namespaces import export
from refs.func.derivatives import *
from refs.func.jacobians import *
from refs.func.mapping import *

export(__name__)
