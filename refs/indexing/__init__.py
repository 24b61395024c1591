"""Operators that read or write elements by their position."""

from refs.core.namespaces import export
from refs.indexing import methods as _methods  # noqa: F401 (it declares methods)
from refs.indexing import subscripts as _subscripts  # noqa: F401 (it declares methods)
from refs.indexing.advanced import *
from refs.indexing.finding import *
from refs.indexing.gathering import *
from refs.indexing.runs import *
from refs.indexing.scattering import *

export(__name__)
