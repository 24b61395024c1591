"""Operators that make a tensor: from data, from a shape, or as a copy of another."""

from refs.core.namespaces import export
from refs.creation import methods as _methods  # noqa: F401 (it declares methods)
from refs.creation.copying import *
from refs.creation.devices import *
from refs.creation.filling import *
from refs.creation.importing import *
from refs.creation.sequences import *

export(__name__)
