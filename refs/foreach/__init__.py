"""Operators on lists of tensors: `refs.foreach.add` is `refs._foreach_add`."""

from refs.core.namespaces import export
from refs.foreach.operators import *

export(__name__)
